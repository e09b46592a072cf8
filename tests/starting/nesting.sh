#!/usr/bin/env bash
# Launchers inside one another, on one host.
# shellcheck disable=SC2016 # the ranks expand their own variables
source "$(dirname "$0")/../field/harness/field.sh"
source "$(dirname "$0")/../field/harness/launched.sh"
source "$(dirname "$0")/../field/harness/hydra.sh"

with_launchers() {
    need mpirun.openmpi
    need_hydra mpiexec.hydra
    hosts A
    resolve A hostA 127.0.0.1
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_orte_tmpdir_base=$PWD \
        OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_plm=isolated
}

forms() { # "SIZE..." COMMAND...: it starts ranks that find themselves in jobs of these sizes
    echo "${*:2}"
    start job A "${@:2}" starting_whereabouts
    succeeds job
    equal "$(places job | sed -E 's|^[0-9]+/([0-9]+) .*|\1|' | xargs)" "$1"
}

case_several_ranks_inside_a_launch_of_one() {
    with_launchers
    railhead keygen --install
    local outer pair='export WORLD_SIZE=2 MASTER_ADDR=localhost MASTER_PORT=29500; RANK=1 "$0" & RANK=0 "$0" && wait $!'
    forms "2 2" railhead run -n 1 sh -c "$pair"
    for outer in mpirun.openmpi mpiexec.hydra; do
        forms "2 2" $outer -n 1 sh -c "$pair"
    done
    forms "3 3 3" mpirun.openmpi -n 1 mpiexec.hydra -n 3
    forms "3 3 3" mpiexec.hydra -n 1 mpirun.openmpi -n 3
}

case_launches_of_one_inside_a_job_run_alone() {
    with_launchers
    forms "1 1" mpiexec.hydra -n 2 mpirun.openmpi -n 1
    forms 1 env RANK=1 WORLD_SIZE=2 MASTER_ADDR=localhost MASTER_PORT=29500 mpiexec.hydra -n 1
}

case_launchers_inside_a_rank_start_their_own_jobs() {
    with_launchers
    local inner
    for inner in mpirun.openmpi mpiexec.hydra; do
        forms "3 3 3" railhead run -n 1 $inner -n 3
        forms "3 3 3 3 3 3" railhead run -n 2 $inner -n 3
    done
    forms "3 3 3" mpirun.openmpi -n 1 railhead run -n 1 mpiexec.hydra -n 3
    forms "3 3 3" railhead run -n 1 mpiexec.hydra -n 1 railhead run -n 3
}

run_case "$@"
