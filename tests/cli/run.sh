#!/usr/bin/env bash
# railhead run, with shell commands as ranks.
# shellcheck disable=SC2016 # the ranks expand their own variables
source "$(dirname "$0")/../field/harness/case.sh"

lines() { (($(grep -Ec -- "$2" "$1.log") == $3)); } # NAME PATTERN COUNT

case_ranks_learn_their_place() {
    local show='echo $RAILHEAD_RANK $RAILHEAD_SIZE $RAILHEAD_ROOT $RAILHEAD_JOB $RAILHEAD_KEY ${RAILHEAD_LISTEN_FD:+fd}'
    gives 0 first railhead run -n 3 sh -c "$show"
    says first '^0 3 127.0.0.1:[0-9]+ job-[0-9a-f]+ [0-9a-f]{64} fd$' '^1 3 .* [0-9a-f]{64}$' '^2 3 '
    equal "$(cut -d ' ' -f 2-5 first.log | uniq | wc -l)" 1

    gives 0 second railhead run -n 1 sh -c "$show"
    never_says second "$(awk 'NR == 1 { print $4 "|" $5 }' first.log)"
}

# Every rank also has a socket for PMI-1.
case_rank_0_alone_inherits_the_listening_socket() {
    gives 0 job railhead run -n 3 sh -c 'echo $RAILHEAD_RANK $(ls -l /proc/self/fd | grep -c socket:)' </dev/null
    equal "$(sort job.log | xargs)" "0 2 1 1 2 1"
    gives 0 job railhead run -n 3 --no-mpi sh -c 'echo $RAILHEAD_RANK $(ls -l /proc/self/fd | grep -c socket:)$FI_PROVIDER' </dev/null
    equal "$(sort job.log | xargs)" "0 1 1 0 2 0"
}

case_a_stray_call_to_the_port_of_pmix_does_no_harm() {
    TMPDIR=/nowhere gives 0 job railhead run -n 1 bash -c \
        'exec 3<>"/dev/tcp/127.0.0.1/${PMIX_SERVER_URI4##*:}"; echo hello >&3; cat <&3 2>/dev/null; echo done'
    equal "$(<job.log)" "done"
}

case_settings_file_reaches_the_ranks() {
    echo 'job: train' >job.yaml
    gives 0 job railhead run -n 1 --config job.yaml sh -c 'cd / && echo $RAILHEAD_JOB && cat "$RAILHEAD_CONFIG"'
    equal "$(xargs <job.log)" "train job: train"
}

case_bad_settings_are_reported_once_and_nothing_starts() {
    echo 'network: {ports: "7000:7010"}' >job.yaml
    gives 1 job railhead run -n 4 --config job.yaml touch started
    lines job 'job.yaml:1:' 1
    [[ ! -e started ]]
}

case_arguments_arrive_intact() {
    gives 0 job railhead run -n 1 printf '[%s]' 'a b' '' -n --help '$HOME' "'"
    equal "$(<job.log)" "[a b][][-n][--help][\$HOME][']"
}

case_input_goes_to_rank_0() {
    echo words | railhead run -n 3 sh -c 'echo "$RAILHEAD_RANK:$(cat)"' >job.log
    equal "$(sort job.log | xargs)" "0:words 1: 2:"
    railhead run -n 2 cat <&-
}

case_output_comes_in_whole_lines() {
    railhead run -n 16 sh -c 'for i in $(seq 50); do printf "rank $RAILHEAD_RANK "; /bin/echo "line $i"; done
                              echo error >&2' >out.log 2>err.log
    lines out '^rank [0-9]+ line [0-9]+$' 800
    lines err '^error$' 16
}

case_one_ranks_output_is_unchanged() {
    head -c 3000000 /dev/urandom >bytes
    railhead run -n 1 cat bytes | cmp - bytes
}

case_prompt_appears_without_a_newline() {
    spawn job railhead run -n 1 sh -c 'printf "name? "; sleep 1000'
    await said job '^name\? $'
}

case_first_failure_ends_the_job() {
    gives 7 job railhead run -n 16 sh -c '[ $RAILHEAD_RANK != 5 ] || { echo last words; exit 7; }; sleep 1000'
    equal "$(<job.log)" $'last words\nrailhead run: rank 5 exited with status 7; ending the job'

    gives 137 job railhead run -n 2 sh -c '[ $RAILHEAD_RANK = 0 ] || kill -KILL $$; sleep 1000'
    says job 'rank 1 died of signal 9'
}

case_keep_going_lets_the_others_finish() {
    spawn job railhead run -n 3 --keep-going sh -c \
        '[ $RAILHEAD_RANK != 1 ] || exit 3; until [ -e go.cue ]; do sleep 0.02; done; echo done; exit $RAILHEAD_RANK'
    await said job 'rank 1 exited with status 3$'
    cue go
    exits 3 job
    lines job '^done$' 2
    says job 'rank 2 exited with status 2$'
}

