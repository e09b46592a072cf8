#!/usr/bin/env bash
# This measures the control plane in large jobs and long-lived servers, as a table:
#
#   BIN=build/bin [MPI=/usr] bench/scale.sh [CASE...]
#
# MPI is the prefix of the Open MPI to compare with.
source "$(dirname "$0")/table.sh"

case_against_open_mpi() {
    local tools=${MPI:-/usr}/bin ours theirs _
    need "$tools/mpicc" "$tools/mpirun"
    OMPI_CC=${CC:-cc} "$tools/mpicc" -x c -O2 -o barrier - <<'END'
#include <mpi.h>
int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
END
    for _ in {1..3}; do
        timed bare railhead run -n 256 true
        timed ours railhead run -n 256 railhead check --seconds 0
    done
    timed theirs "$tools/mpirun" --allow-run-as-root --oversubscribe -n 256 ./barrier
    ours=$(median ours.times) theirs=$(median theirs.times)
    row "256 ranks start, fence and stop" "$(with_spread ours.times) s (\`true\`: $(with_spread bare.times) s), against $theirs s for \
$("$tools/mpirun" --version | sed -n '1s/.*(\(.*\))/\1/p'): $(compute "$theirs / $ours") x" "at least 15 x" \
        "$theirs / $ours >= 15"
}

numbered_hosts() { # COUNT: sets LAUNCH to a command that takes -n and a program
    local host numbers
    mapfile -t numbers < <(seq "$1")
    switched "${numbers[@]}"
    for host in "${numbers[@]}"; do
        echo "${HOST[$host]}" >"host$host.pid"
        resolve 1 "host$host" "10.0.0.$host"
    done
    # shellcheck disable=SC2016
    printf '#!/bin/sh\ncd %q && exec nsenter -t "$(cat "$1.pid")" -n -m -u --wd=. sh -c "$2"\n' "$PWD" >rsh
    chmod +x rsh
    LAUNCH=(on 1 railhead run --hosts "host[1-$1]" --rsh "$PWD/rsh")
}

case_thousand_ranks() {
    local size small large _
    numbered_hosts 16
    for _ in {1..3}; do
        for size in 256 1024; do
            timed "of$size" "${LAUNCH[@]}" -n $size railhead check --seconds 0
        done
    done
    small=$(median of256.times) large=$(median of1024.times)
    row "1,024 ranks on 16 hosts" \
        "$(with_spread of1024.times) s, against $(with_spread of256.times) s for 256: $(compute "$large / $small") x" \
        "at most 5 x" "$large / $small <= 5"
}

case_start_with_encryption() {
    local level encrypted plain _
    numbered_hosts 4
    for _ in {1..7}; do
        for level in auto auth; do
            RAILHEAD_SECURITY=$level timed $level "${LAUNCH[@]}" -n 256 railhead check --seconds 0
        done
    done
    encrypted=$(median auto.times) plain=$(median auth.times)
    row "256 ranks on 4 hosts" \
        "$(with_spread auto.times) s, against $(with_spread auth.times) s with auth: $(compute "$encrypted / $plain") x" \
        "at most 1.5 x" "$encrypted / $plain <= 1.5"
}

case_cost_of_a_rank() {
    local size connections memory
    numbered_hosts 16
    for size in 256 1024; do
        timed census "${LAUNCH[@]}" -n $size field_census
        connections=$(figure census connections) memory=$(figure census private_kib)
        row "the costliest of $size ranks, with radix 16" "$connections connections, $memory KiB of private memory \
($(figure census others_kib) without rank 0, which took $(figure census root_ms) ms of processor time)" \
            "at most 20; under 4 MiB" "$connections <= 20 && $memory < 4096"
    done
}

case_simulated_ranks() {
    SIM_RANKS=10000 spawn sim sim_scale_test
    PATIENCE=900 reap sim
    row "simulated ranks" "$(grep ' ranks: ' sim.log | paste -s -d '|' | sed 's/|/<br>/g')" \
        "linear messages, logarithmic depth; with 1% killed, the rest agree" "$STATUS == 0"
}

holdings() { # NAME: its descriptors, and its resident KiB
    echo "$(find "/proc/${PID[$1]}/fd" -mindepth 1 | wc -l) $(awk '/^RssAnon:/ { print $2 }' "/proc/${PID[$1]}/status")"
}

# Each client finds the store by way of the server, and uses it. Every tenth ends without leaving.
serve_clients() { # COUNT
    PATIENCE=900 gives 0 clients field_client store.0 many "$1"
    sleep 2 # the time that a final status and a goodbye may take
}

case_long_lived_server() {
    local name early late heap
    declare -A before
    export RAILHEAD_KEY="a key for the benchmark" RAILHEAD_SERVER=127.0.0.1:7000
    spawn server railhead serve
    await said server '^railhead.0@'
    # The C library counts what its threads have cached as in use.
    GLIBC_TUNABLES=glibc.malloc.tcache_count=0 RAILHEAD_JOB=store spawn store field_store 1
    serve_clients 100
    heap=$(figure store heap_kib)
    for name in server store; do
        before[$name]=$(holdings $name)
    done
    serve_clients $((${CLIENTS:-10000} - 100))
    for name in server store; do
        read -ra early <<<"${before[$name]}"
        read -ra late <<<"$(holdings $name)"
        row "the $name after ${CLIENTS:-10,000} clients" \
            "${late[0]} descriptors and ${late[1]} KiB, against ${early[0]} and ${early[1]} after 100" \
            "as after 100" "${late[0]} <= ${early[0]} && ${late[1]} <= 1.1 * ${early[1]}"
    done
    row "the store's heap in use" "$(figure store heap_kib) KiB, against $heap after 100" "as after 100" \
        "$(figure store heap_kib) <= 1.1 * $heap"
    cue close
    succeeds store
    kill -TERM "${PID[server]}"
    succeeds server
}

run_case "$@"
