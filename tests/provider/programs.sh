#!/usr/bin/env bash
# Programs that know nothing of Railhead run on its provider. Each case also reads Railhead's own counters.
HERE=$(realpath "$(dirname "$0")")
source "$(dirname "$0")/mpi.sh"
source "$(dirname "$0")/../field/harness/hydra.sh"

# The ranks may outnumber the cores, and Open MPI would spin.
run() { mpi job "$1" "${ON_RAILHEAD[@]}" --mca mpi_yield_when_idle 1 "${@:2}"; } # RANKS_PER_HOST COMMAND...

case_fi_info_lists_it() {
    need fi_info
    find_provider
    unset FI_PROVIDER
    gives 0 info fi_info -p railhead -c 'FI_TAGGED|FI_RMA'
    says info '^provider: railhead$' 'type: FI_EP_RDM'
    equal "$(grep -c '^provider:' info.log)" 1
}

case_fi_pingpong() {
    need fi_pingpong
    find_provider
    pair
    export RAILHEAD_KEY="a key for the provider"
    local mode
    for mode in msg tagged; do
        start server A fi_pingpong -p railhead -e rdm -m $mode -c -S all -I 2 -B 7100
        await listening A 7100
        start client B fi_pingpong -p railhead -e rdm -m $mode -c -S all -I 2 -P 7100 10.0.0.1
        succeeds client server
        says client '^1 +2 +=2 ' '^4m +2 +=2 '
        carried client 1 80
    done
}

case_report_is_json_whatever_an_interface_is_called() {
    need fi_pingpong jq
    find_provider
    pair
    on B ip link set e0 down
    on B ip link set e0 name 'e"\0' up
    await carries A e0
    export RAILHEAD_KEY="a key for the provider"
    start server A fi_pingpong -p railhead -e rdm -S 8 -I 2 -B 7100
    await listening A 7100
    start client B fi_pingpong -p railhead -e rdm -S 8 -I 2 -P 7100 10.0.0.1
    succeeds client server
    grep '^{' client.log | jq -e '."bytes_sent_by_e\"\\0" > 0'
}

case_without_a_key_the_error_says_what_to_set() {
    need fi_pingpong
    find_provider
    pair
    start server A fi_pingpong -p railhead -e rdm -B 7100
    await listening A 7100
    start client B fi_pingpong -p railhead -e rdm -P 7100 10.0.0.1
    reap server
    ((STATUS != 0))
    says server 'no key is set; .*RAILHEAD_KEY_FILE'
}

case_netpipe_integrity() {
    need NPopenmpi
    cluster
    run 1 NPopenmpi -i -n 3 -u 4194304
    succeeds job
    says job '3145729 bytes .* Integrity check passed'
    never_says job 'failed$|Integrity check failed'
    carried job 2 200
}

case_mpi4py() {
    need_mpi4py
    cluster
    run 2 /usr/bin/python3 "$HERE/semantics.py"
    succeeds job
    says job '^4 ranks passed 10 checks$'
    carried job 4 1000
    holds "$(counted job puts) >= 4 && $(counted job atomics) >= 20"
}

# mpirun gives all ranks one secret, in the clear. Were the key made of it, these ranks would refuse each other.
case_key_is_not_the_secret_of_mpirun() {
    need NPopenmpi
    cluster
    # shellcheck disable=SC2016 # the ranks expand their own variables
    run 1 sh -c 'OMPI_MCA_orte_precondition_transports=0123456789abcdef-0123456789abcde$PMIX_RANK exec "$@"' sh \
        NPopenmpi -i -n 3 -u 1024
    succeeds job
    says job 'Integrity check passed'
    carried job 2 20
}

# The provider, MPI and the program's own job all use PMIx.
case_mpi_beside_a_job_of_railhead() {
    need starting_beside_ompi
    cluster
    local steps
    for steps in mrMR rmRM; do
        run 2 "$(command -v starting_beside_ompi)" $steps
        succeeds job
        equal "$(grep -Eo '[0-9]/[0-9] done' job.log | sort | xargs)" "0/4 done 1/4 done 2/4 done 3/4 done"
        carried job 4 4
    done
}

