#!/usr/bin/env bash
# This measures the collectives beside an Open MPI, and what they make of two wires and of a death, as a table:
#
#   BIN=build/bin [MPI=PREFIX] [ROUNDS=3] bench/collectives.sh [CASE...]
bench=$(dirname "$(readlink -f "$0")")
source "$bench/table.sh"

export RAILHEAD_SECURITY=auth

ours() { RAILHEAD_LINKS=$1 railhead run -n "$2" railhead bench "$3" --size "$4" --json; } # LINK RANKS NAME BYTES

# It yields the processor only where ranks have to share.
theirs() { # LINK RANKS NAME BYTES
    local modules=(--mca btl 'self,tcp' --mca btl_tcp_if_include lo)
    [[ $1 == tcp ]] || modules=(--mca btl ^tcp)
    "${MPI:+$MPI/bin/}mpirun" --allow-run-as-root --oversubscribe --bind-to none -n "$2" --mca pml ob1 "${modules[@]}" \
        --mca mpi_yield_when_idle $(($2 > 2)) ./contender "$3" "$4"
}

# The two sides take turns, and the ratio is the median over those turns.
compare() { # LINK RANKS NAME:BYTES...
    local item side round ratio
    [[ -x contender ]] || OMPI_CC=cc "${MPI:+$MPI/bin/}mpicc" -O2 -D_GNU_SOURCE -o contender \
        "$bench/compare/peers/mpi_collectives.c" "$bench/../cli/bench/method.c"
    for item in "${@:3}"; do
        rm -f ours.values theirs.values
        for ((round = 0; round < ${ROUNDS:-3}; round++)); do
            for side in ours theirs; do
                $side "$1" "$2" "${item%:*}" "${item#*:}" >$side.log 2>&1
                figure $side value >>$side.values
            done
        done
        paste ours.values theirs.values | awk '{ printf "%.2f\n", $1 / $2 }' >ratios
        ratio=$(median ratios)
        row "${item%:*} of ${item#*:} B, $2 ranks, $1" "$(median ours.values) us, against $(median theirs.values): $(with_spread ratios) x" \
            "at most 1 x" "$ratio <= 1"
    done
}

others=(barrier:0 {broadcast,allgather,reduce_scatter,alltoall}:{8,1048576})

case_pair_shm() { compare shm 2 allreduce:{8,65536,16777216} "${others[@]}"; }
case_pair_tcp() { compare tcp 2 allreduce:{8,65536,16777216} "${others[@]}"; }

case_crowd() {
    local ranks
    for ranks in 4 8; do
        compare shm $ranks {allreduce,alltoall}:{8,1048576}
        compare tcp $ranks allreduce:{8,1048576}
    done
}

# Each of two ranks sends as many bytes as the vector has, and 1,000 Mbit/s is 125 bytes a microsecond.
case_unequal_rails() {
    local host share bytes=$((64 << 20))
    pair
    wire A B e1 10.1.0.1/24 10.1.0.2/24
    for host in A B; do
        shape $host e0 800mbit
        shape $host e1 200mbit
    done
    job 2
    ranks "A B" railhead bench allreduce --size $bytes --json
    succeeds rank0 rank1
    share=$(compute "$bytes / $(figure rank0 value) / 125")
    row "allreduce of 64 MiB over 800 + 200 Mbit/s" "$share of their sum" "at least 0.9" "$share >= 0.9"
}

recover() { # LINKS
    local round
    for ((round = 0; round < 21; round++)); do
        RAILHEAD_LINKS=$1 gives 137 job railhead run -n 4 --keep-going bench_recovery $((round % 4))
        figure job value >>"$1.times"
    done
}

case_recovery() {
    recover shm
    recover tcp
    row "from a kill to the next allreduce, 4 ranks" "$(with_spread shm.times) ms, and at worst $(sort -g shm.times | tail -n 1)" \
        "under 8 ms" "$(median shm.times) < 8"
    echo "| the same over TCP | $(with_spread tcp.times) ms | | |"
}

run_case "$@"
