#!/usr/bin/env bash
# Open MPI's mpirun and MPICH's mpiexec.hydra, across hosts over real ssh. Nothing is set, and there is no key.
# shellcheck disable=SC2016 # the ranks expand their own variables
source "$(dirname "$0")/../field/harness/ssh.sh"
source "$(dirname "$0")/../field/harness/launched.sh"
source "$(dirname "$0")/../field/harness/hydra.sh"

launch() { start job H "${LAUNCHER[@]}" "$@"; }

with_mpirun() { # [HOSTS]
    need mpirun.openmpi
    cluster A B
    serve_ssh A B
    # Only the first host has the ssh that knows this case's key. Other cases' hosts have the same names and /tmp.
    LAUNCHER=(mpirun.openmpi --allow-run-as-root --bind-to none --mca plm_rsh_no_tree_spawn 1 --mca orte_tmpdir_base "$PWD"
        --mca pml ob1 --mca btl "tcp,self" --mca mtl ^ofi --mca osc pt2pt --mca mpi_yield_when_idle 1
        --host "${1:-hostA:2,hostB:2}")
}

with_hydra() { # [HOSTS]
    need_hydra mpiexec.hydra
    cluster A B
    serve_ssh A B
    LAUNCHER=(mpiexec.hydra -launcher ssh -launcher-exec "$PWD/bin/ssh" -hosts "${1:-hostA:2,hostB:2}" -n 4)
}

# Rank 0's URI is then longer than any one PMI value.
many_addresses() {
    local number
    for number in {1..22}; do
        echo "address add fd00:1111:2222:3333:4444:5555:6666:$((1000 + number))/64 dev e0 nodad"
    done | on A ip -batch -
}

says_why_rank_0_cannot_start() {
    launch sh -c '[ "${PMI_RANK:-$PMIX_RANK}" != 0 ] || export RAILHEAD_LISTEN_FD=99
        "$0" 2>>errors.log
        until [ "$(wc -l <errors.log)" -ge 4 ]; do sleep 0.02; done' "$(program hello)"
    reap job
    equal "$(grep -c 'rank 0 cannot start: .*descriptor 99' errors.log)" 3
}

gives_up_on_an_absentee() {
    launch sh -c '[ "${PMI_RANK:-$PMIX_RANK}" != 3 ] || exec sleep 1000
        RAILHEAD_TIMEOUTS_START=1s "$0" 2>>absent.log; exec sleep 1000' "$(program hello)"
    await grep -Eqs 'did not start within 1 s: some rank has not called rh_init' absent.log
    kill "${PID[job]}" 2>/dev/null || true
    reap job
}

