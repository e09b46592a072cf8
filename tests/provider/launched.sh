#!/usr/bin/env bash
# Each MPI runs on Railhead with no option: under `railhead run`, and under its own launcher with `railhead mpi`.
HERE=$(realpath "$(dirname "$0")")
source "$(dirname "$0")/mpi.sh"
source "$(dirname "$0")/../field/harness/hydra.sh"

compile() { # MPI
    choose_mpi "$1"
    "${MPICC[@]}" -O2 -o checks "$HERE/ranks/mpi_checks.c"
}

launch() { start job A railhead run --hosts hostA:2,hostB:2 "$@"; } # ARGUMENT...

passes() {
    succeeds job
    says job '^4 ranks passed, 2 on the first host$'
    never_says job 'railhead run:'
    holds "$(counted job bytes_sent_by_e0) + $(counted job bytes_sent_by_e1) > 1000000"
}

goes_on() { await has_crossed $(($(received B e0) + $(received B e1) + 8000000)); }

# Every connection between the hosts is reset, the remote shell's too. Then the wire that it used is cut.
survives_faults() { # MPI
    compile "$1"
    shell_cluster
    launch ./checks repeat
    local host
    for _ in 1 2 3; do
        goes_on
        reset_connections B '( dst 10.0.0.1 or dst 10.1.0.1 )' >>resets.log
    done
    says resets ':7022 '
    goes_on
    for host in A B; do
        filter $host "iifname e0 drop"
    done
    goes_on
    : >stop
    passes
    holds "$(counted job rails_failed) >= 4"
}

case_openmpi4_survives_resets_and_a_cut_wire() { survives_faults openmpi4; }
case_openmpi5_survives_resets_and_a_cut_wire() { survives_faults openmpi5; }
case_mpich5_survives_resets_and_a_cut_wire() { survives_faults mpich5; }

ends_as_mpi_says() { # MPI
    compile "$1"
    shell_cluster
    launch ./checks abort
    exits 42 job
    says job 'rank 3 on hostB called MPI_Abort with status 42'
    launch ./checks 7
    exits 7 job
    start job A railhead run -n 2 ./checks 0
    exits 1 job
    says job 'rank 1 of an MPI job exited without calling MPI_Finalize'
    # shellcheck disable=SC2016 # the ranks expand their own variables
    start job A railhead run -n 2 sh -c '[ $RAILHEAD_RANK = 1 ] || exec ./checks'
    exits 1 job
    says job 'rank 1 of an MPI job exited without'
    finds_nothing find . -name 'railhead-??????'
}

case_openmpi4_ends_as_mpi_says() { ends_as_mpi_says openmpi4; }
case_openmpi5_ends_as_mpi_says() { ends_as_mpi_says openmpi5; }
case_mpich5_ends_as_mpi_says() { ends_as_mpi_says mpich5; }

shows_four() {
    on A railhead status --json >status.json || true
    jq -e '[.ranks[]?.pid // 0 | select(. > 0)] | length == 4' status.json >/dev/null
}

case_status_shows_an_mpi_job() {
    need jq
    compile openmpi5
    shell_cluster
    launch ./checks idle
    await shows_four
    equal "$(jq -r '[.ranks[].host] | join(" ")' status.json)" "hostA hostA hostB hostB"
    kill -STOP "$(jq '.ranks[3].pid' status.json)"
    gives 1 status on A railhead status
    says status 'rank 3' unresponsive
    kill "${PID[job]}"
    reap job
}

# The reader pauses for longer than the launcher and its agent may be silent, with the end of the output unread.
case_output_waits_for_a_slow_reader_beyond_the_remote_shell() {
    shell_cluster
    RAILHEAD_LAUNCH_SILENCE=3s on A railhead run --hosts hostB sh -c 'sleep 1; seq 70000' | { sleep 6 && cat; } >got
    seq 70000 | cmp - got
}

case_intel_mpi_runs_its_benchmarks() {
    need "$CONDA/intel-mpi/bin/IMB-MPI1"
    shell_cluster
    start job A railhead run --hosts hostA,hostB "$CONDA/intel-mpi/bin/IMB-MPI1" -iter 3 -msglog 18:19
    succeeds job
    says job 'Benchmarking Alltoallv' 'All processes entering MPI_Finalize'
    carried job 2 100
}

case_mpi4py_runs_with_threads() {
    need_mpi4py
    shell_cluster
    launch /usr/bin/python3 "$HERE/semantics.py"
    succeeds job
    says job '^4 ranks passed 10 checks$'
}

case_the_users_choice_of_transport_holds() {
    compile openmpi5
    pair
    FI_RAILHEAD_REPORT=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,sm gives 0 job on A railhead run -n 2 ./checks
    says job '^2 ranks passed'
    never_says job bytes_sent 'did not use'
}

case_ranks_that_share_a_core_yield_it() {
    local info=("$CONDA/openmpi/bin/ompi_info" --param mpi all --level 9 --parsable) core
    need "${info[0]}"
    pair
    core=$(awk '/^Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)
    gives 0 job on A taskset -c "$core" railhead run -n 2 "${info[@]}"
    says job 'mpi_yield_when_idle:value:true'
    gives 0 job on A taskset -c "$core" railhead run -n 1 "${info[@]}"
    says job 'mpi_yield_when_idle:value:false'
}

case_an_mpi_without_libfabric_is_told_so() {
    need mpicc.mpich
    need_hydra mpiexec.hydra
    pair
    MPICC=(mpicc.mpich)
    compile_barrier
    gives 0 job on A railhead run -n 2 ./barrier
    equal "$(grep -c 'MPI did not use Railhead' job.log)" 1
    resolve A hostA 10.0.0.1
    gives 0 job on A mpiexec.hydra -n 2 railhead mpi ./barrier
    equal "$(grep -c 'barrier did not use Railhead' job.log)" 1
}

case_without_libpmix_open_mpi_is_refused() {
    compile openmpi5
    pair
    mkdir broken
    : >broken/libpmix.so.2
    LD_LIBRARY_PATH=$PWD/broken gives 1 job on A railhead run -n 2 env -u LD_LIBRARY_PATH ./checks
    says job 'the program needs PMIx'
    never_says job passed
}

runs_under_its_own_launcher() { # MPI OPTION...
    compile "$1"
    if [[ $1 == mpich5 ]]; then
        need_hydra "$MPIRUN"
        MPIRUN=mpiexec.hydra
    fi
    pair
    resolve A hostA 10.0.0.1
    FI_RAILHEAD_REPORT=1 gives 0 job on A env TMPDIR="$PWD" "$MPIRUN" "${@:2}" -n 2 "$(command -v railhead)" mpi ./checks
    says job '^2 ranks passed'
    never_says job 'did not use'
    holds "$(counted job messages_received) > 50"
    gives 42 job on A env TMPDIR="$PWD" "$MPIRUN" "${@:2}" -n 2 "$(command -v railhead)" mpi ./checks abort
}

case_openmpi4_runs_under_its_own_launcher() { runs_under_its_own_launcher openmpi4 --allow-run-as-root --oversubscribe; }
case_openmpi5_runs_under_its_own_launcher() { runs_under_its_own_launcher openmpi5 --allow-run-as-root --oversubscribe; }
case_mpich5_runs_under_its_own_launcher() { runs_under_its_own_launcher mpich5 -genv MPIR_CVAR_NOLOCAL 1; }

run_case "$@"
