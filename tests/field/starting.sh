#!/usr/bin/env bash
# How a job comes together, and what it says when it cannot.
source "$(dirname "$0")/harness/field.sh"

two_hosts_file() { # ADDRESS0 ADDRESS1
    railhead keygen train.key >/dev/null
    printf '%s\n' 'job: train' 'key_file: train.key' 'peers:' "  - $1:7000" "  - $2:7000" >job.yaml
    export RAILHEAD_CONFIG=job.yaml
}

case_two_hosts_run_from_one_file() {
    pair
    two_hosts_file 10.0.0.1 10.0.0.2
    start second B railhead check --seconds 0.3 --json
    start first A railhead check --seconds 0.3 --json
    succeeds first second
    equal "$(figure first ranks)" 2
    has_received A e0 1000000
    [[ ! -s second.log ]]

    start first A railhead bench latency --size 8 --json
    start second B railhead bench latency --size 8 --json
    succeeds first second
    holds "$(figure first value) > 0"
}

case_hosts_find_their_entries_by_name() {
    pair
    two_hosts_file hostB hostA
    local host
    for host in A B; do
        resolve $host hostA 10.0.0.1
        resolve $host hostB 10.0.0.2
        start $host $host hello
    done
    succeeds A B
    says A '^train.1: hello from train.0$'
    says B '^train.0: hello from train.1$'
}

# In the next two, the delay is the case: the early rank must still be trying after it.
case_any_order_with_a_late_root() {
    pair
    job 2
    rank 1 B hello
    sleep 5
    rank 0 A hello
    succeeds rank0 rank1
}

case_any_order_with_a_name_that_resolves_late() {
    pair
    job 2 leader:7000
    ranks "A B" hello
    sleep 5
    resolve A leader 10.0.0.1
    resolve B leader 10.0.0.1
    succeeds rank0 rank1
}

case_absentees() {
    pair
    job 8
    local number missing='\b2\b.*\b5\b'
    export RAILHEAD_TIMEOUTS_START=9s
    rank 0 A hello
    for number in 1 3 4 6 7; do
        rank $number B hello
    done
    fails rank0 rank1 rank3 rank4 rank6 rank7
    says rank0 "waiting.*$missing"
    for number in 0 1 3 4 6 7; do
        says rank$number "^hello: .*$missing"
    done
}

# Hundreds of runs where the machine is quick enough.
case_both_dial() {
    local runs deadline=$((SECONDS + 8))
    for ((runs = 0; runs < 200 && (runs < 3 || SECONDS < deadline); runs++)); do
        RAILHEAD_LINKS=tcp railhead run -n 16 field_all_to_all 1 settle >job.log 2>&1
    done
    echo "$runs runs"
}

case_twin_rank() {
    switched A B C
    job 3
    rank 0 A hello
    rank 1 B hello
    RAILHEAD_RANK=1 start twin C hello
    await either_gone rank1 twin
    local refused=twin
    gone "${PID[twin]}" || refused=rank1
    fails $refused
    says $refused 'hostB' 'hostC' 'train\.1|rank 1'
}

either_gone() { gone "${PID[$1]}" || gone "${PID[$2]}"; }

case_ranks_disagree_on_the_size() {
    pair
    job 2
    rank 0 A hello
    RAILHEAD_SIZE=3 rank 1 B hello
    fails rank1
    says rank1 hostA hostB '\b2\b' '\b3\b'
}

case_other_version_at_the_root() {
    pair
    job 2
    start root A field_later_version 7000
    rank 1 B hello
    fails rank1
    says rank1 'version.*\b9\b' 'version.*\b2\b'
}

case_other_version_calls() {
    pair
    job 2
    rank 0 A hello
    await listening A 7000
    on B bash -c 'exec 3<>/dev/tcp/10.0.0.1/7000; printf "RLHD\x09\x09\x10\x00" >&3; head -c 6 <&3' >answer
    equal "$(od -An -c answer | xargs)" "R L H D 002 002"
    await said rank0 'version.*(\b9\b.*\b2\b|\b2\b.*\b9\b)'
    rank 1 B hello
    succeeds rank0 rank1
}

mistyped() { # YAML PATTERN...
    printf '%b\n' "$1" >job.yaml
    RAILHEAD_CONFIG=job.yaml rank 0 A hello
    fails rank0
    says rank0 "${@:2}"
}

case_typing() {
    pair
    job 2
    mistyped 'network:\n  ports: 7000:7010' 'job.yaml:2:10: .*7000-7010'
    mistyped 'timeouts:\n  peeer: 3s' 'job.yaml:2:3: .*peeer.*peer'
    mistyped 'control: tcp\nlinks: tcp\ncontrol: tcp' 'job.yaml:3:1: .*control'
    mistyped 'network:\n  include: [eth7]' 'job.yaml:2:13: .*eth7' '\be0\b'
}

listens_on_loopback_only() { # HOST
    on "$1" ss -Hltun >listeners.log
    says listeners '127\.0\.0\.1:'
    equal "$(awk '$5 !~ /^(127\.0\.0\.1|\[::1\])[:%]/' listeners.log)" ""
}

case_local_job_by_the_launcher() {
    pair
    start job A railhead run -n 3 field_steady
    await said job running
    listens_on_loopback_only A
    cue stop
    succeeds job
}

case_local_job_by_its_root_address() {
    pair
    job 3 127.0.0.1:7000
    ranks "A A A" field_steady
    await said rank0 running
    listens_on_loopback_only A
    cue stop
    succeeds rank0 rank1 rank2
}

run_case "$@"