# Starts a job in which that rank aborts at the cue "stop". RANK.pids holds the ids of a rank and its parent.
prepare_to_abort() { # RANK
    rm -f ./*.cue
    cue hold
    launch sh -c 'echo $$ $PPID >"${PMI_RANK:-$PMIX_RANK}.pids"; exec "$0" "$1"' "$(program starting_aborter)" "$1"
    await test -e running.cue
}

# Rank 0 waits for the stopped rank's answer, so the others are ready to exit long before it asks the launcher.
aborts_past_a_stopped_rank() {
    local rank
    prepare_to_abort 0
    read -r rank _ <3.pids
    kill -STOP "$rank"
    await stopped "$rank"
    cue stop
    exits 42 job
    await gone "$rank"
}

in_hexadecimal() { od -An -v -tx1 | tr -d ' \n'; }

# The key may show as bytes, as text, or as PMI's hexadecimal of that text.
keeps_the_key_off_the_wire() { # PATTERN: of something that the launcher carries for Railhead
    start capture B field_capture e0 packets
    await said capture capturing
    launch "$(program starting_agreed_key)" "$PWD"
    succeeds job
    on A bash -c 'echo "the job has ended" >/dev/udp/10.0.0.3/9'
    await grep -qaF 'the job has ended' packets
    grep -qaE "$1" packets

    local key
    key=$(sort -u {0..3}.key)
    [[ $key =~ ^[0-9a-f]{64}$ ]]
    in_hexadecimal <packets >packets.hex
    equal "$(grep -laiF -e "$key" -e "$(printf %s "$key" | in_hexadecimal)" packets packets.hex)" ''
}

case_mpirun() {
    with_mpirun
    runs_a_check
    LAUNCHER+=(-x RAILHEAD_SECURITY=encrypt)
    tells_ranks_their_places 2
    aborts
}

case_mpirun_aborts_past_a_stopped_rank() {
    with_mpirun
    aborts_past_a_stopped_rank
}

case_mpirun_never_carries_the_key() {
    with_mpirun
    keeps_the_key_off_the_wire 'railhead\.0\.1'
}

case_mpirun_beside_mpi() {
    with_mpirun
    lives_beside_mpi ompi mrMR rmRM rRmM mgRM
}

case_mpirun_in_trouble() {
    with_mpirun
    RAILHEAD_KEY="only the first host gets this key" start job A "${LAUNCHER[@]}" "$(program hello)"
    fails job
    says job 'rank 0 was given a key, but this rank was not'
    says_why_rank_0_cannot_start
    gives_up_on_an_absentee
}

# The outer job's variables reach the ranks on hostA alone.
case_mpirun_across_hosts_inside_a_rank() {
    with_mpirun
    start job A railhead run -n 1 "${LAUNCHER[@]}" "$(program starting_whereabouts)"
    succeeds job
    two_and_two job
}

case_mpirun_on_one_host() {
    with_mpirun hostH:4
    launch "$(program starting_whereabouts)"
    succeeds job
    stayed_on_loopback job 4
}

case_hydra() {
    with_hydra
    runs_a_check
    aborts
    many_addresses
    tells_ranks_their_places 2
    holds "$(grep '^0/4' job.log | wc -c) > 1024"
}

case_hydra_aborts_past_a_stopped_rank() {
    with_hydra
    aborts_past_a_stopped_rank
}

case_hydra_gives_status_and_cause_through_a_slow_proxy() {
    local proxy rank
    with_hydra
    prepare_to_abort 2
    read -r _ proxy <2.pids
    kill -STOP "$proxy"
    await stopped "$proxy"
    cue stop
    await said job '\.1: .* aborted the job with status 42'
    read -r rank _ <1.pids
    ! gone "$rank" || fail "rank 1 has exited before Hydra knows of the abort"
    kill -CONT "$proxy"
    exits 42 job
    says job '^last words of 2$' '\.2: .*aborting the job with status 42: the mesh is torn'
}

case_hydra_never_carries_the_key() {
    with_hydra
    keeps_the_key_off_the_wire 'railhead-0-1-0-0=[0-9a-f]{64}'
}

case_hydra_beside_mpi() {
    with_hydra
    lives_beside_mpi mpich mrMR rmRM rRmM mgRM
    launch "$(program starting_beside_mpich)" mMr
    reap job
    says job 'PMI_FD=[0-9]+, has been closed, as by MPI_Finalize'
}

case_hydra_in_trouble() {
    with_hydra
    says_why_rank_0_cannot_start
    gives_up_on_an_absentee
}

case_hydra_on_one_host() {
    with_hydra hostH:4
    launch "$(program starting_whereabouts)"
    succeeds job
    stayed_on_loopback job 4
}

case_allgather_of_the_manual() {
    need mpicc.mpich
    with_hydra
    example mpi c 1 >train.c
    local libraries
    libraries=$(dirname "$(program railhead)")/../lib
    mpicc.mpich -Wall -Werror -I "$PAGES/../../include" train.c -o train -L "$libraries" -Wl,-rpath,"$libraries" -lrailhead
    launch ./train
    succeeds job
    says job 'job\.3 is 1 of 2 on its host'
}

case_ssh_loops_of_the_manual() {
    with_hydra
    ln -s "$(program starting_whereabouts)" train
    example own sh 2 >launch
    start job H bash launch train hostA hostA hostB hostB
    succeeds job
    two_and_two job

    XDG_CONFIG_HOME=$PWD/home/.config railhead keygen --install
    example directory sh 1 >launch
    start job H sh launch
    succeeds job
    two_and_two job
}

run_case "$@"
