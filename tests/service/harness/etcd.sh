# shellcheck shell=bash
# A real etcd cluster, and servers, on hosts that `switched` has made. Source it after field.sh.

address_of() { on "$1" ip -4 -brief address show e0 | sed -E 's|.* ([0-9.]+)/.*|\1|'; } # HOST

silence() { # HOST: as if it had lost power
    on "$1" nft 'add table inet f
        add chain inet f i { type filter hook input priority 0; }; add rule inet f i iifname e0 drop
        add chain inet f o { type filter hook output priority 0; }; add rule inet f o oifname e0 drop'
}

ETCD_HOSTS=()
ETCD_SCHEME=http
ETCD_FLAGS=()    # for each member
ETCDCTL_FLAGS=() # for ctl

ctl() { on "${ETCD_HOSTS[0]}" etcdctl --endpoints "$RAILHEAD_ETCD_ENDPOINTS" "${ETCDCTL_FLAGS[@]}" "$@"; } # ARGUMENT...

etcd_member() { # INDEX: starts it, or starts it again, as etcdINDEX
    local index members=() own
    for index in "${!ETCD_HOSTS[@]}"; do
        members+=("etcd$index=http://$(address_of "${ETCD_HOSTS[index]}"):2380")
    done
    own=$(address_of "${ETCD_HOSTS[$1]}")
    start "etcd$1" "${ETCD_HOSTS[$1]}" etcd --name "etcd$1" --data-dir "etcd$1.data" --logger zap --log-level error \
        --listen-peer-urls "http://$own:2380" --initial-advertise-peer-urls "http://$own:2380" \
        --listen-client-urls "$ETCD_SCHEME://$own:2379" --advertise-client-urls "$ETCD_SCHEME://$own:2379" \
        --initial-cluster "$(IFS=, && echo "${members[*]}")" "${ETCD_FLAGS[@]}"
}

etcd_is_healthy() { ctl --command-timeout 1s endpoint health >/dev/null 2>&1; }

etcd_cluster() { # HOST...
    need etcd etcdctl jq
    local index endpoints=()
    ETCD_HOSTS=("$@")
    for index in "${!ETCD_HOSTS[@]}"; do
        etcd_member "$index"
        endpoints+=("$ETCD_SCHEME://$(address_of "${ETCD_HOSTS[index]}"):2379")
    done
    RAILHEAD_ETCD_ENDPOINTS=$(IFS=, && echo "${endpoints[*]}")
    export RAILHEAD_ETCD_ENDPOINTS
    await etcd_is_healthy
}

etcd_leader() { # prints its index; every member must be up
    ctl endpoint status -w json | jq 'map(.Status.header.member_id == .Status.leader) | index(true)'
}

serve_on() { # NAME HOST
    start "$1" "$2" railhead serve --port 7000
    await said "$1" '^railhead\.0@'
}
