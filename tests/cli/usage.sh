#!/usr/bin/env bash
# The command line itself.
source "$(dirname "$0")/../field/harness/case.sh"

case_every_command_has_help() {
    local command commands
    gives 0 version railhead --version
    says version '^railhead [0-9]+\.[0-9]+\.[0-9]+$'
    gives 0 help railhead --help
    commands=$(sed -En 's/^  ([a-z]+) .*/\1/p' help.log)
    [[ $commands == *run* ]]
    for command in $commands; do
        gives 0 "$command" railhead "$command" --help
        says "$command" "^Usage: railhead $command" --help
    done
}

refused() { # PATTERN ARGUMENT...
    gives 2 railhead railhead "${@:2}"
    says railhead "$1"
}

case_mistakes_on_the_command_line_are_named() {
    refused '^Usage'
    refused 'no command "walk"' walk
    refused 'no option --fast' run --fast
    refused 'no option -z' run -z
    refused '-n needs a value' run -n
    refused '--keep-going takes no value' run --keep-going=yes
    refused 'how many ranks' run true
    refused 'name the program' run -n 2
    refused '"0" is not a whole number from 1' run -n 0 true
    refused '"2x" is not a whole number' run -n 2x true
    refused '"nan" is not a number of seconds' run -n 2 --grace nan true
    refused '--hosts: "n\[3-1\]" has no proper range' run --hosts 'n[3-1]' true
    refused '"=1" is not a variable' run -n 1 -x =1 true
    refused 'name a test' bench
    refused 'no test "speed"' bench speed
    refused '"-1" is not a size' bench rate --size -1
    refused 'more than the limit' bench rate --size 99999999999999999999
    refused 'neither --json nor --watch' status --prometheus --json
    refused '"train" is not a whole number' health train
    refused '"now" is one argument too many' check now
    refused '"-1" is not a number of seconds' check --seconds -1
}

case_options_take_durations() {
    gives 0 run railhead run -n 1 --time-limit 2min --grace 1m30s railhead check --seconds 0ms --timeout '1 h'
    gives 124 run railhead run -n 1 --time-limit 0m0.2s sleep 60
    says run '0\.2 s'
    gives 124 run railhead run -n 1 --time-limit 2e-1 sleep 60
    says run '0\.2 s'
    gives 2 run railhead run -n 1 --time-limit 1m30 true
    gives 2 run railhead run -n 1 --time-limit 366d true
}

case_output_that_cannot_be_written_is_a_failure() {
    gives 1 version sh -c 'railhead --version >/dev/full'
    gives 1 run sh -c 'railhead run -n 2 echo hello >/dev/full'
    says run 'cannot write to standard output'
}

case_closed_standard_streams_reach_no_peer() {
    gives 0 check railhead run -n 2 sh -c 'exec railhead check <&- 2>&-'
    gives 0 run sh -c 'railhead run -n 2 railhead check <&- >&- 2>&-'
    gives 1 mute railhead run -n 2 sh -c 'exec railhead check >&-'
    says mute 'cannot write to standard output'
    never_says mute 'protocol'
}

run_case "$@"
