# shellcheck shell=bash
# This runs Open MPI's mpirun over the namespace hosts A and B. Its own daemons talk on a wire of their own, m0.
source "$(dirname "${BASH_SOURCE[0]}")/../field/harness/field.sh"

# These are the options that docs/provider.md gives.
# shellcheck disable=SC2034
ON_RAILHEAD=(--mca pml cm --mca mtl ofi --mca btl "self,ofi")

find_provider() {
    FI_PROVIDER_PATH=$(dirname "$(command -v railhead)")/../lib/libfabric
    export FI_PROVIDER_PATH FI_PROVIDER=railhead FI_RAILHEAD_REPORT=1
}

cluster() { # with the wires e0 and e1 for data
    need mpirun.openmpi
    find_provider
    pair
    wire A B e1 10.1.0.1/24 10.1.0.2/24
    wire A B m0 10.9.0.1/24 10.9.0.2/24
    local host
    for host in A B; do
        resolve $host hostA 10.9.0.1
        resolve $host hostB 10.9.0.2
    done
    # Like ssh, it starts afresh.
    # shellcheck disable=SC2016
    printf '#!/bin/sh\nshift\nexec nsenter -t %s -n -m -u --wd="%s" env -i PATH="$PATH" TMPDIR="$TMPDIR" sh -c "$*"\n' \
        "${HOST[B]}" "$PWD" >to_b
    chmod +x to_b
    export RAILHEAD_NETWORK_EXCLUDE=m0 RAILHEAD_NETWORK_PORTS=7000-7009
}

mpi() { # NAME RANKS_PER_HOST ARGUMENT...: in the background
    local variable passed=()
    for variable in "${!FI_@}" "${!RAILHEAD_@}"; do
        passed+=(-x "$variable")
    done
    start "$1" A env TMPDIR="$PWD" mpirun.openmpi --allow-run-as-root --host "hostA:$2,hostB:$2" --bind-to none \
        --mca plm_rsh_agent "$PWD/to_b" --mca oob_tcp_if_include m0 "${passed[@]}" "${@:3}"
}
