# shellcheck shell=bash
# This serves a benchmark script whose functions case_NAME each print rows of one table. Sourcing this runs the cases that
# the command line names, or all, each in namespaces of its own on the harness of the field tests.
if [[ -z ${ONE_CASE:-} ]]; then
    (($#)) || mapfile -t all < <(sed -En 's/^case_([a-z_]+)\(\).*/\1/p' "$0")
    printf '%s\n' '| case | measured | target | |' '|---|---|---|---|'
    outcome=0
    for name in "$@" "${all[@]}"; do
        ONE_CASE=1 BIN=${BIN:-$(dirname "$0")/../build/bin} bash "$0" "$name" || outcome=1
    done
    exit $outcome
fi
source "$(dirname "${BASH_SOURCE[0]}")/../tests/field/harness/field.sh"
source "$(dirname "${BASH_SOURCE[0]}")/statistics.sh"

row() { # CASE FIGURES TARGET COMPARISON
    echo "| $1 | $2 | $3 | $(awk "BEGIN { print ($4) ? \"met\" : \"MISSED\" }") |"
}

compute() { awk "BEGIN { printf \"%.3f\", $1 }"; } # EXPRESSION
