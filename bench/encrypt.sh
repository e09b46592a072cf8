#!/usr/bin/env bash
# This prints what `security: encrypt` costs on TCP over loopback, as a table:
#
#   BIN=build/bin [ROUNDS=5] bench/encrypt.sh [CASE...]
source "$(dirname "$0")/table.sh"

note() { # NAME COMMAND...: adds its figure to NAME.values
    "${@:2}" >"$1.log" 2>&1
    figure "$1" value >>"$1.values"
}

bench() { RAILHEAD_LINKS=tcp RAILHEAD_SECURITY=$1 railhead run -n 2 railhead bench "$2" --size "$3" --json; }

# The two sides take turns, and the ratio is the median over those turns.
compare() { # "COMMAND" "COMMAND": sets ONE, OTHER and RATIO
    local round
    for ((round = 0; round < ${ROUNDS:-5}; round++)); do
        # shellcheck disable=SC2086 # each is a list of words
        { note one $1 && note other $2; }
    done
    paste one.values other.values | awk '{ printf "%.2f\n", $1 / $2 }' >ratios
    ONE=$(printf %.1f "$(median one.values)") OTHER=$(printf %.1f "$(median other.values)") RATIO=$(median ratios)
}

case_latency() {
    compare "bench encrypt latency 8" "bench auth latency 8"
    row "latency of 8 bytes" "$ONE us, against $OTHER with auth: $RATIO x" "at most 1.3 x" "$RATIO <= 1.3"
}

case_bandwidth() {
    compare "bench encrypt bandwidth 1048576" bench_openssl
    row "bandwidth of 1 MiB messages" "$ONE MB/s, against $OTHER for bare OpenSSL: $RATIO x" "at least 0.9 x" \
        "$RATIO >= 0.9"
}

run_case "$@"
