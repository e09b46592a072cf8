#!/usr/bin/env bash
# `control: udp` on real networks, and `control: ud` where there is no fabric. fabric.sh has the rest.
source "$(dirname "$0")/harness/field.sh"

# shellcheck disable=SC2016 # awk's own variables
datagrams() { # HOST [6]: how many its sockets have taken
    if [[ ${2:-} ]]; then
        on "$1" awk '$1 == "Udp6InDatagrams" { print $2 }' /proc/net/snmp6
    else
        on "$1" awk '$1 == "Udp:" && $2 ~ /^[0-9]/ { print $2 }' /proc/net/snmp
    fi
}

check_on() { # "HOST..."
    ranks "$1" railhead check --seconds 0.2
    succeeds "${!PID[@]}"
}

case_udp_conforms() {
    hosts A
    gives 0 suite on A service_conformance_test control=udp "control=udp udp.mtu=1000"
    holds "$(datagrams A) > 17000"
}

case_udp_conforms_when_a_tenth_is_lost() {
    hosts A
    filter A "meta l4proto udp numgen random mod 10 == 0 drop"
    gives 0 suite on A service_conformance_test "control=udp udp.mtu=9000"
}

case_udp_over_ipv4_takes_one_socket_for_all_peers() {
    switched A B C
    job 3
    export RAILHEAD_CONTROL=udp
    ranks "A B C" field_outlive 0 2 strangers
    await said rank0 watching
    equal "$(on A ss -Huan | wc -l)" 1
    kill -KILL "${PID[rank2]}"
    reap rank2
    cue greet
    cue "done"
    succeeds rank0 rank1
    says rank0 'train.2 on hostC is lost'
    check_on "A B C"
    holds "$(datagrams A) > 20"
}

case_udp_over_ipv6() {
    hosts A B
    wire A B e0 fd00::1/64 fd00::2/64
    job 3 '[fd00::1]:7000'
    export RAILHEAD_CONTROL=udp
    check_on "A B B"
    holds "$(datagrams A 6) > 20 && $(datagrams A) == 0"
}

case_udp_through_a_router_with_a_narrow_link() {
    routed
    on R ip link set e1 mtu 576
    on B ip link set e1 mtu 576
    job 40 10.1.0.2:7000
    export RAILHEAD_CONTROL=udp
    RAILHEAD_RANK=0 start rank0 A railhead check --seconds 0
    local rank
    for rank in {1..39}; do
        rank "$rank" B railhead check --seconds 0
    done
    succeeds "${!PID[@]}"
}

# Were the answer to come from the interface's first address, the dialler's firewall would not know it.
case_udp_answers_from_the_address_that_was_called() {
    pair
    address A e0 10.0.0.9/24
    filter B "ip saddr 10.0.0.1 meta l4proto udp drop"
    job 2 10.0.0.9:7000
    export RAILHEAD_CONTROL=udp
    check_on "A B"
}

case_udp_takes_no_call_on_an_interface_that_is_left_out() {
    pair
    wire A B e1 10.1.0.1/24 10.1.0.2/24
    job 2
    export RAILHEAD_CONTROL=udp
    RAILHEAD_NETWORK_EXCLUDE=e1 rank 0 A railhead check --seconds 0
    await listening A 7000
    RAILHEAD_ROOT=10.1.0.1:7000 RAILHEAD_TIMEOUTS_START=2s rank 1 B railhead check --seconds 0
    fails rank1
    says rank1 'udp 10.1.0.1:7000 +refused: nothing takes datagrams there'
    rank 1 B railhead check --seconds 0
    succeeds rank0 rank1
}

case_udp_of_a_local_job_stays_on_loopback() {
    pair
    job 2 127.0.0.1:7000
    export RAILHEAD_CONTROL=udp
    ranks "A A" field_outlive 0 1 strangers
    await said rank0 watching
    equal "$(on A ss -Huan | awk '{ sub(/:[0-9]+$/, "", $4); print $4 }' | xargs)" "127.0.0.1 127.0.0.1"
}

case_tcp_stands_in_where_udp_is_rejected() {
    switched A B C
    filter A "ip saddr 10.0.0.3 meta l4proto udp reject"
    job 3
    RAILHEAD_CONTROL=udp,tcp check_on "A B C"
    holds "$(datagrams A) > 5"
}

case_ud_without_the_library_is_an_error_unless_there_is_another_choice() {
    hosts A
    local library
    ! ldd "$(command -v railhead)" | grep ibverbs || fail "railhead needs libibverbs in order to start"
    for library in $(ldconfig -p | awk '/libibverbs.so.1 / { print $NF }'); do
        on A mount --bind /dev/null "$library"
    done
    RAILHEAD_CONTROL=ud gives 1 alone on A railhead check --seconds 0
    says alone 'cannot use .control: ud.: (cannot load|this Railhead was built without) libibverbs'
    RAILHEAD_CONTROL=ud,tcp gives 0 either on A railhead run -n 2 railhead check --seconds 0
    never_says either libibverbs
}

run_case "$@"
