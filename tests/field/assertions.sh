#!/usr/bin/env bash
# The harness's own assertions, none of which may pass for lack of evidence.
source "$(dirname "$0")/harness/case.sh"

refuses() { ! ("$@") 2>>refusals.log || fail "this passed: $*"; } # ASSERTION...

case_assertions_on_logs_need_a_log_and_a_pattern() {
    gives 0 greeter echo hello
    says greeter hello
    never_says greeter goodbye
    refuses never_says greeter hello
    refuses never_says greeter goodbye hello
    refuses never_says nobody goodbye
    refuses never_says greeter 'good(bye'
    refuses says greeter ''
    refuses says greeter

    gives 0 mute true
    never_says mute hello
    refuses never_says mute ''
}

case_assertions_on_processes_need_a_process() {
    spawn sleeper sleep infinity
    local pid=${PID[sleeper]}
    refuses stopped "$pid"
    kill -STOP "$pid"
    await stopped "$pid"
    kill -KILL "$pid"
    exits 137 sleeper
    refuses stopped "$pid"
    refuses stopped ''
    refuses succeeds
}

case_a_search_that_fails_is_not_an_empty_one() {
    finds_nothing true
    refuses finds_nothing false
    refuses finds_nothing echo something
}

case_comparisons_need_every_figure() {
    holds '2.5 > 1 && (3 - 1) * 2 == 4 || -1e-3 >= .5'
    refuses holds '1 > 2'
    local comparison
    for comparison in '' 7 ' < 1' ' - 5 < 1' ' + 5 > 1' '5 +  - 1 > 1' 'null < 1' 'nan < 1' '1 2 > 5' '1 > 0 && '; do
        refuses holds "$comparison"
    done
}

run_case "$@"
