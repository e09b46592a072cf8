# shellcheck shell=bash
# Runs the containers of packaging/kubernetes on namespace hosts, with their own commands, variables and probes.
# A volume is the folder NAME.volume, and the rest of a pod's root file system is read-only.
source "$(dirname "${BASH_SOURCE[0]}")/metrics.sh"
MANIFESTS=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../../../packaging/kubernetes")
/usr/bin/python3 -c 'import yaml' 2>/dev/null || skip "PyYAML is not installed"

# What Kubernetes adds for Services with these names, unless enableServiceLinks is false.
service_links() {
    local name
    for name in RAILHEAD RAILHEAD_SERVER RAILHEAD_METRICS RAILHEAD_ETCD; do
        printf "$name%s\n" _SERVICE_HOST=10.0.0.1 _SERVICE_PORT{,_RAILHEAD}=7000 _PORT{,_7000_TCP}=tcp://10.0.0.1:7000 \
            _PORT_7000_TCP_{PROTO=tcp,PORT=7000,ADDR=10.0.0.1}
    done
}

of_container() { jq -r --arg pod "$1" --arg work "$PWD" ".containers[0] | $2" "$1.json"; } # POD QUERY

prepare_pod() { # POD HOST MANIFEST
    local volume
    /usr/bin/python3 -c 'import json, sys, yaml; json.dump(list(yaml.safe_load_all(sys.stdin)), sys.stdout)' \
        <"$MANIFESTS/$3" | jq '.[] | select(.kind == "Deployment") | .spec.template.spec' >"$1.json"
    jq -e '.enableServiceLinks == false and .containers[0].securityContext.readOnlyRootFilesystem' "$1.json" >/dev/null
    echo "$2" >"$1.host"
    for volume in $(of_container "$1" '.volumeMounts[] | select(.readOnly | not) | .name'); do
        mkdir -p "$volume.volume"
        on "$2" mount --bind "$PWD/$volume.volume" "$PWD/$volume.volume"
    done
    on "$2" mount -o remount,bind,ro /

    # shellcheck disable=SC2016
    of_container "$1" '.volumeMounts as $mounts | .env[] | .name + "=" +
        (if .valueFrom.fieldRef.fieldPath == "metadata.name" then $pod else .value end |
         reduce $mounts[] as $mount (.; sub("^\($mount.mountPath)/"; "\($work)/\($mount.name).volume/")))' >"$1.env"
}

start_pod() { # POD
    local variables command
    mapfile -t variables <"$1.env"
    mapfile -t command < <(of_container "$1" '.command[]')
    start "$1" "$(<"$1.host")" env -i PATH="$PWD/image:$PATH" "${variables[@]}" "${command[@]}"
}

# An HTTP probe comes from the node, and so goes to the pod's address.
probe() { # POD startup|liveness|readiness
    local host variables command address page
    host=$(<"$1.host")
    mapfile -t variables <"$1.env"
    mapfile -t command < <(of_container "$1" ".$2Probe.exec.command[]?")
    if ((${#command[@]})); then
        on "$host" env -i PATH="$PATH" "${variables[@]}" "${command[@]}" >probe.log 2>&1
        return
    fi
    address=$(on "$host" ip -json -4 address show e0 | jq -r '.[0].addr_info[0].local')
    page=$(of_container "$1" ".$2Probe.httpGet as \$get | .ports[] | select(.name == \$get.port) |
                              \"\(.containerPort)\(\$get.path)\"")
    http "$host" -f "http://$address:$page" >probe.log
}

fails_probe() { ! probe "$@"; } # POD KIND

passes_probes() { # POD
    await probe "$1" startup
    await probe "$1" readiness
    probe "$1" liveness
}

in_pod() { # POD COMMAND...
    local variables
    mapfile -t variables <"$1.env"
    on "$(<"$1.host")" env -i PATH="$PATH" "${variables[@]}" "${@:2}"
}

# The hosts A, B and C, where the Service's name leads to A.
cluster() {
    switched A B C
    resolve C railhead 10.0.0.1
    mkdir key.volume image
    railhead keygen >key.volume/key
    chmod 0440 key.volume/key
    ln -s "$(command -v field_metered)" image/worker
}
