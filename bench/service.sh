#!/usr/bin/env bash
# This measures a name server with many names and clients, as a table:
#
#   BIN=build/bin [NAMES=100000] bench/service.sh [CASE...]
#
# NAMES is the middle one of three sizes. The stores are under TMPDIR, which should be on a real disk.
source "$(dirname "$0")/table.sh"
source "$(dirname "$0")/../tests/service/harness/etcd.sh"

export PATIENCE=1800
NAMES=${NAMES:-100000}
SIZES=($((NAMES / 10)) "$NAMES" $((NAMES * 10)))
CLIENTS_PER_HOST=1000
declare -A JOINING=() PUBLISHING=() WORKING=() LISTING=() RESIDENT=() # by size

# The server needs a descriptor for each.
clients_for() { # NAMES
    local wanted=$((($1 + 19) / 20)) most=$(($(ulimit -Hn) * 95 / 100))
    echo $((wanted < most ? wanted : most))
}

load_hosts() { seq -f 'load%g' $((($(clients_for "$1") + CLIENTS_PER_HOST - 1) / CLIENTS_PER_HOST)); } # NAMES

prepare_hosts() { # HOST...: besides the server's and the clients'
    local loads
    mapfile -t loads < <(load_hosts "${SIZES[-1]}")
    switched S "${loads[@]}" "$@"
    ulimit -n "$(ulimit -Hn)"
    export RAILHEAD_KEY="a key for the benchmark" RAILHEAD_SERVER=10.0.0.1:7000 RAILHEAD_SERVE_CAPACITY=4GiB
}

# A load that has failed ends the wait.
has_said() { # NAME PATTERN
    ! gone "${PID[$1]}" || fail "$1 has ended"
    said "$@" || { sleep 0.1 && false; }
}

server_mib() { awk "/^$1:/ { printf \"%.1f\", \$2 / 1024 }" "/proc/${PID[server]}/status"; } # FIELD
server_seconds() { awk "{ print (\$14 + \$15) / $(getconf CLK_TCK) }" "/proc/${PID[server]}/stat"; }

register_clients() { # NAMES
    local clients host first=0 since=$EPOCHREALTIME
    clients=$(clients_for "$1")
    for host in $(load_hosts "$1"); do
        start "$host" "$host" bench_service publish $first \
            $((clients - first < CLIENTS_PER_HOST ? clients - first : CLIENTS_PER_HOST)) "$clients" "$1"
        first=$((first + CLIENTS_PER_HOST))
    done
    for host in $(load_hosts "$1"); do
        await has_said "$host" '^registered'
    done
    JOINING[$1]=$(compute "$EPOCHREALTIME - $since")
}

publish_names() { # NAMES
    local host before
    before=$(server_seconds)
    cue go
    for host in $(load_hosts "$1"); do
        await has_said "$host" '"ended"'
        figure "$host" began >>"began$1"
        figure "$host" ended >>"ended$1"
    done
    rm go.cue
    WORKING[$1]=$(compute "$(server_seconds) - $before")
    PUBLISHING[$1]=$(compute "$(sort -g "ended$1" | tail -n 1) - $(sort -gr "began$1" | tail -n 1)")
}

list_names() { # NAMES
    start list load1 bench_service list
    succeeds list
    equal "$(figure list names)" $((($1 + 9) / 10))
    sed -En 's/.*"ms": ([.0-9]+).*/\1/p' list.log >list.times
    LISTING[$1]=$(median list.times)
}

stop_all() { # NAMES
    local name
    for name in server $(load_hosts "$1"); do
        kill -KILL "${PID[$name]}" || true
        reap "$name"
    done 2>/dev/null
}

# Only the middle size has targets.
sized_row() { # NAMES CASE FIGURES TARGET COMPARISON
    if (($1 == 100000)); then row "${@:2}"; else echo "| $2 | $3 | | |"; fi
}

measure() { # STORE NAMES
    local size=$2 clients rate
    clients=$(clients_for "$size")
    serve_on server S
    register_clients "$size"
    publish_names "$size"
    list_names "$size"
    RESIDENT[$size]=$(server_mib VmRSS) rate=$(compute "$size / ${PUBLISHING[$size]}")
    sized_row "$size" "$1: $size names and $clients clients" "${RESIDENT[$size]} MiB resident \
($(server_mib VmHWM) at most); registered in ${JOINING[$size]} s" "under 200 MiB" "${RESIDENT[$size]} < 200"
    sized_row "$size" "$1: listing $((size / 10)) of them" "$(with_spread list.times) ms" \
        "under 100 ms" "${LISTING[$size]} < 100"
    sized_row "$size" "$1: publishing them" "${rate%.*} a second; ${PUBLISHING[$size]} s, and ${WORKING[$size]} s of the \
server's processor time" "at least 10,000 a second" "$rate >= 10000"
    stop_all "$size"
}

growth() { # STORE SMALL LARGE
    local listing publishing
    listing=$(compute "${LISTING[$3]} / ${LISTING[$2]}") publishing=$(compute "${PUBLISHING[$3]} / ${PUBLISHING[$2]}")
    row "$1: from $2 names to $3" "listing $listing x, publishing $publishing x; registering \
$(compute "${JOINING[$3]} / ${JOINING[$2]}") x, for $(compute "$(clients_for "$3") / $(clients_for "$2")") x the clients" \
        "the first two at most 15 x" "$listing <= 15 && $publishing <= 15"
}

measure_sizes() { # STORE
    local size
    for size in "${SIZES[@]}"; do
        XDG_STATE_HOME=$PWD/state$size RAILHEAD_ETCD_PREFIX=/bench$size/ measure "$1" "$size"
    done
    growth "$1" "${SIZES[0]}" "${SIZES[1]}"
    growth "$1" "${SIZES[1]}" "${SIZES[2]}"
}

case_file() {
    prepare_hosts
    measure_sizes "a file on $(findmnt -no FSTYPE -T . | tail -n 1)"
}

case_etcd() {
    if ! command -v etcd >/dev/null; then
        echo "| etcd | not installed | | |"
        return
    fi
    prepare_hosts E1 E2 E3
    etcd_cluster E1 E2 E3
    measure_sizes etcd
}

run_case "$@"
