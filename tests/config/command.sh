#!/usr/bin/env bash
# railhead config and railhead keygen, as a user meets them.
source "$(dirname "$0")/../field/harness/case.sh"
page=$(realpath "$(dirname "$0")/../../docs/settings.md")

case_command_prints_what_is_in_effect() {
    printf 'job: train\ntimeouts: {peer: 5s}\n' >job.yaml
    RAILHEAD_CONFIG=job.yaml RAILHEAD_TIMEOUTS_PEER=3s gives 0 config railhead config
    says config '^job: train$' '^  peer: 3s$' '^  start: 60s$'
    gives 2 config railhead config job.yaml job.yaml
}

case_printed_settings_load_from_another_folder() {
    mkdir etc
    railhead keygen etc/train.key
    echo "key_file: train.key" >etc/job.yaml
    gives 0 first railhead config etc/job.yaml
    never_says first "$(cat etc/train.key)"
    railhead config <(cat first.log) | diff first.log -
}

case_mistake_gives_its_place_and_nothing_else() {
    printf 'network:\n  ports: 7000:7010\n' >job.yaml
    gives 1 config railhead config job.yaml
    equal "$(cat config.log)" 'job.yaml:2:10: network.ports: "7000:7010" is not a port range; write 7000-7010'
}

case_malformed_address_gives_its_place() {
    printf 'peers:\n  - node1:7000\n  - node2:seven\n' >job.yaml
    gives 1 config railhead config job.yaml
    says config '^job.yaml:3:5: peers: .*seven'
    RAILHEAD_ROOT=node1:70000 gives 1 config railhead config
    says config '^RAILHEAD_ROOT: .*70000'
}

case_absent_interface_is_an_error_only_if_none_is_left() {
    printf 'network:\n  include: [lox]\n' >job.yaml
    gives 1 config railhead config job.yaml
    says config '^job.yaml:2:13: network.include: .*did you mean lo\?'
    printf 'network:\n  include: [lo, lox]\n' >job.yaml
    gives 0 config railhead config job.yaml
    says config 'warning: job.yaml:2:17: network.include: .*did you mean lo\?'
}

case_ignored_variable_is_mentioned() {
    RAILHEAD_COLOUR=crimson gives 0 config railhead config
    says config 'warning: RAILHEAD_COLOUR is not a setting'
    never_says config crimson
}

case_ignored_variable_gets_a_suggestion() {
    RAILHEAD_DEBUG=1 RAILHEAD_PORT=7000 RAILHEAD_RDMA_DEV=a gives 0 run railhead run -n 1 true
    says run 'RAILHEAD_DEBUG .*did you mean RAILHEAD_LOG_LEVEL\?' 'RAILHEAD_PORT .*RAILHEAD_NETWORK_PORTS\?' \
        'RAILHEAD_RDMA_DEV .*RAILHEAD_RDMA_DEVICES\?'
    RAILHEAD_DEBUG=1 gives 0 program hello
    says program 'RAILHEAD_DEBUG .*did you mean RAILHEAD_LOG_LEVEL\?'
    RAILHEAD_ENCRYPT=1 gives 1 run railhead run -n 1 true
    says run 'RAILHEAD_ENCRYPT is not a setting; did you mean RAILHEAD_SECURITY=encrypt\?'
}

case_variables_of_railhead_and_kubernetes_draw_no_warning() {
    gives 0 config env RAILHEAD_AS_GLOO=1 RAILHEAD{,_AUTH,_ETCD}_{SERVICE_HOST=10.0.0.1,SERVICE_PORT{,_TLS}=80} \
        RAILHEAD{,_AUTH,_ETCD}_PORT{,_80_TCP}=tcp://10.0.0.1:80 RAILHEAD{,_AUTH}_PORT_53_UDP_{PROTO=udp,PORT=53,ADDR=10.0.0.1} \
        railhead run -n 1 railhead config
    never_says config warning
}

refused_alike() { # YAML PATTERN
    echo "$1" >job.yaml
    gives 1 config railhead config job.yaml
    says config "$2"
    gives 1 run railhead run --rsh false --config job.yaml true
    equal "$(cat run.log)" "railhead run: $(cat config.log)"
}

