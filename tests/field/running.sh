#!/usr/bin/env bash
# A running job on a sound network, among awkward programs and neighbours.
source "$(dirname "$0")/harness/field.sh"

two_ranks() { # COMMAND...
    pair
    job 2
    ranks "A B" "$@"
}

case_busy_target() {
    two_ranks field_busy_target
    succeeds rank0 rank1
}

case_huge() {
    RAILHEAD_LINKS=tcp PATIENCE=250 gives 0 job railhead run -n 2 field_huge
}

case_bad_put() {
    two_ranks field_bad_put
    succeeds rank0 rank1
    says rank0 'train\.1'
}

case_warm_traffic_allocates_nothing() {
    two_ranks field_allocations
    PATIENCE=280 succeeds rank0 rank1
}

case_signals_and_children() {
    two_ranks field_signals
    succeeds rank0 rank1
    local number child
    for number in 0 1; do
        await said rank$number '^child'
        child=$(sed -n 's/^child //p' rank$number.log)
        ! gone "$child" || fail "the child did not stay"
        finds_nothing find "/proc/$child/fd" -lname 'socket:*'
    done
    finds_nothing on A ss -Hltn
    finds_nothing on B ss -Hltn
    cue release
}

# Runs on the strays' host. It leaves 200 silent connections open.
pester() { # ADDRESS PORT
    local target=/dev/tcp/$1/$2 _
    : <>"$target"
    printf 'GET / HTTP/1.1\r\n' >"$target"
    head -c 100000 /dev/urandom >"$target" || true
    for _ in {1..200}; do
        exec {_}<>"$target"
    done
    echo pestered
    exec sleep infinity
}

counted() { (($(sed -n 's/^strays //p' "$1.log" | tail -n 1) + 0 >= $2)); } # NAME COUNT

case_strays_at_a_rank() {
    switched A B C
    job 2
    export RAILHEAD_TIMEOUTS_HANDSHAKE=3s RAILHEAD_NETWORK_PORTS=7000
    ranks "A B" field_steady
    await said rank1 running
    start strays0 C bash -c "$(declare -f pester); pester 10.0.0.1 7000"
    start strays1 C bash -c "$(declare -f pester); pester 10.0.0.2 7000"
    RAILHEAD_RANK=1 RAILHEAD_KEY="quite another key than that" start impostor C hello
    fails impostor
    says impostor key
    await counted rank0 203
    await counted rank1 202
    await no_connections_from 10.0.0.3 A
    await no_connections_from 10.0.0.3 B
    cue stop
    succeeds rank0 rank1
}

no_connections_from() { [[ -z $(on "$2" ss -Htn state established dst "$1") ]]; } # ADDRESS HOST

# The strays get in first, while the launcher's socket waits for rank 0 to start.
case_strays_at_the_launcher() {
    hosts A
    # shellcheck disable=SC2016
    start job A railhead run -n 2 sh -c 'echo "root $RAILHEAD_ROOT"; until [ -e go.cue ]; do sleep 0.02; done
                                         exec field_steady'
    await said job '^root'
    start strays A bash -c "$(declare -f pester); pester 127.0.0.1 $(sed -n '1s/.*://p' job.log)"
    await said strays pestered
    cue go
    await said job running
    await counted job 2
    cue stop
    succeeds job
}

case_flood() {
    pair
    job 9
    # Eight senders offer 256 MiB between them.
    ranks "A B B B B B B B B" field_flood 8192 4096
    PATIENCE=200 succeeds rank{0..8}
    holds "$(figure rank0 held_mib) <= 33"
    # A sanitizer's own memory grows with the program's.
    sanitized || holds "$(figure rank0 grown_mib) < 40"
}

first_cpu() { sed -En 's/^Cpus_allowed_list:\s*([0-9]+).*/\1/p' /proc/self/status; }

# A rank that spun here would use up a time slice, of a millisecond or more, in each of its 7,000 waits.
case_crowded_host() {
    RAILHEAD_DATA_SPIN=1s gives 0 job taskset -c "$(first_cpu)" railhead run -n 8 field_all_to_all 1000
    sanitized || holds "$(sed -n 's/^cpu //p' job.log | sort -n | tail -n 1) < 1"
}

case_idle_ranks_sleep() {
    gives 0 job railhead run -n 8 field_idle 3
    holds "$(sed -En 's/.*: ([0-9.]+)\}/\1/p' job.log | sort -n | tail -n 1) < 1"
}

case_few_descriptors() {
    RAILHEAD_LINKS=tcp gives 0 job prlimit --nofile=64:64 railhead run -n 100 field_all_to_all 2
}

busy_connections() { # HOST: how many have each received 2 MB
    on "$1" ss -Htin state established | grep -Eo 'bytes_received:[0-9]+' | awk -F : '$2 > 2e6' | wc -l
}

four_are_busy() { (($(busy_connections B) == 4)); }

case_capped_flows() {
    pair
    cap_flows A e0 160mbit
    cap_flows B e0 160mbit
    job 2
    RAILHEAD_NETWORK_STREAMS=4 RAILHEAD_NETWORK_PORTS=7000 ranks "A B" railhead check --seconds 3
    await four_are_busy
    succeeds rank0 rank1
}

run_case "$@"
