#!/usr/bin/env bash
# A real Slurm, with its controller on H and the nodes hostA and hostB.
# shellcheck disable=SC2016 # the allocation's shell expands its own variables
CHECKS=$(realpath "$(dirname "$0")/../provider/ranks/mpi_checks.c")
source "$(dirname "$0")/../field/harness/ssh.sh"
source "$(dirname "$0")/../field/harness/launched.sh"
source "$(dirname "$0")/../field/harness/hydra.sh"

nodes_are_idle() { [[ $(on H sinfo -h -o '%t %D' 2>/dev/null) == "idle 2" ]]; }

with_slurm() { # MPI_DEFAULT
    need munged slurmctld slurmd srun
    cluster A B
    mkdir -m 755 /run/munge
    mkdir state tmp
    cat >slurm.conf <<END
ClusterName=field
SlurmctldHost=hostH
SlurmUser=root
StateSaveLocation=$PWD/state
SlurmdSpoolDir=/run/spool-%n
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd-%n.pid
TmpFS=$PWD/tmp
MessageTimeout=60
MpiDefault=$1
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
SlurmdParameters=config_overrides
NodeName=hostA,hostB CPUs=8
PartitionName=all Nodes=ALL Default=YES State=UP
END
    echo CgroupPlugin=cgroup/v1 >cgroup.conf # unused, but the hosts have no /sys/fs/cgroup by which to choose
    export SLURM_CONF=$PWD/slurm.conf
    (umask 077 && head -c 128 /dev/urandom >/run/munge/key)
    start munged H munged --foreground --key-file=/run/munge/key --seed-file=/run/munge/seed
    await test -s /run/munge/munged.pid
    start slurmctld H slurmctld -D -c
    await listening H 6817
    local host
    for host in A B; do
        on $host mount -t tmpfs tmp "$PWD/tmp"
        start slurmd$host $host slurmd -D -N host$host
    done
    await nodes_are_idle
}

launch() { start job H srun --nodes 2 --ntasks-per-node 2 "$@"; }
both_steps_run() { said one local && said two local; }

case_srun() {
    with_slurm none
    launch hello
    fails job
    says job 'railhead keygen --install'
    never_says job 'hello from'

    railhead keygen --install
    runs_a_check
    tells_ranks_their_places 2
    says job '; slurm-[0-9]+-0\.0@'
    aborts

    start job H srun --nodelist hostA --ntasks 2 starting_whereabouts : --nodelist hostB --ntasks 2 starting_whereabouts
    succeeds job
    two_and_two job

    start job H srun --nodelist hostB --ntasks 3 starting_whereabouts
    succeeds job
    stayed_on_loopback job 3

    # Task 0 is on the second node, and no variable tells the others.
    printf '%s\n' hostB hostA hostB hostA >order
    SLURM_HOSTFILE=order start job H srun --ntasks 4 --distribution arbitrary --kill-on-bad-exit hello
    reap job
    says job 'task 0 is on hostB, but the others look for it on .* hostA; use srun --mpi=pmi2'
}

# With a range of ports, the steps look for their roots in the very same place.
case_srun_steps_share_their_nodes() {
    with_slurm none
    railhead keygen --install
    cue hold
    local ports
    for ports in any 7000-7003; do
        rm -f stop.cue
        truncate --size 0 one.log two.log
        RAILHEAD_JOB=train RAILHEAD_NETWORK_PORTS=$ports start job H salloc --nodes 2 --ntasks-per-node 2 sh -c '
            srun --overlap starting_whereabouts >one.log 2>&1 &
            srun --overlap starting_whereabouts >two.log 2>&1 && wait $!'
        await both_steps_run
        cue stop
        succeeds job
        two_and_two one
        two_and_two two
        equal "$(grep -Eoh 'train-[0-9]+-[01]\.' one.log two.log | uniq | wc -l)" 2
    done
}

case_srun_pmi2() {
    with_slurm pmi2
    runs_a_check
    tells_ranks_their_places 2
    aborts
    lives_beside_mpi mpich mgRM
    railhead keygen --install
    lives_beside_mpi mpich mrMR rmRM
}

