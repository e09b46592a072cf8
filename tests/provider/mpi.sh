# shellcheck shell=bash
# This runs Open MPI's mpirun over the namespace hosts A and B. Its own daemons talk on a wire of their own, m0.
source "$(dirname "${BASH_SOURCE[0]}")/../field/harness/field.sh"

# With these and two variables, mpirun needs no `railhead mpi`.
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
    printf '#!/bin/sh\nshift\nexec nsenter -t %s -n -m -u --wd="%s" env -i PATH="$PATH" HOME="$HOME" TMPDIR="$TMPDIR" sh -c "$*"\n' \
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

counted() { # NAME COUNTER: summed over the endpoints that reported
    sed -En "s/.*\"$2\": ([0-9]+).*/\\1/p" "$1.log" | awk '{ sum += $1 } END { printf "%.0f", sum }'
}

carried() { # NAME ENDPOINTS MESSAGES: that many sent at least so many, some between the hosts
    equal "$(grep -c '"messages_sent": [1-9]' "$1.log")" "$2"
    holds "$(counted "$1" messages_received) >= $3"
    holds "$(counted "$1" bytes_sent_by_e0) + $(counted "$1" bytes_sent_by_e1) > 0"
}

has_crossed() { (($(received B e0) + $(received B e1) >= $1)); } # BYTES

# conda-forge's builds are in build/, where `./dev test --all` puts them.
CONDA=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../../build")

# These name the compiler and the launcher of openmpi4, openmpi5 or mpich5.
choose_mpi() { # MPI
    export OMPI_CC=gcc MPICH_CC=gcc
    # shellcheck disable=SC2034
    case $1 in
    openmpi4) MPICC=(mpicc.openmpi) MPIRUN=mpirun.openmpi ;;
    openmpi5) MPICC=("$CONDA/openmpi/bin/mpicc") MPIRUN=$CONDA/openmpi/bin/mpirun ;;
    mpich5) MPICC=("$CONDA/mpich/bin/mpicc" "-Wl,-rpath,$CONDA/mpich/lib") MPIRUN=$CONDA/mpich/bin/mpiexec ;;
    esac
    need "${MPICC[0]}"
}

compile_barrier() { # as ./barrier, with the chosen MPI
    printf '%s\n' '#include <mpi.h>' \
        'int main(void) { return MPI_Init(0, 0) || MPI_Barrier(MPI_COMM_WORLD) || MPI_Finalize(); }' >barrier.c
    "${MPICC[@]}" -o barrier barrier.c
}

# The two wires also carry the remote shell, which is a real TCP connection.
shell_cluster() {
    need socat
    pair
    wire A B e1 10.1.0.1/24 10.1.0.2/24
    resolve A hostA 10.0.0.1
    resolve A hostB 10.0.0.2
    resolve B hostA 10.0.0.1
    # shellcheck disable=SC2016
    printf '%s\n' '#!/bin/sh' 'read -r command' 'exec sh -c "$command"' >shelld
    # shellcheck disable=SC2016
    printf '%s\n' '#!/usr/bin/env bash' 'exec 3<>"/dev/tcp/$1/7022"' 'echo "${*:2}" >&3' 'exec socat -t 0 - FD:3' >rsh
    chmod +x shelld rsh
    local host
    for host in A B; do
        start "shelld$host" $host env -i PATH="$PATH" HOME="$PWD" TMPDIR="$PWD" socat TCP-LISTEN:7022,fork EXEC:./shelld,nofork
        await listening $host 7022
    done
    export RAILHEAD_LAUNCH_RSH=$PWD/rsh FI_RAILHEAD_REPORT=1
}

need_mpi4py() { /usr/bin/python3 -c 'import mpi4py' 2>/dev/null || skip "python3-mpi4py is not installed"; }