# shellcheck disable=SC2016 # Railhead expands the variable
case_config_refuses_what_run_refuses() {
    refused_alike 'launch.hosts: n[3-1]' '^job.yaml:1:15: launch.hosts: .*no proper range'
    refused_alike 'launch.hosts: [a:0]' 'not a number of slots'
    printf 'a\nb slot=2\n' >hosts
    refused_alike 'launch.host_file: hosts' '/hosts:2: "slot" is not known'
    refused_alike 'launch.host_file: .' '^job.yaml:1:19: launch.host_file: cannot read'
    refused_alike 'launch.host_file: $NO_SUCH_VARIABLE' 'NO_SUCH_VARIABLE is not set'
    echo 'a max_slots=2' >hosts
    refused_alike '{size: 3, launch.host_file: hosts}' '^job.yaml:1:8: size: max_slots allows'
    refused_alike '{size: 70000, launch.command: a}' '^job.yaml:1:8: size: 70000 ranks are more'
    refused_alike '{size: 1, launch.environment: [=1]}' '^job.yaml:1:32: launch.environment: "=1" is not a variable'
    refused_alike '{size: 1, launch.environment: [RAILHEAD_KEY=short]}' 'too short'
    refused_alike '{size: 1, launch.directory: absent}' '^job.yaml:1:29: launch.directory: '
}

case_config_accepts_what_may_be_for_elsewhere() {
    RAILHEAD_SIZE=70000 gives 0 large railhead config
    RAILHEAD_LAUNCH_HOSTS='a 2 n[1,3,5] 4' RAILHEAD_LAUNCH_DIRECTORY=absent gives 0 remote railhead config
    RAILHEAD_LAUNCH_HOST_FILE=absent gives 0 later railhead config
    says later 'warning: RAILHEAD_LAUNCH_HOST_FILE: cannot read .*/absent'
}

# shellcheck disable=SC2016 # Railhead and the remote shell expand the variables
case_other_hosts_get_the_paths_that_the_launcher_expanded() {
    printf '#!/bin/sh\nunset PLACE NODES\nexec sh -c "$2"\n' >rsh
    chmod +x rsh
    echo 'a 1 b 1' >hosts
    railhead keygen job.key
    printf '%s\n' 'shared_directory: $PLACE/meet' 'key_file: $PLACE/job.key' 'launch.host_file: $NODES' \
        'network.include: [lo]' >job.yaml
    PLACE=$PWD NODES=hosts gives 0 run railhead run --rsh "$PWD/rsh" --config job.yaml \
        sh -c 'echo "$RAILHEAD_SHARED_DIRECTORY" && railhead info >/dev/null'
    equal "$(cat run.log)" "$PWD/meet"$'\n'"$PWD/meet"
}

case_new_keys_differ_and_are_accepted() {
    local key
    key=$(railhead keygen)
    [[ $key =~ ^[0-9a-f]{64}$ ]]
    [[ $key != "$(railhead keygen)" ]]
    RAILHEAD_KEY=$key gives 0 config railhead config --origins
    says config '# from RAILHEAD_KEY$'
    never_says config "$key"
}

case_key_file_is_private_and_never_replaced() {
    umask 0
    gives 0 keygen railhead keygen train.key
    equal "$(stat -c %a train.key)" 600
    cp train.key before
    gives 1 keygen railhead keygen train.key
    says keygen 'train.key exists'
    cmp before train.key
    gives 1 keygen railhead keygen absent/train.key
    says keygen 'cannot create absent/train.key'
}

case_installed_key_is_made_once() {
    local key=$PWD/home/.config/railhead/key number
    unset XDG_CONFIG_HOME
    export HOME=$PWD/home
    umask 0
    for number in 1 2 3 4; do
        spawn keygen$number railhead keygen --install
    done
    succeeds keygen{1..4}
    equal "$(cat keygen?.log | sort | uniq -c | xargs)" "1 Installed a new key in $key 3 Keeping the key in $key"
    equal "$(stat -c %a "${key%/*}" "${key%/*}"/* | xargs)" "700 600"
    gives 2 keygen railhead keygen --install train.key
}

case_installed_key_serves_when_no_other_is_given() {
    railhead keygen --install
    gives 0 config railhead config
    says config "^key_file: .*$XDG_CONFIG_HOME/railhead/key"
    RAILHEAD_KEY="another key altogether" gives 0 config railhead config
    never_says config railhead/key
    chmod g+r config/railhead/key
    gives 1 config railhead config
    says config 'open to other users.*chmod 600'
}

case_key_in_place_of_its_file_is_not_printed() {
    local key
    key=$(railhead keygen)
    RAILHEAD_KEY_FILE=$key gives 1 config railhead config
    says config 'a key itself goes in RAILHEAD_KEY'
    never_says config "$key"
}

case_yaml_in_the_manual_is_valid() {
    local file
    awk '/^```/ { out = $0 == "```yaml" && FILENAME !~ /kubernetes/ ? "block" ++count ".yaml" : ""; next } out { print >out }' \
        "${page%/*}"/{,*/}*.md
    railhead keygen train.key && railhead keygen ring.key
    for file in block*.yaml; do
        gives 0 "$file" railhead config "$file"
    done
}

case_reference_page_is_current() {
    sed -n '/^| setting | default |/,/^$/{/^|/p}' "$page" >table
    railhead config --reference | diff table - || fail "docs/settings.md is stale; run ./dev docs"
}

run_case "$@"