case_srun_pmix() {
    with_slurm pmix
    runs_a_check
    tells_ranks_their_places 2
    aborts
    OMPI_MCA_pml=ob1 OMPI_MCA_btl=tcp,self OMPI_MCA_mpi_yield_when_idle=1 lives_beside_mpi ompi mrMR rmRM
}

case_srun_puts_mpi_on_railhead() {
    need mpicc.openmpi
    mpicc.openmpi -o checks "$CHECKS"
    with_slurm pmix
    FI_RAILHEAD_REPORT=1 OMPI_MCA_mpi_yield_when_idle=1 gives 0 job on H srun --nodes 2 --ntasks-per-node 2 \
        "$(command -v railhead)" mpi ./checks
    says job '^4 ranks passed, 2 on the first host$' '"bytes_sent_by_e0": [1-9]'
    never_says job 'did not use'
}

# Each of these starts its daemons by srun, so the ranks also inherit a step of one task on each node.
case_launchers_inside_an_allocation() {
    need mpirun.openmpi
    need_hydra mpiexec.hydra
    with_slurm pmix
    local allocate=(salloc --nodes 2 --ntasks-per-node 2)
    start job H "${allocate[@]}" mpirun.openmpi --allow-run-as-root --bind-to none --mca orte_tmpdir_base "$PWD/tmp" \
        starting_whereabouts
    succeeds job
    two_and_two job

    start job H "${allocate[@]}" mpiexec.hydra starting_whereabouts
    succeeds job
    two_and_two job

    start job H srun --nodelist hostA --ntasks 1 railhead run -n 3 starting_whereabouts
    succeeds job
    stayed_on_loopback job 3
}

# The outer step has one task, as an interactive one does, and passes its variables on.
case_srun_inside_a_launch_of_one() {
    need mpirun.openmpi
    need_hydra mpiexec.hydra
    with_slurm none
    railhead keygen --install
    local inner outer
    for outer in 'srun --overlap -N1 -n1 --mpi='{pmi2,pmix} 'mpiexec.hydra -launcher fork -hosts localhost -n 1' \
        "mpirun.openmpi --allow-run-as-root --mca orte_tmpdir_base $PWD/tmp --mca ras ^slurm --mca plm isolated -n 1" \
        'railhead run -n 1'; do
        for inner in none pmi2 pmix; do
            echo "$inner inside $outer"
            # shellcheck disable=SC2086 # it is a command line
            start job H salloc -N2 -n4 --ntasks-per-node 2 $outer srun --overlap -N2 -n4 -m block --mpi=$inner starting_whereabouts
            succeeds job
            two_and_two job
        done
    done

    start job H srun -N1 -n1 --mpi=pmi2 sbatch -N2 -n4 --ntasks-per-node 2 --output batch.log \
        --wrap 'srun -N2 -n4 -m block --mpi=pmix starting_whereabouts; : >batch.done'
    succeeds job
    await test -e batch.done
    two_and_two batch
}

case_launches_of_one_inside_a_step_stay_apart() {
    need_hydra mpiexec.hydra
    with_slurm pmi2
    launch mpiexec.hydra -launcher fork -hosts localhost -n 1 starting_whereabouts
    succeeds job
    equal "$(places job | grep -c '^0/1 ')" 4
}

case_sbatch_script_of_the_manual() {
    with_slurm none
    railhead keygen --install
    ln -s "$(program hello)" train
    example slurm sh 1 >train.sbatch
    start job H sbatch train.sbatch
    succeeds job
    await greeted_by_all train-1.out

    # Without srun the script's one process is no job of eight.
    start job H sbatch --nodes 2 --ntasks 8 --output lone.log --wrap hello
    await grep -qs 'SLURM_NTASKS=8 says that this process is one of several.*srun' lone.log
}

greeted_by_all() { [[ $(grep -cs 'hello from' "$1") == 8 ]]; }

run_case "$@"
