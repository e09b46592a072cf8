#!/usr/bin/env bash
# `control: ud` on Soft-RoCE, and datagrams under netem. A boot is dear, so all of it is one case.
source "$(dirname "$0")/harness/guest.sh"

# The harness's waits poll, which costs too much here.
runs() { # STATUS NAME COMMAND...
    local status=0
    "${@:3}" >"$2.log" 2>&1 || status=$?
    ((status == $1)) || fail "$2 exited with $status, not $1"
}

alone() { RAILHEAD_CONTROL=ud "$@" railhead check --seconds 0; } # PREFIX...

each_obstacle_has_its_own_error() {
    runs 1 none alone
    says none 'cannot use .control: ud.: this host has no InfiniBand or RoCE device'
    roce_pair
    runs 1 keyless alone env -u RAILHEAD_KEY
    says keyless 'will not listen on the fabric without a key'
    runs 1 name alone env RAILHEAD_UD_DEVICE=mlx5_0
    says name 'has no device "mlx5_0" \(ud.device\); it has rxe., rxe.'
    runs 1 port alone env RAILHEAD_UD_PORT=2
    says port 'rxe. has no port 2'
    runs 1 gid alone env RAILHEAD_UD_GID_INDEX=9
    says gid 'has no GID at index 9'
    runs 1 locked alone prlimit --memlock=65536 setpriv --bounding-set -ipc_lock
    says locked 'limit on locked memory, 64 KiB, is too low.*ulimit -l'
    ip link set va down
    runs 1 down alone env RAILHEAD_UD_DEVICE=rxe1
    says down 'port 1 of rxe1 is not active \(its state is "down"\)'
    link_up
}

link_up() {
    ip -batch - <<<$'link set va up\nroute replace 10.77.0.2 dev va table 101\naddress replace fd77::1/64 dev va nodad'
    await grep -q ACTIVE /sys/class/infiniband/rxe1/ports/1/state
    await grep -q ACTIVE /sys/class/infiniband/rxe2/ports/1/state
}

check_passes_and_the_devices_carry_it() {
    local before=("$(roce_packets rxe1)" "$(roce_packets rxe2)")
    # shellcheck disable=SC2016
    RAILHEAD_CONTROL=ud runs 0 check railhead run -n 3 \
        sh -c 'RAILHEAD_UD_DEVICE=rxe$((1 + RAILHEAD_RANK % 2)) exec railhead check --seconds 1 --json'
    equal "$(figure check ranks) $(figure check lost)" "3 0"
    holds "$(roce_packets rxe1) > ${before[0]} + 10 && $(roce_packets rxe2) > ${before[1]} + 10"
}

ipv6_gids_work() {
    local before file index
    before=$(roce_packets rxe1)
    for file in /sys/class/infiniband/rxe1/ports/1/gids/?; do
        [[ $(<"$file") != fd77:* ]] || index=${file##*/}
    done
    RAILHEAD_CONTROL=ud RAILHEAD_UD_DEVICE=rxe1 RAILHEAD_UD_GID_INDEX=$index runs 0 ipv6 railhead run -n 2 railhead check --seconds 0
    holds "$(roce_packets rxe1) > $before"
}

attached_twice() { (($(grep -c 'attached to' rank1.log) > 1)); }

outlasts() { # FAULT REPAIR: functions; the fault stays until the control connection has timed out
    local rank
    rm -f ./*.cue
    for rank in 0 1; do
        RAILHEAD_CONTROL=ud RAILHEAD_UD_DEVICE=rxe$((rank + 1)) RAILHEAD_RANK=$rank RAILHEAD_SIZE=2 RAILHEAD_ROOT=127.0.0.1:7000 \
            RAILHEAD_TIMEOUTS_PEER=5m RAILHEAD_LOG_LEVEL=debug spawn "rank$rank" field_outlive 0 1 strangers
    done
    await said rank0 watching
    "$1"
    await said rank0 'control connection to job.1.*timed out'
    "$2"
    await attached_twice
    cue finalize
    succeeds rank1
    cue greet
    cue "done"
    succeeds rank0
    says rank0 'has left'
}

link_down() { ip link set va down; }

# A send that fails on it stops the queue pair.
a_job_outlasts_its_link_going_down() { outlasts link_down link_up; }

gid_index() { grep -ls 'ffff:0a4d:0001$' /sys/class/infiniband/rxe1/ports/1/gids/? || true; } # of 10.77.0.1
remove_address() { ip address del 10.77.0.1/24 dev va; }

# Another address takes the first free index, in case that is the old one.
add_address_again() {
    ip -batch - <<<$'address add fd77::9/64 dev va nodad\naddress add 10.77.0.1/24 dev va'
    link_up
}

a_job_outlasts_its_gid_moving() {
    local before
    before=$(gid_index)
    outlasts remove_address add_address_again
    [[ $(gid_index) != "$before" ]] || fail "the GID has stayed at $before"
}

impair() { tc qdisc add dev "$1" root netem loss 10% duplicate 5% delay 200us reorder 75%; } # DEVICE
dropped() { tc -s qdisc show dev "$1" | sed -En 's/.*dropped ([0-9]+).*/\1/p'; }            # DEVICE

# 16 MiB take over 17,000 packets of 1,024 bytes, and only the fabric goes over this wire.
ud_conforms_under_loss() {
    local before
    before=$(roce_packets rxe1)
    impair va
    impair vb
    runs 0 ud service_conformance_test "control=ud ud.device=rxe1 key=$RAILHEAD_KEY" \
        "control=ud ud.device=rxe2 ud.qkey=7 key=$RAILHEAD_KEY"
    holds "$(roce_packets rxe1) > $before + 17000 && $(dropped vb) > 1000"
}

udp_conforms_under_loss() {
    impair lo
    runs 0 udp service_conformance_test "control=udp udp.mtu=4000"
    holds "$(dropped lo) > 300"
}

case_soft_roce() {
    enter_guest soft_roce
    ip link set lo up
    export RAILHEAD_KEY=a-key-for-the-fabric
    local step
    for step in each_obstacle_has_its_own_error check_passes_and_the_devices_carry_it ipv6_gids_work \
        a_job_outlasts_its_link_going_down a_job_outlasts_its_gid_moving ud_conforms_under_loss udp_conforms_under_loss; do
        echo "$SECONDS s: $step"
        "$step"
    done
    echo "$SECONDS s: done"
}

run_case "$@"
