#!/usr/bin/env bash
# This measures striping, recovery, failure detection and memory bounds between namespace hosts, as a table:
#
#   BIN=build/bin bench/rails.sh [CASE...]
source "$(dirname "$0")/table.sh"

two_wires() {
    pair
    wire A B e1 10.1.0.1/24 10.1.0.2/24
    job 2
}

measure_bandwidth() { # sets BANDWIDTH, in MB/s
    ranks "A B" bench_windows
    succeeds rank0 rank1
    BANDWIDTH=$(figure rank0 value)
}

first_exchange() { # sets TOOK, in seconds
    local since=$EPOCHREALTIME
    ranks "A B" hello
    succeeds rank0 rank1
    TOOK=$(compute "$EPOCHREALTIME - $since")
}

case_false_paths() {
    local plain
    two_wires
    first_exchange
    plain=$TOOK
    bridge_on A docker0 172.17.0.1/16
    bridge_on B docker0 172.17.0.1/16
    filter B 'iifname e1 drop'
    RAILHEAD_NETWORK_PREFER=e1 first_exchange
    row "join, exchange and leave, with twin bridges and the preferred wire dead" "$TOOK s against $plain" \
        "under 1 s more" "$TOOK - $plain < 1"
}

case_unequal_rails() {
    local host fast slow ratio
    two_wires
    for host in A B; do
        shape $host e0 800mbit
        shape $host e1 200mbit
    done
    RAILHEAD_NETWORK_INCLUDE=e0 measure_bandwidth
    fast=$BANDWIDTH
    RAILHEAD_NETWORK_INCLUDE=e1 RAILHEAD_ROOT=10.1.0.1:7000 measure_bandwidth
    slow=$BANDWIDTH
    measure_bandwidth
    ratio=$(compute "$BANDWIDTH / ($fast + $slow)")
    row "rails of 800 + 200 Mbit/s, 1 MiB messages" "$BANDWIDTH against $fast + $slow MB/s: $ratio x" \
        "at least 0.95 x" "$ratio >= 0.95"
}

case_holed_rail() {
    local host alone ratio
    two_wires
    RAILHEAD_NETWORK_INCLUDE=e0 measure_bandwidth
    alone=$BANDWIDTH
    for host in A B; do
        on $host ip link set e1 gso_max_segs 1
        filter $host 'iifname e1 meta length > 1400 drop'
    done
    measure_bandwidth
    ratio=$(compute "$BANDWIDTH / $alone")
    row "a sound wire beside one that drops large packets" "$BANDWIDTH against $alone MB/s on it alone: $ratio x" \
        "at least 0.8 x" "$ratio >= 0.8"
}

case_capped_flows() {
    local one
    pair
    cap_flows A e0 160mbit
    cap_flows B e0 160mbit
    job 2
    export RAILHEAD_NETWORK_PORTS=7000
    measure_bandwidth
    one=$BANDWIDTH
    RAILHEAD_NETWORK_STREAMS=4 measure_bandwidth
    row "four streams, each capped at 20 MB/s" "$BANDWIDTH against $one MB/s: $(compute "$BANDWIDTH / $one") x" \
        "more than one stream" "$BANDWIDTH > $one"
}

# Waits for a check, whose faults are figures here and not a reason to stop. Sets FAULTS and STALL.
await_check() {
    reap rank1
    reap rank0
    FAULTS=$(($(figure rank0 lost) + $(figure rank0 duplicated) + $(figure rank0 corrupt) + $(figure rank0 failures)))
    STALL=$(figure rank0 longest_stall_ms)
}

flowing_or_over() { gone "${PID[rank0]}" || has_received B e0 "$1"; } # BYTES

# Each reset waits until traffic flows again, so that one stall is one reset's.
case_resets() {
    local resets=0 faults=0 longest=0 turn=0 sides=(A B)
    pair
    job 2
    while ((resets < 1000 && faults == 0)); do
        ranks "A B" railhead check --seconds 5 --json
        until gone "${PID[rank0]}"; do
            await flowing_or_over $(($(received B e0) + 2000000))
            reset_connections "${sides[turn++ % 2]}" >/dev/null
        done
        await_check
        resets=$((resets + $(figure rank0 reconnects)))
        faults=$((faults + FAULTS))
        longest=$(compute "($STALL > $longest) ? $STALL : $longest")
    done
    row "railhead check through 1,000 resets" "$resets resets, $faults faults, longest stall ${longest%00} ms" \
        "0 faults; under 50 ms" "$faults == 0 && $longest < 50"
}

case_silent_rail() {
    local device faults=0 stalls=()
    two_wires
    for device in e0 e1; do
        ranks "A B" railhead check --seconds 4 --json
        await_traffic B "$device"
        filter A "iif $device drop"
        filter B "iif $device drop"
        await_check
        faults=$((faults + FAULTS))
        stalls+=("$STALL")
        unfilter A
        unfilter B
    done
    row "one of two rails silently drops" "$faults faults; stall ${stalls[0]} ms for the first, ${stalls[1]} for the second" \
        "0 faults; under 1 s" "$faults == 0 && ${stalls[0]} < 1000 && ${stalls[1]} < 1000"
}

watch_busy_peer() {
    pair
    job 2
    ranks "A B" field_outlive 0 1 busy
    await said rank0 watching
    await_traffic B e0
}

seconds_until_failure() { # SINCE
    await test -e failed.cue
    compute "$(date +%s.%N) - $1"
}

case_killed_peer() {
    local since delay
    watch_busy_peer
    since=$(date +%s.%N)
    kill -KILL "${PID[rank1]}"
    reap rank1 2>/dev/null
    delay=$(seconds_until_failure "$since")
    row "peer killed" "reported after $delay s" "within 1 s" "$delay < 1"
}

case_cut_peer() {
    local since delay
    RAILHEAD_TIMEOUTS_PEER=3s watch_busy_peer
    since=$(date +%s.%N)
    filter A "iif e0 drop"
    filter B "iif e0 drop"
    delay=$(seconds_until_failure "$since")
    row "peer cut off, with timeouts.peer of 3 s" "reported after $delay s" "within 4 s" "$delay < 4"
}

case_flood() {
    local size grown=()
    pair
    job 2
    for size in 1024 65536; do
        ranks "A B" field_flood $((2 ** 30 / size)) $size
        succeeds rank0 rank1
        grown+=("$(figure rank0 grown_mib)")
    done
    row "1 GiB offered to a receiver that posts nothing" "grows by ${grown[0]} MiB in 1 KiB messages, ${grown[1]} in 64 KiB" \
        "under 64 MiB" "${grown[0]} < 64 && ${grown[1]} < 64"
}

case_idle() {
    local inside outside
    pair
    job 2
    ranks "A B" field_idle 10
    succeeds rank0 rank1
    inside=$(figure rank0 cpu_percent)
    outside=$(figure rank1 cpu_percent)
    row "idle for 10 s" "$inside% of a core in a wait, $outside% outside the library" "under 0.1%" \
        "$inside < 0.1 && $outside < 0.1"
}

run_case "$@"
