#!/usr/bin/env bash
# This compares Open MPI on Railhead's provider with the same Open MPI on its own TCP transport, as a table:
#
#   BIN=build/bin [ROUNDS=5] bench/provider.sh
SOURCE=$(realpath "$(dirname "$0")/compare")
export BIN=${BIN:-$(dirname "$0")/../build/bin}
source "$(dirname "$0")/../tests/provider/mpi.sh"

ON_TCP=(--mca pml ob1 --mca btl "self,tcp")

measure() { # SIDE TEST:SIZE MPIRUN_OPTION...: adds the microseconds for one message to SIDE.figures
    mpi job 1 "${@:3}" ./contender 0.6 "$2"
    succeeds job
    sed -n "s/^${2/:/ } //p" job.log | grep . >>"$1.figures"
}

median() { sort -g "$1.figures" | awk '{ all[NR] = $1 } END { print all[int((NR + 1) / 2)] }'; } # SIDE

compare() { # CASE TEST:SIZE FIGURE TARGET WIRES ROUNDS: FIGURE is a formula of `us`, and the two sides take turns
    local round
    rm -f -- *.figures
    for ((round = 0; round < $6; round++)); do
        RAILHEAD_NETWORK_INCLUDE=$5 measure ours "$2" "${ON_RAILHEAD[@]}"
        measure theirs "$2" "${ON_TCP[@]}" --mca btl_tcp_if_include "$5"
    done
    awk -v name="$1" "function figure(us) { return $3 } BEGIN {
        ours = figure($(median ours)); theirs = figure($(median theirs))
        printf \"| %s | %.3g | %.3g | %.2f | $4 | %s |\n\", name, ours, theirs, ours / theirs,
            (ours / theirs $4) ? \"met\" : \"MISSED\" }"
}

begin_case
need mpicc.openmpi
mpicc.openmpi -O2 -D_GNU_SOURCE -o contender "$SOURCE/peers/mpi.c" "$SOURCE/contender.c" "$SOURCE/../../cli/bench/method.c"
cluster
printf '%s\n' '| case | on Railhead | on its own TCP | ratio | target | |' '|---|---|---|---|---|---|'
compare "latency, 8 B (us)" latency:8 us "<= 1" e0 "${ROUNDS:-5}"
compare "rate, 8 B (M msg/s)" window:8 "1 / us" ">= 5" e0 "${ROUNDS:-5}"
for host in A B; do
    shape $host e0 800mbit
    shape $host e1 200mbit
done
compare "rails of 800 + 200 Mbit/s, 1 MiB (MB/s)" window:1048576 "1048576 / us" ">= 2" e0,e1 1
