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

sample() { # PERCENT: adds that share of the time, and the ranks' descriptors and resident KiB, each summed, to the file `samples`
    local name descriptors=() statuses=()
    for name in "${!PID[@]}"; do
        descriptors+=("/proc/${PID[$name]}"/fd/*)
        statuses+=("/proc/${PID[$name]}/status")
    done
    { cat "${statuses[@]}" || true; } 2>/dev/null |
        awk -v start="$1 ${#descriptors[@]}" '/^RssAnon:/ { kib += $2 } END { print start, kib }' >>samples
}

during() { # FROM-TO COLUMN: the median of the samples between those percentages
    awk -v from="${1%-*}" -v to="${1#*-}" -v column="$2" 'from <= $1 && $1 < to { print $column }' samples >part
    median part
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
        sample $((100 - 100 * (end - SECONDS) / DURATION))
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
    # Each phase starts by warming up: pools fill, and every pair meets. Collectives have the last fifth.
    growth "$1, descriptors" 2 25-45 90-99
    growth "$1, KiB of memory in pairs" 3 25-45 58-78
    growth "$1, KiB of memory in collectives" 3 84-90 93-99
}

growth() { # CASE COLUMN EARLY LATE
    local early late
    early=$(during "$3" "$2") late=$(during "$4" "$2")
    row "$1" "$early, and later $late" "within 10%" "$late <= 1.1 * $early"
}

case_auto() { soak auto; }
case_auth() { soak auth; }

run_case "$@"
