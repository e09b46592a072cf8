# shellcheck shell=bash source-path=SCRIPTDIR
# Servers that share a directory in a real etcd cluster.
source "$(dirname "$0")/../field/harness/field.sh"
source "$(dirname "$0")/harness/etcd.sh"
source "$(dirname "$0")/harness/ledgers.sh"

export_key() { export RAILHEAD_KEY='the key of the service'; }

crash() { # NAME
    kill -KILL "${PID[$1]}"
    reap "$1"
}

# Sets the members' order, so that the servers talk to the leader.
leader_first() {
    local leader
    leader=$(etcd_leader)
    echo "http://$(address_of "${ETCD_HOSTS[leader]}"):2379,$RAILHEAD_ETCD_ENDPOINTS"
}

case_no_value_is_lost_with_a_server_or_an_etcd_member() {
    export_key
    switched S T C E0 E1 E2
    etcd_cluster E0 E1 E2
    export RAILHEAD_SERVER=10.0.0.1:7000,10.0.0.2:7000
    local leader
    leader=$(etcd_leader)
    RAILHEAD_ETCD_ENDPOINTS=$(leader_first) serve_on s S
    start_ledgers C
    start follower C railhead list --watch ledger0.
    await said follower '^\+ ledger0.0$'
    serve_on t T

    silence "E$leader"
    ledgers_go_on
    unfilter "E$leader"
    silence S
    ledgers_go_on
    unfilter S
    await on C railhead lookup --server 10.0.0.1:7000 --timeout 1 counter
    await etcd_is_healthy
    crash "etcd$(etcd_leader)"
    ledgers_go_on
    kill -STOP "${PID[t]}"
    ledgers_go_on
    kill -CONT "${PID[t]}"
    crash s
    ledgers_go_on
    never_says follower '^- '
    stop_ledgers
    grep -h longest ledger?.log
    ledgers_are_whole C

    crash t
    serve_on s S
    ledgers_are_whole C
}

case_a_server_catches_up_after_compaction_and_says_when_etcd_is_away() {
    export_key
    switched S T E0
    etcd_cluster E0
    serve_on s S
    serve_on t T
    export RAILHEAD_SERVER=10.0.0.1:7000
    start follower S railhead list --watch --json
    start owner S railhead publish --stay owned 1
    await said follower owned
    filter S 'ip saddr 10.0.0.3 drop'
    await said s 'out of touch with etcd'
    gives 1 stale on S railhead lookup --timeout 2 owned
    says stale 'out of touch with etcd' 'http://10.0.0.3:2379  no answer'
    on T railhead publish --server 10.0.0.2:7000 colour red
    ctl compact "$(ctl endpoint status -w json | jq '.[0].Status.header.revision')"
    unfilter S
    await said follower '"added", "name": "colour"'
    never_says follower removed

    RAILHEAD_ETCD_PREFIX=/railhead/other start u T railhead serve --port 7001
    await said u '^railhead\.0@'
    gives 1 split on T railhead list --server 10.0.0.1:7000,10.0.0.2:7001
    says split 'have different directories'

    ctl del --prefix /railhead/directory/
    await said follower '"removed", "name": "colour"'
    equal "$(on S railhead lookup --wait --timeout "$PATIENCE" owned)" 1
    ctl put /railhead/later/directory/head '2 1'
    RAILHEAD_ETCD_PREFIX=/railhead/later gives 1 later on T railhead serve --port 7002
    says later 'has format version 2'
}

case_a_full_etcd_is_an_error_to_the_publisher_and_lookups_go_on() {
    export_key
    switched S E0
    ETCD_FLAGS=(--quota-backend-bytes 1000000)
    etcd_cluster E0
    serve_on s S
    export RAILHEAD_SERVER=10.0.0.1:7000
    on S railhead publish colour red
    until ! on S railhead publish filler "$(printf '%060000d' 0)" 2>full.log; do :; done
    says full 'space exceeded'
    equal "$(on S railhead lookup colour)" red
}

certify() { # NAME [OPTION...]: makes NAME.key and NAME.crt
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj "/CN=$1" \
        -keyout "$1.key" -out "$1.crt" "${@:2}" 2>/dev/null
}

refused() { # PATTERN [VARIABLE=VALUE...]
    gives 1 refused on S env "${@:2}" railhead serve --port 7001
    says refused "$1"
}

case_etcds_certificates_and_passwords_are_used_and_checked() {
    need openssl
    export_key
    switched S E0
    certify ca
    certify stranger
    certify etcd -CA ca.crt -CAkey ca.key -addext subjectAltName=IP:10.0.0.2,DNS:etcd.test
    certify client -CA ca.crt -CAkey ca.key
    ETCD_SCHEME=https
    ETCD_FLAGS=(--cert-file etcd.crt --key-file etcd.key --trusted-ca-file ca.crt --client-cert-auth --bcrypt-cost 4)
    ETCDCTL_FLAGS=(--cacert ca.crt --cert client.crt --key client.key)
    etcd_cluster E0
    ctl user add root:unused && ctl user grant-role root root
    ctl role add directory && ctl role grant-permission --prefix directory readwrite /railhead/
    ctl user add 'server:open sesame' && ctl user grant-role server directory
    ctl auth enable

    printf '\xef\xbb\xbfopen sesame\r\n' >password
    echo wrong >wrong
    resolve S etcd.test 10.0.0.2
    resolve S impostor.test 10.0.0.2
    export RAILHEAD_ETCD_{CA_FILE=ca.crt,CERT_FILE=client.crt,KEY_FILE=client.key,USER=server,PASSWORD_FILE=password}
    RAILHEAD_ETCD_ENDPOINTS=https://etcd.test/ serve_on s S
    on S railhead publish --server 10.0.0.1:7000 colour red
    serve_on t E0
    equal "$(on S railhead lookup --server 10.0.0.2:7000 colour)" red

    refused 'invalid user ID or password' RAILHEAD_ETCD_PASSWORD_FILE=wrong
    refused 'permission denied' RAILHEAD_ETCD_PREFIX=/elsewhere/
    refused 'TLS failed: .*(issuer|self-signed)' RAILHEAD_ETCD_CA_FILE=stranger.crt
    refused 'TLS failed: hostname mismatch' RAILHEAD_ETCD_ENDPOINTS=https://impostor.test
    refused 'https://10.0.0.2:2379 ' RAILHEAD_ETCD_{CERT_FILE=stranger.crt,KEY_FILE=stranger.key} RAILHEAD_TIMEOUTS_START=2s
    refused 'cannot use .*/stranger.key' RAILHEAD_ETCD_KEY_FILE=stranger.key
    refused 'would ignore the certificates' RAILHEAD_ETCD_ENDPOINTS=http://10.0.0.2:2379
    refused 'does not say whether to use TLS' RAILHEAD_ETCD_ENDPOINTS=10.0.0.2:2379
    refused 'Connection refused' RAILHEAD_ETCD_ENDPOINTS=https://10.0.0.2:1 RAILHEAD_TIMEOUTS_START=1s
}

run_case "$@"
