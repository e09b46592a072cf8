#!/usr/bin/env bash
# This compares each MPI on Railhead's provider with the same MPI on its own TCP path, and `railhead run` with
# the MPI's own launcher, as a table:
#
#   BIN=build/bin [ROUNDS=5] [MPIS="openmpi4 openmpi5 mpich5"] bench/provider.sh
SOURCE=$(realpath "$(dirname "$0")/compare")
export BIN=${BIN:-$(dirname "$0")/../build/bin}
source "$(dirname "$0")/../tests/provider/mpi.sh"
source "$(dirname "$0")/statistics.sh"

measure() { # SIDE TEST:SIZE FIGURE VARIABLE...: FIGURE is a formula of `x`, the microseconds for one message
    gives 0 job on A env "${@:4}" railhead run --hosts hostA,hostB ./contender 0.4 "$2"
    sed -n "s/^${2/:/ } //p" job.log | grep . | awk "{ x = \$1; print $3 }" >>"$1.figures"
}

row() { # CASE TARGET
    local ratio
    ratio=$(awk "BEGIN { printf \"%.2f\", $(median ours.figures) / $(median theirs.figures) }")
    echo "| $MPI | $1 | $(with_spread ours.figures) | $(with_spread theirs.figures) | $ratio | $2 |" \
        "$(awk "BEGIN { print ($ratio $2) ? \"met\" : \"MISSED\" }") |"
    rm -- *.figures
}

compare() { # CASE TEST:SIZE FIGURE TARGET WIRES SECURITY: the two sides take turns
    local round tcp=(OMPI_MCA_pml=ob1 "OMPI_MCA_btl=self,tcp" "OMPI_MCA_btl_tcp_if_include=$5")
    [[ $MPI != mpich5 ]] || tcp=(FI_PROVIDER=tcp MPIR_CVAR_CH4_NETMOD=ofi "FI_TCP_IFACE=${5%%,*}")
    for ((round = 0; round < ${ROUNDS:-5}; round++)); do
        measure ours "$2" "$3" "RAILHEAD_NETWORK_INCLUDE=$5" "RAILHEAD_SECURITY=$6"
        measure theirs "$2" "$3" "${tcp[@]}"
    done
    row "$1" "$4"
}

compare_starts() {
    local round own=(--allow-run-as-root --host "hostA:32,hostB:32" --bind-to none --mca plm_rsh_agent "$PWD/rsh"
        --mca pml ob1 --mca btl "self,tcp" --mca mpi_yield_when_idle 1)
    [[ $MPI != mpich5 ]] || own=(-hosts "hostA:32,hostB:32" -launcher rsh -launcher-exec "$PWD/rsh" -genv FI_PROVIDER tcp
        -genv MPIR_CVAR_CH4_NETMOD ofi -genv MPIR_CVAR_ENABLE_HEAVY_YIELD 1)
    for ((round = 0; round < ${ROUNDS:-5}; round++)); do
        timed ours on A env TMPDIR="$PWD" railhead run --hosts hostA:32,hostB:32 "$PWD/barrier"
        timed theirs on A env TMPDIR="$PWD" "$MPIRUN" "${own[@]}" "$PWD/barrier"
    done
    mv ours.times ours.figures
    mv theirs.times theirs.figures
    row "64 ranks start, meet and end (s)" "<= 1"
}

begin_case
shell_cluster
unset FI_RAILHEAD_REPORT
printf '%s\n' '| MPI | case | on Railhead | on its own | ratio | target | |' '|---|---|---|---|---|---|---|'
for MPI in ${MPIS:-openmpi4 openmpi5 mpich5}; do
    choose_mpi "$MPI"
    "${MPICC[@]}" -O2 -D_GNU_SOURCE -o contender "$SOURCE/peers/mpi.c" "$SOURCE/contender.c" "$SOURCE/../../cli/bench/method.c"
    compile_barrier
    compare "latency, 8 B, auth (us)" latency:8 x "<= 1" e0 auth
    compare "rate, 8 B (M msg/s)" window:8 "1 / x" ">= 8" e0 auto
    compare "bandwidth, 1 MiB, auth (GB/s)" window:1048576 "1048.576 / x" ">= 1" e0 auth
    compare_starts
    for host in A B; do
        shape $host e0 800mbit
        shape $host e1 200mbit
    done
    ROUNDS=1 compare "wires of 800 + 200 Mbit/s, 1 MiB (MB/s)" window:1048576 "1048576 / x" ">= 1" e0,e1 auto
    for host in A B; do
        on $host tc qdisc del dev e0 root
        on $host tc qdisc del dev e1 root
    done
done
