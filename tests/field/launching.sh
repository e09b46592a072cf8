#!/usr/bin/env bash
# railhead run across hosts, over real ssh.
# shellcheck disable=SC2016 # the ranks expand their own variables
source "$(dirname "$0")/harness/ssh.sh"

two_servers() {
    cluster A B
    serve_ssh A B
}

launch() { start job H railhead run "$@"; }
lines() { (($(grep -Ec -- "$2" "$1.log") == $3)); } # NAME PATTERN COUNT

case_ssh_runs_a_check() {
    two_servers
    bridge_on A docker0 172.17.0.1/16
    bridge_on B docker0 172.17.0.1/16
    launch --hosts hostA:2,hostB,hostH railhead check --seconds 0.1 --json
    succeeds job
    equal "$(figure job ranks) $(wc -l <job.log)" "4 1"
    has_received B e0 1000000
    lines sshdA '^Accepted' 1
}

case_ssh_passes_arguments_and_surroundings() {
    two_servers
    echo 'echo Welcome; printf "no newline"; echo grumble >&2' >home/.bashrc
    local words=('a b' '' -n '$HOME' "'" '"' "\\" '*' $'two\nlines' '!!' ';' "$(printf '%0100000d' 0)")
    launch -n 2 --hosts hostA,hostB sh -c 'printf "[%s]" "$@" >"$(hostname).words"' sh "${words[@]}"
    succeeds job
    printf '[%s]' "${words[@]}" | cmp - hostA.words
    cmp hostA.words hostB.words
    [[ ! -s job.log ]]

    mkdir inner
    CHOSEN='x y' OTHER=z RAILHEAD_LINKS=tcp launch -n 3 --hosts 'hostA,hostB' --tag -C inner -x CHOSEN -x GIVEN=1,2 \
        sh -c 'echo "$(hostname) $(pwd) $CHOSEN/$OTHER/$GIVEN/$RAILHEAD_LINKS"'
    succeeds job
    equal "$(sort job.log)" "$(printf "[%d] host%s $PWD/inner x y//1,2/tcp\n" 0 A 1 A 2 B)"
}

case_ssh_carries_the_key_file_to_a_host_that_lacks_it() {
    two_servers
    mkdir keys
    railhead keygen keys/train.key
    on B mount -t tmpfs empty "$PWD/keys"
    echo 'key_file: keys/train.key' >job.yaml
    launch -c job.yaml --hosts hostA,hostB sh -c '
        echo "$(hostname) $RAILHEAD_KEY_FILE $(cat "$RAILHEAD_KEY_FILE")"; exec railhead check --seconds 0'
    succeeds job
    says job "^hostA $PWD/keys/train.key $(<keys/train.key)$" "^hostB /proc/.* $(<keys/train.key)$"
    never_says job warning
}

case_ssh_carries_input_to_rank_0() {
    two_servers
    head -c 3000000 /dev/urandom >bytes
    on H railhead run --hosts hostA:2,hostB cat <bytes >copy
    cmp bytes copy
    on H railhead run --hosts hostA,hostB true </dev/zero
}

# The hosts have neither the file nor the launcher's directory.
case_ssh_needs_no_shared_files() {
    two_servers
    mkdir private
    on H mount -t tmpfs private private
    cat >job.yaml <<'END'
job: train
network: {ports: 7000-7001}
launch:
  hosts: [hostA:2, hostB]
  command: echo "$GREETING" && exec hello
  environment:
    GREETING: good day, all
END
    on H mkdir "$PWD/private/inner"
    on H cp job.yaml "$PWD/private/inner"
    local run
    for run in 1 2; do
        start "job$run" H env -C "$PWD/private/inner" railhead run --config job.yaml
        succeeds "job$run"
        lines "job$run" '^good day, all$' 3
        lines "job$run" '^train\.[0-2]: hello' 3
        lines "job$run" "cannot enter $PWD/private/inner" 1
    done
}

case_ssh_output_and_exit_status() {
    two_servers
    launch --hosts hostA:8,hostB:8 sh -c '
        for i in $(seq 20); do printf "rank $RAILHEAD_RANK "; /bin/echo "line $i"; done
        [ $RAILHEAD_RANK = 11 ] || exec sleep 1000
        until [ -e ask.cue ]; do sleep 0.02; done; printf "name? "
        until [ -e exit.cue ]; do sleep 0.02; done; exit 7'
    await lines job '^rank [0-9]+ line [0-9]+$' 320
    cue ask
    await said job '^name\? $'
    cue exit
    exits 7 job
    says job '^railhead run: rank 11 on hostB exited with status 7; ending the job$'
}

