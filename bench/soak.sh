#!/usr/bin/env bash
# Sixteen ranks on four hosts with two rails run `railhead check` through random faults, once at each level:
#
#   BIN=build/bin [DURATION=1200] [SEED=1] bench/soak.sh [auto] [auth]
#
# DURATION is in seconds, for each level. SEED picks the faults. It fails unless every row is met.
source "$(dirname "$0")/table.sh"

HOSTS=(A B C D)
SIZE=16
DURATION=${DURATION:-1200}

two_switches() {
    local host number=0
    switched "${HOSTS[@]}"
    ip link add second up type bridge
    for host in "${HOSTS[@]}"; do
        ip link add "second$host" master second up type veth peer name e1 netns "${HOST[$host]}"
        address "$host" e1 "10.1.0.$((++number))/24"
        await carries "$host" e1
    done
}

# ---- Faults. Each is over when it returns, and well within timeouts.peer. ----

linger() { sleep "$((RANDOM % 3)).$((RANDOM % 10))"; }

fault_reset() { reset_connections "$1" >/dev/null; } # HOST DEVICE, as for all

fault_silent_rail() {
    filter "$1" "iifname $2 drop"
    linger
    unfilter "$1"
}

fault_lossy_rail() {
    filter "$1" "iifname $2 numgen random mod 100 < 5 drop"
    linger
    unfilter "$1"
}

fault_wire_down() {
    on "$1" ip link set "$2" down
    linger
    on "$1" ip link set "$2" up
}

fault_cut_host() {
    filter "$1" "iifname != lo drop"
    linger
    linger
    unfilter "$1"
}

fault_stopped_rank() {
    local pid=${PID[rank$((RANDOM % SIZE))]}
    kill -STOP "$pid" 2>/dev/null || return 0
    linger
    kill -CONT "$pid"
}

write_keys() { # KEY...
    (umask 077 && printf '%s\n' "$@" >next.key)
    mv next.key train.key
}

fault_new_key() {
    local new
    new=$(railhead keygen)
    write_keys "$new" "$(<train.key)"
    sleep 1
    write_keys "$new"
}

# ---- Watching ----

sample() { # adds the ranks' descriptors and resident KiB, each summed, to the file `samples`
    local name descriptors=() statuses=()
    for name in "${!PID[@]}"; do
        descriptors+=("/proc/${PID[$name]}"/fd/*)
        statuses+=("/proc/${PID[$name]}/status")
    done
    { cat "${statuses[@]}" || true; } 2>/dev/null |
        awk -v descriptors=${#descriptors[@]} '/^RssAnon:/ { kib += $2 } END { print descriptors, kib }' >>samples
}

# The first quarter is for warming up: pools fill, and every pair meets.
quarter() { # NUMBER COLUMN: the median of the samples in it
    awk -v quarter="$1" -v column="$2" -v count="$(wc -l <samples)" \
        'int(4 * (NR - 1) / count) + 1 == quarter { print $column }' samples >quarter
    median quarter
}

soak() { # LEVEL
    local number faults count=0 end=$((SECONDS + DURATION))
    mapfile -t faults < <(compgen -A function fault_)
    RANDOM=${SEED:-1}
    two_switches
    job $SIZE
    unset RAILHEAD_KEY
    write_keys "$(railhead keygen)"
    export RAILHEAD_SECURITY=$1 RAILHEAD_KEY_FILE=train.key RAILHEAD_KEY_RELOAD=250ms
    for ((number = 0; number < SIZE; number++)); do
        rank $number "${HOSTS[number % 4]}" railhead check --seconds "$DURATION" --json
    done
    await_traffic B e0
    while ((SECONDS < end)) && ! gone "${PID[rank0]}"; do
        sample
        "${faults[RANDOM % ${#faults[@]}]}" "${HOSTS[RANDOM % 4]}" "e$((RANDOM % 2))"
        count=$((count + 1))
        sleep 1
    done
    succeeds "${!PID[@]}"
    report "$1" $count | tee rows
    ! grep -q MISSED rows
}

report() { # LEVEL FAULTS
    local wrong=$(($(figure rank0 lost) + $(figure rank0 duplicated) + $(figure rank0 corrupt) + $(figure rank0 failures)))
    row "$1, $DURATION s" "$(figure rank0 operations) operations through $2 faults and $(figure rank0 reconnects) \
reconnects: $wrong lost, doubled, corrupt or failed" "none" "$wrong == 0"
    row "$1, descriptors" "$(quarter 2 1) in the second quarter, $(quarter 4 1) in the last" "within 10%" \
        "$(quarter 4 1) <= 1.1 * $(quarter 2 1)"
    row "$1, memory" "$(quarter 2 2) KiB in the second quarter, $(quarter 4 2) in the last" "within 10%" \
        "$(quarter 4 2) <= 1.1 * $(quarter 2 2)"
}

case_auto() { soak auto; }
case_auth() { soak auth; }

run_case "$@"
