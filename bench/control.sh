#!/usr/bin/env bash
# This measures how long 256 ranks take to start over UDP, against TCP:
#
#   BIN=build/bin bench/control.sh [RANKS]
export BIN=${BIN:-$(dirname "$0")/../build/bin}
source "$(dirname "$0")/../tests/field/harness/field.sh"
source "$(dirname "$0")/statistics.sh"

RANKS=${1:-256}

counter() { awk -v "name=$1" -v "column=$2" '$1 == name && $2 ~ /^[0-9]/ { print $column }' /proc/net/snmp; }
tcp_calls() { counter Tcp: 6; }

# Rank 0 is the busiest. It has joined once any other rank has.
# shellcheck disable=SC2016 # each rank's shell expands them
sockets_of_root() { # TRANSPORT: UDP sockets and TCP connections
    RAILHEAD_CONTROL=$1 spawn job railhead run -n "$RANKS" \
        sh -c 'echo $$ >rank$RAILHEAD_RANK.pid; exec field_outlive 1 2 strangers'
    await said job watching
    { ss -Huanp && ss -Htnp state established; } | grep -c "pid=$(<rank0.pid),"
    kill "${PID[job]}"
    reap job
}

case_start() {
    local _ transport before
    declare -A calls=()
    for _ in {1..9}; do
        for transport in tcp udp; do
            before=$(tcp_calls)
            RAILHEAD_CONTROL=$transport timed $transport railhead run -n "$RANKS" railhead check --seconds 0
            calls[$transport]=$((${calls[$transport]:-0} + $(tcp_calls) - before))
        done
    done
    printf '%s\n' "| $RANKS ranks | seconds | against TCP | TCP connections made | control sockets of rank 0 |" '|---|---|---|---|---|'
    for transport in tcp udp; do
        sockets_of_root $transport >sockets
        echo "| $transport | $(with_spread $transport.times) |" \
            "$(awk "BEGIN { printf \"%.2f\", $(median $transport.times) / $(median tcp.times) }") |" \
            "$((calls[$transport] / 9)) | $(<sockets) |"
    done
    echo "The target for UDP is at most 1.2, with one socket."
}

run_case start