# ---- Orphans ----

# Sets PROGRAMS to the process ids of programs that run under a shell, and AGENT to the agent's on B.
start_sleepers() { # [OPTION...]
    launch --hosts hostA,hostB "$@" sh -c \
        'sh -c "echo \$RAILHEAD_RANK \$\$ $PPID \$RAILHEAD_KEY; exec sleep 1000"; true'
    await lines job '^[01] ' 2
    mapfile -t PROGRAMS < <(sort job.log | cut -d ' ' -f 2)
    AGENT=$(awk '$1 == 1 { print $3 }' job.log)
}

no_rank_stays() {
    await gone "${PROGRAMS[0]}"
    await gone "${PROGRAMS[1]}"
}

case_ssh_orphans_of_a_killed_launcher() {
    two_servers
    start_sleepers
    awk 'NR == 1 { print $4 }' job.log >key
    equal "$(grep -lsf key /proc/[0-9]*/cmdline)" ""
    kill -KILL "${PID[job]}"
    no_rank_stays
}

case_ssh_orphans_of_a_killed_agent() {
    two_servers
    start_sleepers
    kill -KILL "$AGENT"
    fails job
    says job 'lost hostB, with rank 1: ssh'
    no_rank_stays
}

# No stream ends here, on either side.
case_ssh_orphans_of_a_power_cut() {
    two_servers
    RAILHEAD_LAUNCH_SILENCE=4s start_sleepers --keep-going
    on B ip link set e0 down
    await said job 'lost hostB, with rank 1: it has said nothing'
    await gone "${PROGRAMS[1]}"
    ! gone "${PROGRAMS[0]}" || fail "the other host's rank was ended too"
    kill -INT "${PID[job]}"
    exits 130 job
    no_rank_stays
}

# The pause is the case: a suspended launcher has no pulse, and must not be taken for dead.
case_ssh_job_survives_suspension() {
    two_servers
    RAILHEAD_LAUNCH_SILENCE=4s start_sleepers
    kill -TSTP "${PID[job]}"
    await stopped "${PROGRAMS[1]}"
    await stopped "${PID[job]}"
    sleep 5
    stopped "${PROGRAMS[1]}"
    kill -CONT "${PID[job]}"
    kill -TERM "${PID[job]}"
    exits 143 job
    never_says job lost
    no_rank_stays
}

# ---- Trouble ----

refusals() { (($(on B awk '/^Tcp: [0-9]/ { print $15 }' /proc/net/snmp) >= $1)); } # COUNT

case_ssh_that_fails_at_first_is_retried() {
    cluster A B
    serve_ssh A
    launch --hosts hostA,hostB hello
    await refusals 2
    serve_ssh B
    succeeds job
    lines job hello 2
}

case_ssh_that_keeps_failing_is_quoted() {
    cluster A B
    serve_ssh A
    launch --hosts hostA,hostB touch started
    fails job
    says job 'cannot start on hostB: ssh exited with status 255 .* 6 tries' '^  ssh: .*Connection refused'
    [[ ! -e started ]]
}

case_ssh_that_hangs_is_given_up() {
    cluster A
    filter A "tcp dport 22 drop"
    RAILHEAD_TIMEOUTS_START=6s launch --hosts hostA true
    fails job
    says job 'still waiting for ssh to reach hostA' 'cannot start on hostA: ssh brought no answer within 6 s'
    finds_nothing on H ss -Htn
}

case_ssh_that_is_refused_is_not_retried() {
    cluster A
    serve_ssh A
    : >id.pub
    launch --hosts hostA true
    fails job
    says job 'cannot start on hostA' 'Permission denied'
    never_says job tries
}

case_ssh_finds_something_missing() {
    two_servers
    mkdir tools
    ln -s "$(command -v sleep)" tools/program
    on B mount -t tmpfs empty tools
    launch --hosts hostA,hostB tools/program 1000
    exits 127 job
    says job 'cannot start rank 1 on hostB: tools/program: No such file'

    launch --hosts hostA,hostB -C nowhere true
    fails job
    says job 'cannot start rank . on host.: cannot enter nowhere: No such file'

    cp "$(command -v railhead)" tools/railhead-here
    start job H tools/railhead-here run --hosts hostA,hostB true
    fails job
    says job 'cannot start on hostB: ssh exited with status 127' 'railhead-here.*No such file' 'install railhead on hostB'
}

run_case "$@"
