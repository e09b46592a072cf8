#!/usr/bin/env bash
# Links that break and peers that die: nothing is lost while a path returns, and nothing hangs when none does.
source "$(dirname "$0")/harness/field.sh"

checking_pair() { # SECONDS
    pair
    job 2
    ranks "A B" railhead check --seconds "$1" --json
    await_traffic B e0
}

case_reset() {
    checking_pair 4
    local host
    until gone "${PID[rank0]}"; do
        for host in A B; do
            reset_connections $host >/dev/null
            sleep 0.05
        done
    done
    succeeds rank0 rank1
    holds "$(figure rank0 reconnects) > 0"
}

case_wire_down_for_a_while() {
    checking_pair 4
    on A ip link set e0 down
    sleep 3
    on A ip link set e0 up
    succeeds rank0 rank1
    holds "$(figure rank0 longest_stall_ms) > 2500"
}

# Host B hears nothing more on one wire, so each side learns of it in another way.
case_one_of_two_wires_drops_silently() {
    pair
    wire A B e1 10.1.0.1/24 10.1.0.2/24
    shape A e0 200mbit
    shape A e1 200mbit
    job 2
    ranks "A B" railhead check --seconds 4 --json
    await_traffic B e1
    filter B 'iifname e0 drop'
    succeeds rank0 rank1
    holds "$(figure rank0 reconnects) > 0"
}

# The job ends before its control connection is found dead, and only rank 1 can replace that: by an address
# that it learned after it had joined.
case_the_last_fence_ends_although_its_wire_has_just_gone_silent() {
    pair
    wire A B e1 10.1.0.1/24 10.1.0.2/24
    shape A e0 200mbit
    shape A e1 200mbit
    job 2
    RAILHEAD_TIMEOUTS_PEER=16s ranks "A B" railhead check --seconds 3 --json
    await_traffic B e1
    filter B 'iifname e1 tcp flags == syn drop'
    filter B 'iifname e0 drop'
    succeeds rank0 rank1
}

came_up() { (($(grep -c '^up, peer' "$1.log") >= $2)); } # NAME TIMES

case_both_ends_hear_of_a_rail_that_fails_and_returns() {
    pair
    job 2
    ranks "A B" field_events
    await came_up rank0 1
    await came_up rank1 1
    reset_connections A >/dev/null
    await came_up rank0 2
    await came_up rank1 2
    cue stop
    succeeds rank0 rank1
    says rank0 '^down, peer 1: .*train\.1 on hostB'
    says rank1 '^down, peer 0: .*train\.0 on hostA'
}

# ---- Cut off ----

watched() { # "HOST..." WATCHER VICTIM MODE
    ranks "$1" field_outlive "${@:2}"
    await said "rank$2" watching
    await said "rank$3" ready
    [[ $4 != busy ]] || await_traffic "$(cut -d ' ' -f $(($3 + 1)) <<<"$1")" e0
}

# Those ranks go on among themselves, and then leave.
carry_on() { # NAME...
    local name
    cue greet
    for name; do
        await said "$name" 'greeted the rest'
    done
    cue "done"
    succeeds "$@"
}

power_cut() { # MODE
    pair
    job 2
    RAILHEAD_TIMEOUTS_PEER=8s watched "A B" 0 1 "$1"
    filter A "iif e0 drop"
    filter B "iif e0 drop"
    await said rank0 'train\.1 on hostB'
    never_says rank0 failed:
    await test -e failed.cue
    says rank0 'receive failed: peer (unreachable|lost): .*train\.1 on hostB' '10\.0\.0\.2'
    carry_on rank0 rank1
}

case_power_cut_while_idle() {
    power_cut idle
}

case_power_cut_with_full_buffers() {
    power_cut busy
    says rank0 'send failed' 'put failed' 'get failed'
}

cut_pair() { # RANK RANK
    local all=(A B C D)
    switched "${all[@]}"
    job 4
    RAILHEAD_TIMEOUTS_PEER=3s watched "${all[*]}" "$1" "$2" busy
    filter "${all[$1]}" "ether saddr $(on "${all[$2]}" cat /sys/class/net/e0/address) drop"
    filter "${all[$2]}" "ether saddr $(on "${all[$1]}" cat /sys/class/net/e0/address) drop"
    await test -e failed.cue
    says "rank$1" "receive failed: peer unreachable: .*train\.$2"
    cue victim-lives
    carry_on rank{0..3}
    never_says "rank$1" 'peer lost'
}

case_one_cut_pair() {
    cut_pair 1 2
}

case_one_cut_pair_that_includes_the_root() {
    cut_pair 3 0
}

# ---- Dead ----

three_hosts() { # WATCHER VICTIM MODE
    switched A B C
    job 3
    RAILHEAD_TIMEOUTS_PEER=10m watched "A B C" "$@"
}

case_killed_peer() {
    three_hosts 1 2 busy
    kill -KILL "${PID[rank2]}"
    await test -e failed.cue
    says rank1 'receive failed: peer lost: .*train\.2 on hostC' {send,put,get}' failed: peer lost'
    carry_on rank0 rank1
}

case_killed_peer_that_never_spoke() {
    three_hosts 1 2 strangers
    kill -KILL "${PID[rank2]}"
    await said rank1 'receive failed: peer lost: .*train\.2'
    carry_on rank0 rank1
}

case_killed_root() {
    three_hosts 1 0 busy
    kill -KILL "${PID[rank0]}"
    await said rank1 'receive failed: peer lost: .*train\.0 on hostA'
    carry_on rank1 rank2
}

case_peer_exits_without_a_goodbye() {
    three_hosts 0 1 idle
    cue exit
    await said rank0 'receive failed: peer lost: .*train\.1 on hostB'
    carry_on rank0 rank2
}

case_peer_leaves() {
    three_hosts 0 1 idle
    cue finalize
    await said rank0 'receive failed: peer left: .*train\.1'
    carry_on rank0 rank2
}

# ---- Stopped ----

stop_target() { # MODE
    pair
    job 2
    RAILHEAD_TIMEOUTS_PEER=2s ranks "A B" field_stopped_target "$1"
    await said rank0 ready
    kill -STOP "${PID[rank1]}"
    await stopped "${PID[rank1]}"
    cue stopped
    await said rank0 'still pending'
    says rank0 'warned: .*train\.1' 'still pending: .*train\.1'
}

case_stopped_target_resumes() {
    stop_target resume
    kill -CONT "${PID[rank1]}"
    succeeds rank0 rank1
}

case_stopped_target_is_aborted() {
    stop_target abort
    succeeds rank0
}

run_case "$@"
