#!/usr/bin/env bash
# railhead check, railhead bench and the example, as local jobs.
source "$(dirname "$0")/../field/harness/case.sh"

faults() { echo "$(figure job lost) lost, $(figure job duplicated) duplicated, $(figure job corrupt) corrupt"; }

case_check_passes_on_a_sound_job() {
    local size
    for size in 1 2 5; do
        gives 0 job railhead run -n $size railhead check --seconds 0.2 --json
        equal "$(wc -l <job.log)" 1
        equal "$(faults)" "0 lost, 0 duplicated, 0 corrupt"
        equal "$(figure job ranks) $(figure job reconnects)" "$size 0"
        holds "$(figure job operations) > 300 * $size * $size && $(figure job bytes) > 1e6"
        holds "$(figure job longest_stall_ms) >= 0"
    done
}

case_check_for_no_time_only_joins() {
    gives 0 job railhead run -n 40 railhead check --seconds 0
    says job '^ok: 40 ranks, 0 operations'
}

case_check_passes_with_the_smallest_limits() {
    export RAILHEAD_DATA_EAGER_LIMIT=256 RAILHEAD_DATA_FRAGMENT_SIZE=4KiB RAILHEAD_POOL_FRAGMENTS=1
    export RAILHEAD_DATA_RECEIVE_BUDGET=1MiB RAILHEAD_DATA_REPLAY_BUDGET=1MiB RAILHEAD_POOL_CACHE=0
    gives 0 job railhead run -n 3 railhead check --seconds 0.2
}

sabotaged() { # FAULT RESULT
    SABOTAGE=$1 gives 1 job railhead run -n 2 sabotaged_railhead check --seconds 0.01 --json
    equal "$(faults)" "$2"
    equal "$(figure job failures)" 0
}

case_check_catches_a_flipped_byte() {
    sabotaged flip "0 lost, 0 duplicated, 1 corrupt"
    says job 'small messages from rank 1: number [0-9]+ has wrong bytes'
    sabotaged shorten "0 lost, 0 duplicated, 1 corrupt"
    sabotaged flip-put "0 lost, 0 duplicated, 1 corrupt"
    sabotaged shift-get "0 lost, 0 duplicated, 1 corrupt"
}

case_check_catches_a_dropped_message() {
    sabotaged drop "1 lost, 0 duplicated, 0 corrupt"
}

case_check_catches_a_doubled_operation() {
    sabotaged double "0 lost, 1 duplicated, 0 corrupt"
    sabotaged double-atomic "0 lost, 1 duplicated, 0 corrupt"
}

case_check_catches_messages_out_of_order() {
    sabotaged reorder "0 lost, 0 duplicated, 1 corrupt"
}

case_check_gives_up_when_nothing_comes() {
    SABOTAGE=drop-end gives 1 job railhead run -n 2 sabotaged_railhead check --timeout 2
    says job 'nothing completed for 2 s' '^FAILED'
}

# Rank 2 is killed once it has used a third of a second, and so is well into its exchanges.
case_check_names_a_dead_peer_and_ends() {
    # shellcheck disable=SC2016
    spawn job railhead run -n 4 --keep-going sh -c \
        'echo $$ >$RAILHEAD_RANK.pid; exec railhead check --seconds 1000 --json'
    await test -s 2.pid
    await has_worked "$(<2.pid)"
    kill -KILL "$(<2.pid)"
    exits 137 job
    says job 'with rank 2: peer lost' '\.2 on ' '"ok": false'
    equal "$(faults)" "0 lost, 0 duplicated, 0 corrupt"
}

has_worked() { awk -v tick="$(getconf CLK_TCK)" '{ exit $14 + $15 < tick / 3 }' "/proc/$1/stat"; } # PID

case_bench_prints_one_line_of_json() {
    local test unit
    for test in latency:us 'rate:M msg/s' bandwidth:MB/s put:MB/s get:MB/s; do
        unit=${test#*:} test=${test%:*}
        gives 0 job railhead run -n 2 railhead bench "$test" --size 1KiB --json
        says job "^\{\"test\": \"$test\", \"size\": 1024, \"value\": [-+.e0-9]+, \"unit\": \"$unit\"\}$"
        equal "$(wc -l <job.log)" 1
        holds "$(figure job value) > 0"
    done
}

case_bench_without_a_size_prints_a_table() {
    gives 0 job railhead run -n 3 railhead bench latency
    says job 'size.*latency \(us\)' '^ +8 +[0-9.]+$' '^ +1048576 +[0-9.]+$'
}

case_bench_needs_two_ranks() {
    gives 1 job railhead run -n 1 railhead bench rate
    says job 'two ranks'
}

on_a_terminal() { TERM=xterm spawn job script -qefc "$1" /dev/null; } # COMMAND

case_progress_shows_on_a_terminal_only() {
    need script
    on_a_terminal 'railhead run -n 2 railhead check --seconds 1'
    succeeds job
    says job $'\r\e\\[Kchecking: [0-9]+ s left' $'\r\e\\[Kok: 2 ranks'

    on_a_terminal 'railhead run -n 2 railhead check --seconds 0.7 | cat'
    succeeds job
    never_says job checking

    # shellcheck disable=SC2016
    printf '%s\n' '#!/bin/sh' 'until [ -e go.cue ]; do sleep 0.02; done' 'exec sh -c "$2"' >rsh
    chmod +x rsh
    on_a_terminal 'railhead run --rsh ./rsh --hosts far echo started'
    await said job 'starting: 0 of 1 hosts are ready; waiting for far'
    cue go
    succeeds job
    says job $'\r\e\\[Kstarted'
}

case_paths_on_one_host_are_between_two_ranks() {
    RAILHEAD_JOB=demo gives 0 job railhead run -n 3 railhead check --paths
    says job '^demo\.0 +- +(! )?[0-9.]+ / [0-9.]+$' '^ok: hosts 1, rails measured 2, .* settings that differ 0$'
    gives 0 job railhead run -n 1 railhead check --paths --json
    says job '"paths": \[\]'
}

case_hello_greets_the_next_rank() {
    RAILHEAD_JOB=demo gives 0 job railhead run -n 3 hello
    equal "$(sort job.log)" "$(printf 'demo.%d: hello from demo.%d\n' 0 2 1 0 2 1)"
}

run_case "$@"
