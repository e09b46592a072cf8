# For tests written in bash. Source this, define functions whose names begin with test_, and end with
# run_tests. Each runs in an empty folder of its own, with no RAILHEAD_* variable, and fails at the first
# command that does.
# shellcheck shell=bash
set -uo pipefail
unset "${!RAILHEAD_@}"

# shellcheck disable=SC2034
source_folder=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
    printf '%s\n' "$*" >&2
    exit 1
}

# Leaves the command's output in the files out and err.
expect_exit() { # STATUS COMMAND...
    local status=0
    "${@:2}" >out 2>err || status=$?
    ((status == $1)) || fail "${*:2}: exit status $status, not $1"$'\n'"$(cat out err)"
}

expect_text() { # FILE TEXT
    grep -qF -- "$2" "$1" || fail "$1 lacks \"$2\":"$'\n'"$(cat "$1")"
}

expect_no_text() { # FILE TEXT
    ! grep -F -- "$2" "$1" || fail "$1 has \"$2\""
}

run_tests() {
    local name status failures=0
    for name in $(compgen -A function test_); do
        mkdir "$scratch/$name"
        # Not inside an `if`, which would turn -e off.
        (
            set -e
            cd "$scratch/$name"
            "$name"
        )
        status=$?
        if ((status == 0)); then echo "ok      ${name#test_}"; else echo "FAILED  ${name#test_}"; fi
        failures=$((failures + (status != 0)))
    done
    [[ -v name ]] && ((failures == 0))
}
