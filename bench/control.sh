#!/usr/bin/env bash
# This measures how long 256 ranks take to start over UDP, against TCP:
#
#   BIN=build/bin bench/control.sh [RANKS]
export BIN=${BIN:-$(dirname "$0")/../build/bin}
source "$(dirname "$0")/../tests/field/harness/field.sh"

RANKS=${1:-256}

timed() { # TRANSPORT: adds its seconds to TRANSPORT.times
    local since=$EPOCHREALTIME
    RAILHEAD_CONTROL=$1 railhead run -n "$RANKS" railhead check --seconds 0 >"$1.log" 2>&1 </dev/null
    awk "BEGIN { printf \"%.3f\\n\", $EPOCHREALTIME - $since }" >>"$1.times"
}

median() { sort -n "$1.times" | sed -n 5p; } # TRANSPORT: of nine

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
            timed $transport
            calls[$transport]=$((${calls[$transport]:-0} + $(tcp_calls) - before))
        done
    done
    printf '%s\n' "| $RANKS ranks | seconds | against TCP | TCP connections made | control sockets of rank 0 |" '|---|---|---|---|---|'
    for transport in tcp udp; do
        sockets_of_root $transport >sockets
        echo "| $transport | $(median $transport) | $(awk "BEGIN { printf \"%.2f\", $(median $transport) / $(median tcp) }") |" \
            "$((calls[$transport] / 9)) | $(<sockets) |"
    done
    echo "The target for UDP is at most 1.2, with one socket."
}

run_case start
