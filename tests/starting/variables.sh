#!/usr/bin/env bash
# The ways of starting that consist of variables and files alone, across two hosts.
source "$(dirname "$0")/../field/harness/field.sh"
source "$(dirname "$0")/../field/harness/launched.sh"

HOSTS=(A A B B)

keyed_pair() {
    pair
    railhead keygen --install >/dev/null
}

all_succeed_in_their_places() { # [PREFIX]
    local names=("${1:-rank}"{0..3})
    succeeds "${names[@]}"
    cat "${names[@]/%/.log}" >all.log
    two_and_two all
}

# ---- torchrun ----

torch_ranks() { # PREFIX MASTER_PORT COMMAND...
    local number
    for number in 3 2 1 0; do
        start "$1$number" "${HOSTS[number]}" env RANK=$number WORLD_SIZE=4 LOCAL_RANK=$((number % 2)) LOCAL_WORLD_SIZE=2 \
            MASTER_ADDR=10.0.0.1 MASTER_PORT="$2" TORCHELASTIC_RUN_ID=none "${@:3}"
    done
}

# It runs as a task of srun. Another job holds MASTER_PORT, and then also the first port that rank 0 would take.
case_torchrun_variables() {
    keyed_pair
    export SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NODELIST=hostA,hostB SLURM_PROCID=0 SLURM_NTASKS=2
    RAILHEAD_NETWORK_PORTS=29500 start store A railhead serve
    await listening A 29500
    torch_ranks rank 29500 starting_whereabouts
    all_succeed_in_their_places
    says rank0 '; torch-29500\.0@'

    local port
    port=$(grep -Eo '[0-9]+$' rank0.log)
    RAILHEAD_KEY="somebody else's key" RAILHEAD_NETWORK_PORTS=$port start squatter A railhead serve
    await listening A "$port"
    torch_ranks rank 29500 starting_whereabouts
    torch_ranks other 29501 starting_whereabouts
    all_succeed_in_their_places
    all_succeed_in_their_places other
}

