#!/usr/bin/env bash
# This measures the RDMA link beside perftest and UCX, on Soft-RoCE in an emulated guest, as a table:
#
#   BIN=build/bin bench/rdma.sh
export BIN=${BIN:-$(dirname "$0")/../build/bin}
source "$(dirname "$0")/../tests/field/harness/guest.sh"

PINGS=500 TRACED_PINGS=200 MEBIBYTES=16

runs() { timeout 300 "${@:2}" >"$1.log" 2>&1 || fail "$1 exited with $?"; } # NAME COMMAND...
listening() { [[ $(ss -Hltn "sport = $1") ]]; }                            # PORT

ours() { # SECURITY MEASUREMENT COUNT
    # shellcheck disable=SC2016
    RAILHEAD_SECURITY=$1 RAILHEAD_LINKS=rdma,tcp runs railhead railhead run -n 2 sh -c '
        RAILHEAD_RDMA_DEVICES=rxe$((1 + RAILHEAD_RANK)) exec taskset -c "$RAILHEAD_RANK" bench_rdma "$@"' sh "$2" "$3"
    figure railhead figure
}

gid_index() { basename "$(grep -ls ':ffff:0a4d:' "/sys/class/infiniband/$1"/ports/1/gids/?)"; } # DEVICE: of its IPv4 address

perftest() { # PROGRAM SIZE COUNT COLUMN [OPTION...]
    local options=(-F -s "$2" -n "$3" "${@:5}")
    spawn server taskset -c 1 "$1" -d rxe2 -x "$(gid_index rxe2)" "${options[@]}"
    await listening 18515
    runs client taskset -c 0 "$1" -d rxe1 -x "$(gid_index rxe1)" "${options[@]}" 127.0.0.1
    succeeds server
    awk -v size="$2" -v column="$4" '$1 == size { print $column }' client.log | grep .
}

# UCX connects by datagrams, and on Soft-RoCE its check of their GIDs drops them all.
ucx() { # TEST SIZE COUNT COLUMN [OPTION...]
    local -x UCX_TLS=rc UCX_UD_VERBS_ETH_DGID_CHECK=n
    spawn server env UCX_NET_DEVICES=rxe2:1 UCX_IB_GID_INDEX="$(gid_index rxe2)" ucx_perftest -c 1
    await listening 13337
    runs client env UCX_NET_DEVICES=rxe1:1 UCX_IB_GID_INDEX="$(gid_index rxe1)" ucx_perftest 127.0.0.1 -c 0 -f -t "$1" -s "$2" -n "$3" "${@:5}"
    succeeds server
    awk -v count="$3" -v column="$4" '$1 == count { print $column }' client.log | tail -n 1 | grep .
}

row() { echo "| $1 | $2 | $3 | $(awk "BEGIN { print ($4) ? \"met\" : \"MISSED\" }") |"; } # CASE FIGURES TARGET COMPARISON

compare() { # CASE OURS THEIRS UNIT: the ratio is of times
    local ratio="$2 / $3"
    [[ $4 == us ]] || ratio="$3 / $2"
    row "$1" "$2 against $3 $4: $(awk "BEGIN { printf \"%.2f\", $ratio }") x the time" "at most 1.20 x" "$ratio <= 1.2"
}

compare_latency() {
    local bare theirs own security
    bare=$(perftest ib_send_lat 8 $PINGS 5)
    theirs=$(ucx tag_lat 8 $PINGS 2 -w 200)
    for security in auto auth; do
        own=$(ours $security latency $PINGS)
        compare "latency, 8 B, $security, beside ib_send_lat" "$own" "$bare" us
        compare "latency, 8 B, $security, beside UCX" "$own" "$theirs" us
    done
}

compare_bandwidth() {
    local bare theirs own security
    bare=$(perftest ib_read_bw 1048576 $MEBIBYTES 4 -t 4)
    theirs=$(ucx tag_bw 1048576 $MEBIBYTES 6 -w 4 -O 4)
    for security in auto auth; do
        own=$(ours $security bandwidth $MEBIBYTES)
        compare "bandwidth, 1 MiB, $security, beside ib_read_bw" "$own" "$bare" MiB/s
        compare "bandwidth, 1 MiB, $security, beside UCX" "$own" "$theirs" MiB/s
    done
}

# The kernel's own tracer hardly changes the timing. strace would stop a thread while it holds the lock.
traced() { # COMMAND...: writes the system calls to the file `trace`
    local tracing=/sys/kernel/tracing
    mount -t tracefs none $tracing
    echo 16384 >$tracing/buffer_size_kb
    echo 1 | tee $tracing/events/syscalls/sys_enter_*/enable >/dev/null
    echo 0 >$tracing/events/syscalls/sys_enter_clock_gettime/enable
    "$@"
    echo 0 >$tracing/tracing_on
    cat $tracing/trace >trace
}

# Soft-RoCE's driver writes a command to the device for each post, and an emulated clock may need the kernel. Real hosts
# do neither. Railhead's only other write is of 8 bytes, to an eventfd.
count_calls() {
    local allocations own polls driver names
    allocations=$(traced ours auto allocations $TRACED_PINGS)
    row "allocations for a small message" "$allocations" none "$allocations == 0"
    read -r own polls driver names < <(awk -v messages=$((2 * TRACED_PINGS)) '
        !thread && /bench_rdma.*sys_getsid/ { thread = $1; next }
        $1 != thread { next }
        /sys_getsid/ { exit }
        /sys_write\(/ && !/count: (0x)?8\)/ { driver++; next }
        /sys_epoll_wait\(.*timeout: 0\)/ { polls++; next }
        match($0, /sys_[a-z_0-9]+/) { own++; calls[substr($0, RSTART + 4, RLENGTH - 4)]++ }
        END { printf "%.2f %.2f %.2f", own / messages, polls / messages, driver / messages
              for (name in calls) printf " %s %.2f,", name, calls[name] / messages
              print "" }' trace)
    row "system calls for a small message" "$own (${names:+$names }and $driver by Soft-RoCE's driver)" none "$own == 0 && $driver > 0"
    row "looks at the other links, which a spinning wait takes every 40 us" "$polls calls to epoll_wait" none "$polls == 0"
}

count_copies() {
    local share
    share=$(ours auth zero-copy 8)
    row "bytes without a copy, 1 MiB, auth" "$share %" "at least 90 %" "$share >= 90"
}

begin_case
shopt -s inherit_errexit
need bench_rdma ib_send_lat ib_read_bw ucx_perftest ss
GUEST_CPUS=2 enter_guest table
ip link set lo up
roce_pair
printf '%s\n' '| case | measured | target | |' '|---|---|---|---|'
compare_latency
compare_bandwidth
count_calls
count_copies