spawn_a_child() {
    need_mpi4py
    cluster
    cat >family.py <<'END'
import sys
from mpi4py import MPI
other = MPI.Comm.Get_parent()
if other == MPI.COMM_NULL:
    other = MPI.COMM_WORLD.Spawn(sys.executable, [__file__])
    print("the child says", other.bcast(None, 0))
else:
    other.bcast("hello", MPI.ROOT)
other.Disconnect()
END
    run 2 -n 3 /usr/bin/python3 -m mpi4py "$PWD/family.py"
}

case_mpi_spawns_with_a_key_file() {
    railhead keygen family.key
    RAILHEAD_KEY_FILE=$PWD/family.key spawn_a_child
    succeeds job
    equal "$(grep -o 'the child says' job.log | wc -l)" 3
    says job hello
    carried job 4 3
}

case_mpi_spawn_without_a_key_says_what_to_set() {
    spawn_a_child
    reap job
    ((STATUS != 0))
    says job 'a spawned process cannot learn the key of its parents' 'RAILHEAD_KEY_FILE=FILE'
}

# The client waits for the server's name before it opens an endpoint, so the two cannot agree on a key.
case_rank_that_opens_an_endpoint_alone_says_what_to_set() {
    need fi_pingpong
    need_hydra mpiexec.hydra
    find_provider
    pair
    resolve A hostA 10.0.0.1
    local pingpong='exec fi_pingpong -p railhead -e rdm'
    RAILHEAD_TIMEOUTS_START=1s start job A mpiexec.hydra -n 1 sh -c "$pingpong -B 7100" : -n 1 sh -c \
        "until ss -Hltn 'sport = 7100' | grep -q .; do sleep 0.02; done; $pingpong -P 7100 10.0.0.1"
    reap job
    ((STATUS != 0))
    says job 'could not agree on one: .*did not start within 1 s' 'RAILHEAD_KEY_FILE=FILE'
}

case_ranks_of_hydra_agree_on_a_key() {
    need_hydra mpiexec.hydra
    find_provider
    pair
    resolve A hostA 10.0.0.1
    start job A mpiexec.hydra -n 2 provider_pair
    succeeds job
    equal "$(counted job messages_received)" 2
}

# Nothing tells mpirun of this, so without an error from the provider the job would hang.
case_mpi_hears_of_a_peer_that_is_cut_off() {
    need_mpi4py
    cluster
    RAILHEAD_TIMEOUTS_PEER=2s run 1 /usr/bin/python3 -m mpi4py -c '
from mpi4py import MPI
while True:
    MPI.COMM_WORLD.Bcast(bytearray(100000))
    MPI.COMM_WORLD.Barrier()'
    await has_crossed 1000000
    filter B 'iifname { "e0", "e1" } drop'
    reap job
    ((STATUS != 0))
    says job 'cannot reach rank[01]-[0-9a-f]+\.0 on host[AB]'
}

start_hpcc() {
    need hpcc
    cluster
    cp "$HERE/hpccinf.txt" .
    run 2 hpcc
}

hpcc_passes() {
    succeeds job
    cp hpccoutf.txt hpcc.log
    says hpcc '^Success=1$' '^CommWorldProcs=4$' '^MPIRandomAccess_Errors=0$' '^MPIRandomAccess_LCG_Errors=0$' \
        '^ +1 tests completed and passed residual checks' '^ +5 tests completed and passed residual checks'
    never_says hpcc FAILED
    holds "$(sed -n 's/^MPIFFT_maxErr=//p' hpcc.log) < 1e-12"
    carried job 4 10000
}

case_hpcc() {
    start_hpcc
    hpcc_passes
}

# The pause is the fault's rhythm, and waits for nothing.
case_hpcc_through_resets() {
    start_hpcc
    await has_crossed 200000
    until gone "${PID[job]}"; do
        reset_connections B '( dst 10.0.0.1 or dst 10.1.0.1 )' >/dev/null
        sleep 1
    done
    hpcc_passes
    holds "$(counted job rails_failed) >= 4"
}

# A cut between two messages would leave nothing to send again, so the wire first loses a packet that can only be data.
case_hpcc_through_a_cut_wire() {
    start_hpcc
    await has_crossed 200000
    local busier=e0 host
    (($(received B e0) > $(received B e1))) || busier=e1
    filter B "iifname $busier meta length > 1000 counter drop"
    await has_filtered B 1
    for host in A B; do
        filter $host "iifname $busier drop"
    done
    hpcc_passes
    holds "$(counted job rails_failed) >= 2 && $(counted job frames_resent) > 0"
}

run_case "$@"
