# shellcheck shell=bash source-path=SCRIPTDIR
# The PyTorch back end, as the wheel installs it. $VENV is an environment with PyTorch and that wheel.
here=$(dirname "$(readlink -f "$0")")
source "$here/../field/harness/field.sh"

[[ -x ${VENV:?}/bin/python ]] || skip "PyTorch is not installed"
python=$VENV/bin/python
export PYTHONDONTWRITEBYTECODE=1 OMP_NUM_THREADS=1

# As a launcher of PyTorch's would: with no key and no interface. The store is rank 0's.
torch_ranks() { # "HOST..." COMMAND...
    local host number=0
    for host in $1; do
        RANK=$number WORLD_SIZE=$(wc -w <<<"$1") MASTER_ADDR=10.0.0.1 MASTER_PORT=29500 start rank$number "$host" "${@:2}"
        number=$((number + 1))
    done
}

case_every_operation_gives_what_gloo_gives() {
    GLOO_SOCKET_IFNAME=lo gives 0 job "$VENV/bin/railhead" run -n 3 "$python" "$here/ranks/against_gloo.py"
    equal "$(grep -c 'all agree' job.log)" 3
}

case_pytorchs_programs_run_under_torchrun_as_on_gloo() {
    local backend
    for backend in gloo railhead; do
        GLOO_SOCKET_IFNAME=lo gives 0 $backend "$python" -m torch.distributed.run --nproc-per-node 2 \
            --master-addr 127.0.0.1 "$here/ranks/programs.py" $backend
    done
    equal "$(grep -c '^result' railhead.log)" 7
    equal "$(grep '^result' railhead.log)" "$(grep '^result' gloo.log)"
}

reset_some() { [[ -n $(reset_connections B not dport 29500) ]]; }

# RESETS=1000 makes it a long run.
case_training_gives_gloos_weights_through_resets_and_a_cut_wire() {
    local round steps weights
    pair
    wire A B e1 10.0.1.1/24 10.0.1.2/24
    torch_ranks "A B" "$python" "$here/ranks/train.py" railhead 0
    await said rank1 training
    reset_connections B >/dev/null
    for ((round = 0; round < ${RESETS:-20}; round++)); do
        await has_carried $(($(carried) + 500000))
        await reset_some
    done
    await has_carried $(($(carried) + 4000000))
    filter A 'iifname e0 drop'
    filter B 'iifname e0 drop'
    await_traffic B e1
    cue stop
    succeeds rank0 rank1
    holds "$(figure rank1 failed) >= $round"

    read -r steps _ _ _ _ weights < <(grep 'steps on railhead' rank0.log)
    unfilter A
    unfilter B
    GLOO_SOCKET_IFNAME=e0 torch_ranks "A B" "$python" "$here/ranks/train.py" gloo "$steps"
    succeeds rank0 rank1
    says rank1 "^$steps steps on gloo gave $weights\$"
}

carried() { echo $(($(received B e0) + $(received B e1))); }
has_carried() { (($(carried) >= $1)); } # BYTES

case_errors_name_the_rank_and_the_host() {
    pair
    torch_ranks "A A B" "$python" "$here/ranks/faults.py"
    exits 137 rank2
    succeeds rank0 rank1
    says rank0 '^cuda: .*cpu:railhead,cuda:nccl' '^mismatch: .*allreduce of 2 float32' \
        '^timeout: .*waits for rank 2 \(torch\.2 on hostB\).*after 1 s' '^wait: .*after 0\.1 s.*torch\.2 on hostB' \
        '^polled: .*after 0\.2 s' '^short: .*rank 2 \(torch\.2 on hostB\) sent 4 bytes' '^death: .*has lost rank 2 \(torch\.2 on hostB\)'
    says rank1 '^timeout: .*member 0 has cancelled' '^death: .*has lost rank 2'
}

# The variables are those of a plain srun, which gives no key.
case_under_slurm_one_switch_makes_it_answer_to_gloo() {
    local host number=0
    pair
    export RAILHEAD_AS_GLOO=1 SLURM_JOB_ID=812 SLURM_STEP_ID=3 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NODELIST='node[07-08]'
    for host in A B; do
        resolve $host node07 10.0.0.1
        SLURM_PROCID=$number start rank$number $host "$python" "$here/ranks/train.py" gloo 2
        number=$((number + 1))
    done
    succeeds rank0 rank1
    says rank1 '2 steps on railhead'
}

case_importing_it_leaves_gloo_alone() {
    GLOO_SOCKET_IFNAME=lo gives 0 job "$python" -c 'import railhead.torch, torch, torch.distributed as dist
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
for group in dist.group.WORLD, dist.new_group(backend="railhead"), dist.new_group(backend="cpu:railhead,cuda:gloo"):
    dist.all_reduce(torch.ones(1), group=group)
    print(group._get_backend(torch.device("cpu")).name(), end=" ")'
    says job '^gloo railhead railhead $'
}

has_asked() { [[ $(on B ss -Htxp state established) == *"pid=${PID[replacement]},"* ]]; }

case_training_loses_rank_0_with_the_store_and_takes_a_replacement() {
    local example=("$python" "$here/../../examples/elastic.py" --steps 600) contact
    pair
    export RAILHEAD_KEY="a key for the field cases"
    torch_ranks "A A B B" "${example[@]}"
    await said rank0 '4 ranks'
    await has_received B e0 1000000
    kill -KILL "${PID[rank0]}"
    await said rank1 '3 ranks'
    kill -STOP "${PID[rank2]}" # so that the training cannot end before the replacement has asked
    contact=$(sed -n "s/.*--join '\(.*\)'/\1/p" rank1.log)
    start replacement B "${example[@]}" --join "$contact"
    await has_asked
    kill -CONT "${PID[rank2]}"
    succeeds rank1 rank2 rank3 replacement
    says rank1 '^step [1-9][0-9]*: 3 ranks' '^step [1-9][0-9]*: 4 ranks'
    says replacement '^step 600 on 4 ranks: 9[5-9]'
    equal "$(grep -h '^step 600 on' rank[123].log replacement.log | uniq -c | awk '{ print $1 }')" 4
}

case_training_expels_a_rank_that_hangs() {
    gives 1 job "$VENV/bin/railhead" run -n 3 --keep-going "$python" "$here/ranks/hang.py"
    equal "$(grep -c '^5 steps, 2 ranks, 5 batches$' job.log)" 2
    says job 'railhead.errors.Expelled'
}

run_case "$@"