case_time_limit_ends_the_job() {
    gives 124 job railhead run -n 2 --time-limit 0.2 sleep 1000
    says job 'time limit of 0.2 s'
}

case_tags_name_each_line() {
    railhead run -n 2 --tag sh -c 'printf "one\ntw"; /bin/echo o; echo three >&2' >out.log 2>err.log
    equal "$(sort out.log | xargs) / $(sort err.log | xargs)" "[0] one [0] two [1] one [1] two / [0] three [1] three"
}

case_binding_divides_the_cores() {
    local show='echo $(grep Cpus_allowed_list /proc/self/status)' cores
    cores=$(lscpu --parse=CPU,SOCKET,CORE | awk -F , '!/^#/ && !system("taskset -c " $1 " true 2>/dev/null") { print $2, $3 }' |
        sort -u | wc -l)
    gives 0 job railhead run -n 1 --bind sh -c "$show"
    equal "$(<job.log)" "$(sh -c "$show")"
    gives 0 job taskset -c "0-$(($(nproc --all) - 1))" railhead run -n $((2 * cores)) --bind sh -c "$show"
    equal "$(sort job.log | uniq -c | awk '$1 == 2' | wc -l)" "$cores"
}

case_launch_section_says_what_to_start() {
    mkdir jobs
    cat >jobs/job.yaml <<'END'
size: 2
launch:
  command: [sh, -c, 'echo "$(pwd) $A/$B $1"', sh, " a, b"]
  environment: [A, "B=1, 2"]
  directory: .
END
    A=own gives 0 job railhead run --config jobs/job.yaml
    lines job "^$PWD/jobs own/1, 2  a, b\$" 2
    gives 0 job railhead run --config jobs/job.yaml -n 1 -x B=3 printenv B
    equal "$(<job.log)" 3
}

case_rsh_is_called_once_for_each_host() {
    printf '%s\n' '#!/bin/sh' 'echo "$# $1 $2" >>calls' 'HOST=$2 exec sh -c "$3"' >rsh
    chmod +x rsh
    printf '%s\n' 'n[1-2] slots=2' 'n1' >hosts
    gives 0 job railhead run --rsh './rsh -q' --hostfile hosts sh -c 'echo $RAILHEAD_RANK$HOST'
    equal "$(sort job.log | xargs) / $(sort calls | xargs)" "0n1 1n1 2n1 3n2 4n2 / 3 -q n1 3 -q n2"
}

case_agent_of_another_version_is_refused() {
    gives 1 job railhead run --rsh 'printf "railhead agent, protocol 9\n%s%s"' --hosts far true
    says job 'cannot start on far: .*protocol 9, and here 2'
}

case_agent_without_a_public_key_is_refused() {
    local key
    for key in '' "$(printf '04%0128d' 1)"; do
        gives 1 job railhead run --rsh "printf 'railhead agent, protocol 2 $key\\n%.0s%.0s'" --hosts far true
        says job 'cannot start on far: cannot use the public key'
    done
}

case_program_that_cannot_start_is_named_once() {
    gives 127 job railhead run -n 8 no-such-program
    equal "$(<job.log)" "railhead run: cannot start rank 0: no-such-program: No such file or directory"
    touch data
    gives 127 job railhead run -n 1 data
    says job 'write \./data, or put its interpreter before it'
    gives 126 job railhead run -n 8 --keep-going ./data
    says job 'Permission denied'
}

case_signals_are_passed_on() {
    spawn job railhead run -n 2 sh -c \
        'trap "echo user" USR1; trap "echo interrupted; exit" INT; echo ready; while :; do sleep 0.05; done'
    await lines job '^ready' 2
    kill -USR1 "${PID[job]}"
    await lines job '^user' 2
    kill -INT "${PID[job]}"
    exits 130 job
    lines job '^interrupted' 2
}

# Starts a job whose ranks each run a program under a shell, and sets PROGRAMS to their process ids.
start_sleepers() { # [WRAPPER]
    spawn job railhead run -n 4 --grace 0.2 sh -c "trap '' TERM; ${1:-} sh -c 'echo \$\$; exec sleep 1000'; true"
    await lines job '^[0-9]+$' 4
    mapfile -t PROGRAMS <job.log
}

await_all() { # CONDITION
    local pid
    for pid in "${PROGRAMS[@]}"; do
        await "$1" "$pid"
    done
}

running() { ! stopped "$1" && ! gone "$1"; }

