#!/usr/bin/env bash
# This measures how long a launch takes on 16 hosts over ssh, against Open MPI's mpirun:
#
#   BIN=build/bin bench/launch.sh
export BIN=${BIN:-$(dirname "$0")/../build/bin}
source "$(dirname "$0")/../tests/field/harness/ssh.sh"
source "$(dirname "$0")/statistics.sh"

case_launch() {
    need mpirun.openmpi
    local list _
    list=$(seq -s , -f 'host%g' 16)
    cluster {1..16}
    serve_ssh {1..16}
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    for _ in {1..5}; do
        timed railhead on H railhead run --hosts "$list" true
        timed joined on H railhead run --hosts "$list" railhead check --seconds 0
        # The hosts share one /tmp, in which mpirun's daemons would trip over each other's topology files.
        timed mpirun on H mpirun.openmpi --host "$list" --mca plm_rsh_agent "$PWD/bin/ssh" --mca rtc ^hwloc true
    done
    printf '%s\n' '| on 16 hosts | seconds |' '|---|---|' "| railhead run true | $(with_spread railhead.times) |" \
        "| railhead run, and the ranks join, fence and leave | $(with_spread joined.times) |" \
        "| mpirun true | $(with_spread mpirun.times) |"
    time_serving_mpi
}

time_serving_mpi() {
    local _
    for _ in {1..60}; do
        timed serving on H railhead run -n 64 true
        timed plain on H railhead run -n 64 --no-mpi true
    done
    echo "| on one host: railhead run -n 64 true | $(with_spread serving.times) |"
    echo "| the same with --no-mpi | $(with_spread plain.times) |"
}

run_case launch
