# shellcheck shell=bash source-path=SCRIPTDIR
# Collectives through broken wires, deaths, partitions and expulsions.
source "$(dirname "$0")/harness/field.sh"

# They all say so, and with the same history.
finish_together() { # SIZE NAME...
    local name logs=()
    cue stop
    succeeds "${@:2}"
    for name in "${@:2}"; do
        logs+=("$name.log")
    done
    equal "$(grep -ho 'finished with .*' "${logs[@]}" | sort | uniq -c | awk '{ print $1, $4 }')" "$(($# - 1)) $1"
}

resets_some() { [[ -n $(reset_connections "$1") ]]; } # HOST

case_collectives_ride_out_resets_and_a_cut_wire() {
    pair
    wire A B e1 10.0.1.1/24 10.0.1.2/24
    job 4
    ranks "A B A B" field_survivor 100000
    await said rank3 running
    local device round
    for ((round = 0; round < 10; round++)); do
        await resets_some B
        await_traffic B e0
    done
    for device in e0 e1; do
        await_traffic B "$device"
    done
    filter A 'iifname e0 drop'
    filter B 'iifname e0 drop'
    for ((round = 0; round < 10; round++)); do
        await_traffic B e1
    done
    finish_together 4 rank0 rank1 rank2 rank3
    never_says rank0 'team of' ' 0 rails failed'
}

# KILL_JOBS=100 makes it 1,000 kills.
kills() { # FIRST_SEED
    local seed
    for ((seed = $1; seed < $1 + ${KILL_JOBS:-3}; seed++)); do
        gives 137 job railhead run -n 12 --keep-going field_survivor $((seed % 2 ? 2 : 40000)) "$seed" 10
        equal "$(grep -o 'finished with .*' job.log | uniq -c | awk '{ print $1, $4 }')" "2 2"
    done
}

case_collectives_outlive_random_kills() { kills 0; }
case_collectives_outlive_random_kills_on_tcp() { RAILHEAD_LINKS=tcp kills 1000; }

case_collectives_outlive_rank_0_on_another_host() {
    pair
    job 3
    ranks "A B B" field_survivor 1000
    await said rank1 running
    await said rank2 running
    kill -KILL "${PID[rank0]}"
    await said rank2 'team of 2'
    finish_together 2 rank1 rank2
}

case_only_the_larger_side_of_a_partition_goes_on() {
    pair
    job 5
    RAILHEAD_TIMEOUTS_PEER=2s ranks "A A B B B" field_survivor 1000
    await said rank0 running
    await said rank4 running
    filter A 'iifname e0 drop'
    filter B 'iifname e0 drop'
    succeeds rank0 rank1
    says rank0 'out: '
    says rank1 'out: '
    await said rank2 'team of 3'
    finish_together 3 rank2 rank3 rank4
}

names_the_straggler() {
    on A railhead status >status.log 2>&1 || true
    said status 'team job: collective 2, uniform allreduce of 1 int32 by sum, waits for .*train\.2'
}

case_a_stopped_rank_is_named_and_expelled() {
    pair
    job 4
    ranks "A A B B" field_straggler
    await said rank2 away
    await names_the_straggler
    kill -STOP "${PID[rank2]}"
    await stopped "${PID[rank2]}"
    cue expel
    local name
    for name in rank0 rank1 rank3; do
        await said $name '3 go on, and the fence lost 1: rank 2'
    done
    cue wake
    kill -CONT "${PID[rank2]}"
    succeeds rank2
    cue end
    succeeds rank0 rank1 rank3
}

case_a_stopped_rank_that_only_one_gives_up_holds_nobody() {
    pair
    shape A e0 100mbit
    job 3
    ranks "A A B" field_left_out
    await stopped "${PID[rank2]}"
    cue abort
    succeeds rank0 rank1
    says rank1 '2 go on'
}

restart_rank_1() { # VALUE
    kill -KILL "${PID[rank1]}"
    reap rank1
    rank 1 B field_rerun "$1"
}

case_a_restarted_rank_shares_no_collective_with_its_last_run() {
    pair
    export RAILHEAD_JOB=train RAILHEAD_MEMBERSHIP=open RAILHEAD_PEERS=10.0.0.1:7000,10.0.0.2:7000
    export RAILHEAD_KEY="a key for the field cases"
    ranks "A B" field_rerun 1
    await said rank1 started
    restart_rank_1 20
    await said rank1 started
    cue add
    await said rank0 'the sum|team job'
    says rank0 'the sum is 21'
    restart_rank_1 300
    await said rank1 'team job'
    never_says rank1 'the sum' 'timed out'
    cue end
    succeeds rank0 rank1
}

case_processes_of_different_jobs_make_a_team() {
    pair
    export RAILHEAD_KEY="a key for the field cases"
    RAILHEAD_JOB=one start one A field_outside_team one one two three
    RAILHEAD_JOB=two start two B field_outside_team two one two three
    start three B field_outside_team three one two three
    succeeds one two three
    equal "$(cat one.log two.log three.log | grep -c 'the sum is 7')" 3
}

case_training_loses_rank_0_and_takes_a_replacement() {
    pair
    job 3
    ranks "A A B" train
    await said rank0 'step 500 on 3 ranks'
    kill -KILL "${PID[rank0]}"
    await said rank1 'replace it with'
    kill -STOP "${PID[rank2]}" # so that the training cannot end before the replacement has asked
    start replacement A train "$(sed -n "s/.*replace it with: train '\(.*\)'/\1/p" rank1.log)"
    await has_called replacement
    kill -CONT "${PID[rank2]}"
    succeeds rank1 rank2 replacement
    says replacement 'step 3000 on 3 ranks: 99\.'
    equal "$(grep -h 'step 3000' rank1.log rank2.log replacement.log | uniq | wc -l)" 1
}

has_called() { [[ $(on A ss -Htxp state established) == *"pid=${PID[$1]},"* ]]; } # NAME

run_case "$@"