case_a_configured_key_is_the_jobs() {
    local key show='echo "${RAILHEAD_KEY:-$(cat "$RAILHEAD_KEY_FILE")}"'
    railhead keygen train.key
    key=$(<train.key)
    echo 'key_file: train.key' >file.yaml
    echo "key: $key" >key.yaml
    equal "$(railhead run -n 1 -c file.yaml -C / sh -c 'echo "$RAILHEAD_KEY$RAILHEAD_KEY_FILE"')" "$PWD/train.key"
    equal "$(railhead run -n 1 -c key.yaml sh -c "$show")" "$key"
    equal "$(RAILHEAD_KEY=$key railhead run -n 1 sh -c "$show")" "$key"
    equal "$(railhead run -n 1 -x RAILHEAD_KEY_FILE=train.key sh -c "$show")" "$key"
    equal "$(RAILHEAD_KEY_FILE=/dev/stdin railhead run -n 2 sh -c "$show" <train.key | xargs)" "$key $key"
    gives 0 piped env RAILHEAD_KEY_FILE=<(echo "$key") railhead run -n 2 railhead check --seconds 0

    # A launcher inside a rank takes its own settings, and never the outer job's key.
    equal "$(railhead run -n 1 railhead run -n 1 -c file.yaml sh -c "$show")" "$key"
    gives 0 inner env RAILHEAD_KEY_FILE=train.key railhead run -n 1 railhead run -n 1 sh -c "$show"
    says inner '^[0-9a-f]{64}$'
    never_says inner "$key"
}

case_a_key_that_cannot_be_used_starts_nothing() {
    RAILHEAD_KEY_FILE=absent.key gives 1 absent railhead run -n 1 touch started
    says absent 'cannot read .*/absent.key'
    gives 1 placeholder railhead run -n 1 -x 'RAILHEAD_KEY=${THE_JOBS_SECRET}' touch started
    says placeholder "the ranks' RAILHEAD_KEY: .*placeholder"
    gives 2 misspelt railhead run -n 1 -x 'RAILHEAD_KEY hunter2' touch started
    never_says misspelt hunter2
    [[ ! -e started ]]
}

case_the_installed_key_plays_no_part() {
    railhead keygen --install
    chmod 644 config/railhead/key
    gives 0 job railhead run -n 1 sh -c 'echo "$RAILHEAD_KEY"'
    says job '^[0-9a-f]{64}$'
    never_says job "$(<config/railhead/key)"
}

case_suspending_the_launcher_suspends_the_job() {
    start_sleepers
    kill -TSTP "${PID[job]}"
    await_all stopped
    await stopped "${PID[job]}"
    kill -CONT "${PID[job]}"
    await_all running
}

case_ranks_that_ignore_a_signal_are_killed() {
    start_sleepers
    kill -TERM "${PID[job]}"
    exits 143 job
    await_all gone
}

case_killed_launcher_leaves_no_orphans() {
    start_sleepers 'setsid --wait'
    kill -KILL "${PID[job]}"
    await_all gone
}

agent_of() { grep -ls "^PPid:.$1\$" /proc/[0-9]*/status | cut -d / -f 3 || true; } # LAUNCHER

case_killed_agent_leaves_no_orphans() {
    start_sleepers
    kill -KILL "$(agent_of "${PID[job]}")"
    await_all gone
    fails job
    says job 'agent of ranks 0 to 3 died'
}

case_agent_that_is_stuck_does_not_hold_up_the_end() {
    start_sleepers
    kill -STOP "$(agent_of "${PID[job]}")"
    kill -TERM "${PID[job]}"
    reap job
    says job 'gave up on the agent of ranks 0 to 3'
    await_all gone
}

case_killing_launcher_and_agent_at_once_leaves_no_orphans() {
    start_sleepers
    local both=("${PID[job]}" "$(agent_of "${PID[job]}")")
    kill -STOP "${both[@]}"
    kill -KILL "${both[@]}"
    await_all gone
}

case_what_a_rank_leaves_behind_ends_with_the_job() {
    gives 0 job railhead run -n 2 --grace 0.1 sh -c 'setsid sleep 1000 & echo $!'
    mapfile -t PROGRAMS <job.log
    gone "${PROGRAMS[0]}"
    gone "${PROGRAMS[1]}"
}

case_reader_that_leaves_ends_the_job() {
    gives 141 job bash -o pipefail -c 'railhead run -n 4 yes | head -n 1'
    equal "$(<job.log)" y
}

case_reader_that_never_reads_does_not_block_signals() {
    mkfifo stuck
    exec 3<>stuck
    spawn job sh -c 'exec railhead run -n 2 --grace 0.2 sh -c "head -c 200000 /dev/zero; touch full; yes" >stuck'
    await test -e full
    kill -TERM "${PID[job]}"
    exits 143 job
}

case_many_ranks_start_under_a_low_descriptor_limit() {
    gives 0 job prlimit --nofile=50:64 railhead run -n 300 sh -c 'echo $RAILHEAD_RANK $(ulimit -n)'
    equal "$(sort -n job.log | xargs)" "$(seq -f '%g 50' 0 299 | xargs)"
}

run_case "$@"
