#!/usr/bin/env bash
# This measures the Python package beside mpi4py, pyzmq and Gloo, as a table:
#
#   PYTHON=PREFIX/bin/python [MPI=PREFIX] [ROUNDS=3] bench/python.sh [CASE...]
#
# That Python has those three and railhead installed. MPI is the prefix of mpi4py's Open MPI.
programs=$(dirname "$(readlink -f "$0")")/python
source "$(dirname "$0")/table.sh"

: "${PYTHON:?must name a Python that has railhead}"
export OMP_NUM_THREADS=1

on_railhead() { RAILHEAD_SECURITY=auth RAILHEAD_LINKS=$1 railhead run -n 2 "$PYTHON" "$programs/messages.py" railhead "${@:2}"; }

on_mpi4py() { # LINK CASE BYTES
    local modules=(--mca btl 'self,tcp' --mca btl_tcp_if_include lo)
    [[ $1 == tcp ]] || modules=(--mca btl ^tcp)
    "${MPI:+$MPI/bin/}mpirun" --allow-run-as-root --oversubscribe --bind-to none -n 2 --mca mpi_yield_when_idle 0 \
        --mca pml ob1 "${modules[@]}" "$PYTHON" "$programs/messages.py" mpi4py "${@:2}"
}

on_pyzmq() { # LINK CASE BYTES
    local endpoint=tcp://127.0.0.1:7000
    [[ $1 == tcp ]] || endpoint=ipc://socket
    ENDPOINT=$endpoint railhead run -n 2 "$PYTHON" "$programs/messages.py" pyzmq "${@:2}"
}

# The two sides take turns, and the ratio is the median over those turns.
compare() { # LIBRARY LINK CASE BYTES UNIT COMPARISON
    local round side ratio
    rm -f ./*.values
    for ((round = 0; round < ${ROUNDS:-3}; round++)); do
        for side in railhead "$1"; do
            "on_$side" "${@:2:3}" >"$side.log" 2>&1
            figure "$side" value >>"$side.values"
        done
    done
    paste railhead.values "$1.values" | awk '{ printf "%.2f\n", $1 / $2 }' >ratios
    ratio=$(median ratios)
    row "$3 at $4 B, $2" "$(median railhead.values) $5, against $(median "$1.values") for $1: $(with_spread ratios) x" \
        "$6 x" "$ratio $6"
}

case_messages() {
    local link
    for link in shm tcp; do
        compare mpi4py $link latency 8 us '<= 1'
        compare mpi4py $link latency 1048576 us '<= 1'
        compare pyzmq $link rate 8 M/s '>= 3'
    done
}

run_torch() { # "HOST HOST" BACKEND: adds each figure to NAME.BACKEND
    local host number=0 name value
    for host in $1; do
        RANK=$number WORLD_SIZE=2 MASTER_ADDR=10.0.0.1 MASTER_PORT=29500 GLOO_SOCKET_IFNAME=e0 \
            start rank$number "$host" "$PYTHON" "$programs/torch_collectives.py" "$2"
        number=$((number + 1))
    done
    succeeds rank0 rank1
    while read -r _ name value; do
        echo "$value" >>"$name.$2"
    done < <(grep ^figure rank0.log)
}

compare_torch() { # "HOST HOST" DESCRIPTION [NAME=SPEED_UP...]
    local round name ratio target
    pair
    for ((round = 0; round < ${ROUNDS:-3}; round++)); do
        run_torch "$1" gloo
        run_torch "$1" railhead
    done
    while read -r _ name _; do
        paste "$name.gloo" "$name.railhead" | awk '{ printf "%.2f\n", $1 / $2 }' >ratios
        ratio=$(median ratios)
        target=$(printf '%s\n' "${@:3}" "$name=1" | sed -n "/^$name=/{s///p;q}")
        row "$name, $2" "$(median "$name.railhead") us, against $(median "$name.gloo") for Gloo: $(with_spread ratios) x as fast" \
            ">= $target x" "$ratio >= $target"
    done < <(grep ^figure rank0.log)
}

case_torch_one_host() { compare_torch "A A" "one host" all_reduce_8B=10 all_reduce_64MiB=1.5; }
case_torch_auth() { RAILHEAD_SECURITY=auth compare_torch "A B" "two hosts, auth"; }
case_torch_encrypted() { compare_torch "A B" "two hosts, encrypted"; }

run_case "$@"
