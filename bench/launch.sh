#!/usr/bin/env bash
# This measures how long a launch takes on 16 hosts over ssh, against Open MPI's mpirun:
#
#   BIN=build/bin bench/launch.sh
export BIN=${BIN:-$(dirname "$0")/../build/bin}
source "$(dirname "$0")/../tests/field/harness/ssh.sh"

timed() { # NAME COMMAND...: adds its seconds to NAME.times
    local since=$EPOCHREALTIME
    on H "${@:2}" >"$1.log" 2>&1 </dev/null
    awk "BEGIN { printf \"%.2f\\n\", $EPOCHREALTIME - $since }" >>"$1.times"
}

median() { sort -n "$1.times" | sed -n 3p; } # NAME: of five

case_launch() {
    need mpirun.openmpi
    local list _
    list=$(seq -s , -f 'host%g' 16)
    cluster {1..16}
    serve_ssh {1..16}
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    for _ in {1..5}; do
        timed railhead railhead run --hosts "$list" true
        timed joined railhead run --hosts "$list" railhead check --seconds 0
        # The hosts share one /tmp, in which mpirun's daemons would trip over each other's topology files.
        timed mpirun mpirun.openmpi --host "$list" --mca plm_rsh_agent "$PWD/bin/ssh" --mca rtc ^hwloc true
    done
    printf '%s\n' '| on 16 hosts | seconds |' '|---|---|' "| railhead run true | $(median railhead) |" \
        "| railhead run, and the ranks join, fence and leave | $(median joined) |" "| mpirun true | $(median mpirun) |"
}

run_case launch