ranks_told_of_masters() { # MASTER_ON_A MASTER_ON_B: each is ADDRESS:PORT
    local number master masters=("$1" "$1" "$2" "$2")
    for number in 3 2 1 0; do
        master=${masters[number]}
        RANK=$number WORLD_SIZE=4 MASTER_ADDR=${master%:*} MASTER_PORT=${master#*:} \
            start "rank$number" "${HOSTS[number]}" starting_whereabouts
    done
}

case_master_is_localhost_on_its_own_host() {
    keyed_pair
    ranks_told_of_masters localhost:29500 10.0.0.1:29500
    all_succeed_in_their_places
    export LOCAL_WORLD_SIZE=2
    ranks_told_of_masters localhost:29500 10.0.0.1:29500
    all_succeed_in_their_places
}

case_master_on_localhost_needs_no_key_on_one_host() {
    pair
    export WORLD_SIZE=2 MASTER_ADDR=localhost MASTER_PORT=29500
    RANK=1 start rank1 A starting_whereabouts
    RANK=0 start rank0 A starting_whereabouts
    succeeds rank0 rank1
    cat rank?.log >all.log
    stayed_on_loopback all 2
}

# The second user's rank 1 calls the first user's rank 0, which holds the first port, before its own has started.
case_keyless_jobs_of_two_users_do_not_mix() {
    need setpriv
    local first=(setpriv --reuid 61001 --regid 61001 --clear-groups) second=(setpriv --reuid 61002 --regid 61002 --clear-groups)
    "${first[@]}" true 2>/dev/null || skip "cannot become another user"
    hosts A
    cp "$(program starting_whereabouts)" whereabouts
    chmod a+rx . whereabouts
    export WORLD_SIZE=2 MASTER_ADDR=localhost MASTER_PORT=29500
    RANK=0 start first0 A "${first[@]}" ./whereabouts
    RANK=1 RAILHEAD_LOG_LEVEL=debug start second1 A "${second[@]}" ./whereabouts
    await said second1 "another user's"
    RANK=0 start second0 A "${second[@]}" ./whereabouts
    succeeds second0 second1
    RANK=1 start first1 A "${first[@]}" ./whereabouts
    succeeds first0 first1
}

# Rank 0 has moved from B to A, and B's torchrun still gives out the master of the first round.
case_shared_directory_overrules_a_stale_master() {
    keyed_pair
    export RAILHEAD_SHARED_DIRECTORY=$PWD/meet
    ranks_told_of_masters 10.0.0.1:41000 10.0.0.2:42000
    all_succeed_in_their_places
}

# ---- Kubernetes ----

# Names the hosts as the kubelet does the pods of the manual's Job, and sets its variables.
as_pods() {
    local number=0 host size
    for host in A B; do
        on $host hostname train-$number
        resolve $host "train-$number.train.default.svc.cluster.local train-$number" 10.0.0.$((number + 1))
        number=$((number + 1))
    done
    size=$(example kubernetes yaml 1 | sed -En 's/.*name: RAILHEAD_SIZE, value: "([0-9]+)".*/\1/p')
    equal "$size" "$(sed -En 's/^ *completions: ([0-9]+).*/\1/p' "$PAGES/kubernetes.md")"
    export RAILHEAD_SIZE=2 RAILHEAD_KEY="a key from a Secret"
}

case_kubernetes_root_resolves_late() {
    pair
    as_pods
    JOB_COMPLETION_INDEX=0 start pod0 A hello
    JOB_COMPLETION_INDEX=1 RAILHEAD_LOG_LEVEL=debug start pod1 B hello
    await said pod1 'train-0\.train\.default\.svc\.cluster\.local'
    resolve B train-0.train.default.svc.cluster.local 10.0.0.1
    succeeds pod0 pod1
    says pod1 '^train\.1: hello from train\.0$'
}

case_kubernetes_without_a_subdomain() {
    keyed_pair
    JOB_COMPLETION_INDEX=1 start pod1 B hello
    fails pod1
    says pod1 'set RAILHEAD_SIZE to the Job'
    export RAILHEAD_SIZE=2
    JOB_COMPLETION_INDEX=1 start pod1 B hello
    fails pod1
    says pod1 'subdomain, or set RAILHEAD_ROOT'

    export RAILHEAD_ROOT=10.0.0.1:7000
    JOB_COMPLETION_INDEX=1 start pod1 B hello
    JOB_COMPLETION_INDEX=0 start pod0 A hello
    succeeds pod0 pod1
}

# Two Jobs of two pods, named as a JobSet names them.
case_jobset() {
    local pods=(A B C D) number name
    switched "${pods[@]}"
    export RAILHEAD_SIZE=4 RAILHEAD_KEY="a key from a Secret" JOBSET_REPLICAS=2
    for number in 0 1 2 3; do
        name=train-workers-$((number / 2))-$((number % 2))
        on "${pods[number]}" hostname $name
        resolve "${pods[number]}" "$name.train.default.svc.cluster.local $name" 10.0.0.$((number + 1))
        resolve "${pods[number]}" train-workers-0-0.train.default.svc.cluster.local 10.0.0.1
        JOBSET_JOB_INDEX=$((number / 2)) JOB_COMPLETION_INDEX=$((number % 2)) \
            start pod$number "${pods[number]}" starting_whereabouts
    done
    succeeds pod{0..3}
    says pod1 '^1/4 .* next on train-workers-1-0; train-workers\.1@'
    says pod3 '^3/4 .* next on train-workers-0-0; train-workers\.3@'
}

# ---- A shared directory ----

share_a_directory() { # SIZE
    keyed_pair
    export RAILHEAD_JOB=train RAILHEAD_SIZE=$1 RAILHEAD_SHARED_DIRECTORY=$PWD/meet
}

case_directory() {
    share_a_directory 4
    local number
    for number in 3 2 1; do
        rank $number "${HOSTS[number]}" starting_whereabouts
        await test -e meet/train.$number
    done
    grep -q '^train\.3@tcp://10\.0\.0\.2:' meet/train.3
    rank 0 A starting_whereabouts
    all_succeed_in_their_places
    finds_nothing ls -A meet

    RAILHEAD_TIMEOUTS_START=200ms rank 1 B hello
    fails rank1
    says rank1 "train\.0 has left no URI in $PWD/meet"
}

# The earlier run is alive, and its rank 0 refuses the new rank 1 as a twin. Then it ends, in the middle of the new run.
case_directory_with_left_overs() {
    share_a_directory 2
    mkdir old
    cue hold
    cue old/hold
    RAILHEAD_RANK=0 start old0 A env -C old starting_whereabouts
    RAILHEAD_RANK=1 start old1 B env -C old starting_whereabouts
    await said old0 local
    rank 1 B starting_whereabouts
    await said old0 'train\.1.*refused'
    rank 0 A starting_whereabouts
    await said rank0 local
    cue old/stop
    succeeds old0 old1
    equal "$(<meet/train.0)" "$(grep -o 'train\.0@.*' rank0.log)"

    # This run is killed, so its files stay.
    kill -KILL "${PID[rank0]}" "${PID[rank1]}"
    exits 137 rank0 rank1
    ranks "A B" hello
    succeeds rank0 rank1
}

# ---- A launcher's rank, with the settings' meeting place ----

case_launchers_give_ranks_to_a_list_of_peers() {
    keyed_pair
    export RAILHEAD_PEERS=10.0.0.1:7000,10.0.0.1:7001,10.0.0.2:7000,10.0.0.2:7001
    torch_ranks rank 29500 starting_whereabouts
    all_succeed_in_their_places
    says rank3 'tcp://10\.0\.0\.2:7001$'
}

case_silent_singleton() {
    keyed_pair
    SLURM_NTASKS=4 SLURM_PROCID=2 start task A hello
    fails task
    says task 'SLURM_NTASKS=4' 'RAILHEAD_ROOT'
    never_says task 'hello from'
}

# ---- A site's own launcher ----

# systemd passes its sockets from descriptor 3 on, and starts rank 0 only when another rank calls.
case_inherited_socket() {
    need systemd-socket-activate
    pair
    job 2
    rank 1 B hello
    start rank0 A systemd-socket-activate --listen 7000 -ERAILHEAD_{JOB,SIZE,ROOT,KEY} -E RAILHEAD_RANK=0 \
        -E RAILHEAD_LISTEN_FD=3 "$(program hello)"
    succeeds rank0 rank1
    says rank0 '^train\.0: hello from train\.1$'
}

case_own_allgather() {
    pair
    start threads A starting_threads
    succeeds threads
}

# ---- Aborting ----

# No launcher helps, and the word must go up and down a tree of three levels.
case_abort_ends_ranks_that_are_away() {
    pair
    job 7
    export RAILHEAD_TREE_RADIX=2
    ranks "A A A B B B B" starting_aborter 5
    exits 42 rank{0..6}
    says rank5 'aborting the job with status 42: the mesh is torn' '^last words of 5$'
    says rank3 'train\.5 on hostB aborted the job with status 42: the mesh is torn' '^last words of 3$'
}

case_abort_passes_a_stopped_rank() {
    pair
    job 3
    cue hold
    ranks "A B B" starting_aborter 0
    await test -e running.cue
    kill -STOP "${PID[rank1]}"
    await stopped "${PID[rank1]}"
    cue stop
    exits 42 rank0 rank2
    kill -CONT "${PID[rank1]}"
    exits 42 rank1
}

case_abort_can_be_survived() {
    pair
    job 3
    ranks "A B B" starting_aborter 1 survive
    exits 42 rank1
    succeeds rank0 rank2
    says rank2 '^survived: .*train\.1 on hostB aborted the job with status 42: the mesh is torn'
}

case_abort_without_a_context_says_why() {
    gives 42 alone starting_aborter
    says alone '^railhead: error: .*there is no mesh$'
}

case_abort_under_railhead_run() {
    gives 42 job railhead run -n 4 --keep-going starting_aborter 3
    equal "$(grep -c 'the mesh is torn' job.log)" 1
}

run_case "$@"
