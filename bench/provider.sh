#!/usr/bin/env bash
# This compares each MPI on Railhead's provider with the same MPI on its own TCP path, and `railhead run` with
# the MPI's own launcher, as a table:
#
#   BIN=build/bin [ROUNDS=5] [MPIS="openmpi4 openmpi5 mpich5"] bench/provider.sh
SOURCE=$(realpath "$(dirname "$0")/compare")
export BIN=${BIN:-$(dirname "$0")/../build/bin}
source "$(dirname "$0")/../tests/provider/mpi.sh"

measure() { # SIDE TEST:SIZE VARIABLE...: adds the microseconds for one message to SIDE.figures
    gives 0 job on A env "${@:3}" railhead run --hosts hostA,hostB ./contender 0.4 "$2"
    sed -n "s/^${2/:/ } //p" job.log | grep . >>"$1.figures"
}

median() { sort -g "$1.figures" | awk '{ all[NR] = $1 } END { print all[int((NR + 1) / 2)] }'; } # SIDE

row() { # CASE FIGURE TARGET: FIGURE is a formula of `x`, the median of each side
    awk -v name="$1" "function figure(x) { return $2 } BEGIN {
        ours = figure($(median ours)); theirs = figure($(median theirs))
        printf \"| $MPI | %s | %.3g | %.3g | %.2f | $3 | %s |\n\", name, ours, theirs, ours / theirs,
            (ours / theirs $3) ? \"met\" : \"MISSED\" }"
    rm -- *.figures
}

compare() { # CASE TEST:SIZE FIGURE TARGET WIRES SECURITY: the two sides take turns
    local round tcp=(OMPI_MCA_pml=ob1 "OMPI_MCA_btl=self,tcp" "OMPI_MCA_btl_tcp_if_include=$5")
    [[ $MPI != mpich5 ]] || tcp=(FI_PROVIDER=tcp MPIR_CVAR_CH4_NETMOD=ofi "FI_TCP_IFACE=${5%%,*}")
    for ((round = 0; round < ${ROUNDS:-5}; round++)); do
        measure ours "$2" "RAILHEAD_NETWORK_INCLUDE=$5" "RAILHEAD_SECURITY=$6"
        measure theirs "$2" "${tcp[@]}"
    done
    row "$1" "$3" "$4"
}

timed() { # SIDE COMMAND...: adds its seconds to SIDE.figures
    local since=$EPOCHREALTIME
    gives 0 job on A env TMPDIR="$PWD" "${@:2}" </dev/null
    awk "BEGIN { print $EPOCHREALTIME - $since }" >>"$1.figures"
}

compare_starts() {
    local own=(--allow-run-as-root --host "hostA:32,hostB:32" --bind-to none --mca plm_rsh_agent "$PWD/rsh"
        --mca pml ob1 --mca btl "self,tcp" --mca mpi_yield_when_idle 1)
    [[ $MPI != mpich5 ]] || own=(-hosts "hostA:32,hostB:32" -launcher rsh -launcher-exec "$PWD/rsh" -genv FI_PROVIDER tcp
        -genv MPIR_CVAR_CH4_NETMOD ofi -genv MPIR_CVAR_ENABLE_HEAVY_YIELD 1)
    timed ours railhead run --hosts hostA:32,hostB:32 "$PWD/barrier"
    timed theirs "$MPIRUN" "${own[@]}" "$PWD/barrier"
    row "64 ranks start, meet and end (s)" x "<= 1"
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
