#!/usr/bin/env bash
# The RDMA link on Soft-RoCE, with TCP on loopback. A boot is dear, so all of it is one case.
source "$(dirname "$0")/harness/guest.sh"
HERE=$(realpath "$(dirname "$0")")

runs() { # NAME COMMAND...: without the harness's polling, which costs too much here
    "${@:2}" >"$1.log" 2>&1 || fail "$1 exited with $?"
}

# Each rank has one end of each wire, and only rank 0 breaks queue pairs.
two_ranks() { # COMMAND...
    rm -f ./*.cue
    # shellcheck disable=SC2016
    railhead run -n 2 sh -c 'export RAILHEAD_RDMA_DEVICES=rxe$((1 + RAILHEAD_RANK)),rxe$((3 + RAILHEAD_RANK))
        [ "$RAILHEAD_RANK" = 0 ] || unset BREAKS
        exec "$@"' sh "$@"
}

# ---- Counters ----

# Starting a program costs so much here that polling with one would starve the ranks.
sleep() { read -rt "$1" <>"$WORK/silence" || true; } # SECONDS

pause() { # between two looks at the job
    ! gone "${PID[job]}" || fail "the job has ended"
    sleep 0.3
}

ROCE_PACKETS=/sys/class/infiniband/rxe2/ports/1/hw_counters/rcvd_pkts
LOOPBACK_BYTES=/sys/class/net/lo/statistics/tx_bytes

has_reached() { pause && (($(<"$1") >= $2)); } # COUNTER VALUE
grows() { await has_reached "$1" $(($(<"$1") + $2)); } # COUNTER AMOUNT

# Each is far more than probes, control messages and a rail that stands by would send.
rdma_carries() { grows "$ROCE_PACKETS" 500; }
tcp_carries() { grows "$LOOPBACK_BYTES" 500000; }

read_metrics() { runs metrics railhead status --prometheus --timeout "$PATIENCE"; }

metric() { # NAME LINK: its sum
    awk -v name="railhead_$1{" -v link="link=\"$2\"" 'index($0, name) == 1 && index($0, link) { sum += $NF } END { printf "%.0f", sum }' metrics.log
}

# ---- Faults ----

impair() { tc -batch - <<<"qdisc replace dev va root netem $*"$'\n'"qdisc replace dev vb root netem $*"; } # NETEM...
repair() { tc -batch - <<<$'qdisc del dev va root\nqdisc del dev vb root'; }
has_dropped() { pause && (($(tc -s qdisc show dev va | sed -En 's/.*dropped ([0-9]+).*/\1/p') >= $1)); } # PACKETS

# When its device goes down, Soft-RoCE may send one packet in a loop until the neighbour entry expires. That holds
# the guest's only processor, by default for up to 53 s.
expire_neighbours_soon() {
    local device
    for device in /proc/sys/net/ipv4/neigh/v[ab]; do
        echo 1000 >"$device/base_reachable_time_ms"
        echo 1 >"$device/delay_first_probe_time"
    done
}

broke_them_all() { pause && [[ $(<job.log) == *'broke rail 100'* ]]; }

note() { echo "$SECONDS s:   $1; $(grep 'with a failure' job.log | tail -n 1 || true)"; } # WHAT

goes_through_every_fault() { # COMMAND...
    BREAKS=100 spawn job two_ranks "$@"
    await broke_them_all
    rdma_carries
    note "100 errors"

    impair loss 2%
    await has_dropped 20
    rdma_carries
    repair
    rdma_carries
    note "loss"

    impair loss 100%
    tcp_carries
    repair
    rdma_carries
    note "a silent drop"

    ip link set va down
    tcp_carries
    ip -batch - <<<$'link set va up\nroute replace 10.77.0.2 dev va table 101'
    rdma_carries
    note "a port that goes down"

    read_metrics
    echo "$SECONDS s:   $(metric sent_bytes_total rdma) bytes went by RDMA, and $(metric sent_bytes_total tcp) by TCP"
    holds "$(metric sent_bytes_total rdma) > 1000000 && $(metric sent_bytes_total tcp) > 500000"
    holds "$(metric rail_failures_total rdma) >= 2 * 102 && $(metric rail_failures_total tcp) == 0"
}

stop_job() {
    cue stop
    wait "${PID[job]}" || fail "the job exited with $?"
    unset "PID[job]"
}

check_outlasts_every_fault() {
    RAILHEAD_SECURITY=auth goes_through_every_fault field_breaking_check check --seconds 0.001 --json
    stop_job
    equal "$(figure job lost) $(figure job duplicated) $(figure job corrupt) $(figure job failures)" "0 0 0 0"
    holds "$(figure job reconnects) >= 102"
}

an_allreduce_outlasts_every_fault() {
    goes_through_every_fault field_breaking_allreduce 4096
    stop_job
    holds "$(figure job failures) >= 102"
}

# ---- Obstacles ----

has_warned() { pause && [[ $(<job.log) == *warning* ]]; }

falls_back() { # PATTERN PREFIX...: each rank says at most one line
    local pattern=$1
    shift
    spawn job two_ranks "$@" field_breaking_allreduce 4096
    await has_warned
    tcp_carries
    stop_job
    says job "warning: TCP carries the data.*($pattern)"
    equal "$(grep -v '^{' job.log | cut -d : -f 1 | sort | uniq -d)" ""
    cat job.log
}

a_low_limit_on_locked_memory_gives_tcp() { falls_back 'ulimit -l' prlimit --memlock=65536 setpriv --bounding-set -ipc_lock; }

a_missing_driver_gives_tcp() {
    # shellcheck disable=SC2016
    falls_back 'driver|rdma-core' unshare --mount sh -c 'mount -t tmpfs none /etc/libibverbs.d && exec "$@"' sh
}

# ---- Other users of the link ----

over_the_wire() { # NAME PACKETS COMMAND...
    local before
    before=$(roce_packets rxe2)
    runs "$1" "${@:3}"
    holds "$(roce_packets rxe2) > $before + $2"
}

listening() { [[ $(ss -Hltn "sport = $1") ]]; } # PORT

the_provider_uses_it() {
    local -x FI_PROVIDER_PATH=$BIN/../lib/libfabric FI_PROVIDER=railhead
    RAILHEAD_RDMA_DEVICES=rxe1 spawn server fi_pingpong -p railhead -e rdm -c -S 16384 -I 200 -B 7100
    await listening 7100
    RAILHEAD_RDMA_DEVICES=rxe2 over_the_wire client 200 fi_pingpong -p railhead -e rdm -c -S 16384 -I 200 -P 7100 127.0.0.1
    succeeds server
}

python_uses_it() {
    PYTHONPATH=$BIN/../python/site spawn job two_ranks /usr/bin/python3 -S "$HERE/rdma/echo.py"
    rdma_carries
    stop_job
}

# ---- Two wires ----

second_roce_pair() {
    ip -batch - <<'END'
link add vc type veth peer name vd
address add 10.78.0.1/24 dev vc
address add 10.78.0.2/24 dev vd
link set vc up
link set vd up
rule add pref 12 iif vc lookup local
rule add pref 13 iif vd lookup local
rule add pref 22 from 10.78.0.1 to 10.78.0.2 lookup 103
rule add pref 23 from 10.78.0.2 to 10.78.0.1 lookup 104
route add 10.78.0.2 dev vc table 103
route add 10.78.0.1 dev vd table 104
END
    rdma link add rxe3 type rxe netdev vc
    rdma link add rxe4 type rxe netdev vd
}

two_ports_stripe_and_status_shows_them() {
    second_roce_pair
    RAILHEAD_SECURITY=auth spawn job two_ranks field_breaking_allreduce 524288
    grows "${ROCE_PACKETS/rxe2/rxe4}" 2000
    grows "$ROCE_PACKETS" 2000
    grows "${ROCE_PACKETS/rxe2/rxe4}" 2000
    runs status railhead status --all --timeout 60 --stuck 600
    says status 'rdma rxe1:1 +10.77.0.2' 'rdma rxe3:1 +10.78.0.2' 'tcp lo \(standby\)'
    stop_job
    cat status.log
}

info_and_the_path_check_show_it() {
    runs info railhead info
    says info '^rxe1:1 +10.77.0.1 +yes +RoCE v2' '^rxe4:1 +10.78.0.2 +yes'
    RAILHEAD_SECURITY=auth runs paths two_ranks railhead check --paths
    says paths '^lo: latency' '^rdma rxe'{1,2,3,4}':1: latency' '^ok: .*rails measured 6, .*dead 0, unreachable 0'
    never_says paths '^slow: .* by rxe'
    cat paths.log
}

conforms() { LINK=$1 over_the_wire "$2" 100 env -u RAILHEAD_LINKS -u RAILHEAD_KEY "runtime_$2_test"; } # LINK TEST

# The other conformance tests would take too long here.
the_link_conforms() {
    conforms rdma-auth message
    conforms rdma-auth region
    conforms rdma flush
}

STEPS=(check_outlasts_every_fault an_allreduce_outlasts_every_fault a_low_limit_on_locked_memory_gives_tcp
    a_missing_driver_gives_tcp the_provider_uses_it python_uses_it the_link_conforms
    two_ports_stripe_and_status_shows_them info_and_the_path_check_show_it)

case_rdma_rails() {
    need railhead field_breaking_check fi_pingpong ss
    enter_guest rdma_rails
    mkfifo silence
    ip link set lo up
    roce_pair
    expire_neighbours_soon
    export RAILHEAD_KEY=a-key-for-the-fabric RAILHEAD_LINKS=rdma,tcp
    local step
    for step in "${STEPS[@]}"; do
        echo "$SECONDS s: $step"
        "$step"
    done
    echo "$SECONDS s: done"
}

run_case "$@"
