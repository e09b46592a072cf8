# shellcheck shell=bash
# Test cases as shell functions. A script sources this file, defines functions named case_NAME, and ends with
# `run_case "$@"`. Run one with:  BIN=build/dev/bin bash SCRIPT NAME
#
# A case runs in an empty directory with $BIN on its PATH, and fails at the first command that does. Each
# process that it starts has a name, and writes to NAME.log; a failure prints all the logs.
set -euo pipefail

PATIENCE=${PATIENCE:-90} # seconds, for any one wait
declare -A PID=()

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# CI must run every case, so there a missing tool or right is a failure.
skip() {
    [[ -z ${CI:-} ]] || fail "cannot run in CI: $*"
    echo "skipped: $*"
    exit 77
}

need() { # PROGRAM...
    local program
    for program; do
        command -v "$program" >/dev/null || skip "$program is not installed"
    done
}

await() { # COMMAND...: until it succeeds
    local deadline=$((SECONDS + PATIENCE))
    until "$@"; do
        ((SECONDS < deadline)) || fail "waited $PATIENCE s for: $*"
        sleep 0.02
    done
}

# ---- Processes ----

spawn() { # NAME COMMAND...: in the background, as ${PID[NAME]}
    local name=$1
    shift
    : >"$name.log"
    "$@" >>"$name.log" 2>&1 &
    PID[$name]=$!
}

gone() { # PID: it has exited, whether or not it is reaped
    local stat
    ! { read -r stat <"/proc/$1/stat"; } 2>/dev/null || [[ ${stat##*) } == Z* ]]
}

stopped() { # PID: it exists, and all its threads are
    local states
    states=$(grep -hs '^State:' "/proc/$1"/task/*/status) && ! grep -qv stopped <<<"$states"
}

reap() { # NAME: waits for it, and sets STATUS
    await gone "${PID[$1]}"
    STATUS=0
    wait "${PID[$1]}" 2>/dev/null || STATUS=$?
    unset "PID[$1]"
}

exits() { # STATUS NAME...
    local wanted=$1 name
    (($# > 1)) || fail "no process is named"
    for name in "${@:2}"; do
        reap "$name"
        ((STATUS == wanted)) || fail "$name exited with $STATUS, not $wanted"
    done
}

succeeds() { exits 0 "$@"; } # NAME...
fails() { exits 1 "$@"; }    # NAME...

gives() { # STATUS NAME COMMAND...: runs it to its end
    spawn "${@:2}"
    exits "$1" "$2"
}

cue() { : >"$1.cue"; } # NAME: tells the rank programs to go on

# ---- What they wrote ----

said() { grep -Eq -- "$2" "$1.log"; } # NAME PATTERN

says() { # NAME PATTERN...: each matches some line
    local pattern
    (($# > 1)) || fail "no pattern is given for $1"
    for pattern in "${@:2}"; do
        [[ $pattern ]] || fail "a pattern for $1 is empty"
        said "$1" "$pattern" || fail "$1 did not say: $pattern"
    done
}

never_says() { # NAME PATTERN...: its log exists, and no line matches any
    local pattern status
    (($# > 1)) || fail "no pattern is given for $1"
    for pattern in "${@:2}"; do
        [[ $pattern ]] || fail "a pattern for $1 is empty"
        status=0
        said "$1" "$pattern" || status=$?
        ((status != 0)) || fail "$1 said: $pattern"
        ((status == 1)) || fail "cannot search $1.log for: $pattern"
    done
}

figure() { # NAME KEY: a number from its last line of JSON
    sed -En "s/^\{(.*, )?\"$2\": ([-+.e0-9]+).*/\2/p" "$1.log" | tail -n 1 | grep .
}

# To awk, a word is zero and "- 5 < 1" is true, so a figure that is missing or garbled must not get that far.
holds() { # COMPARISON of numbers, such as "2.5 > 1 && 3 - 1 == 2"
    local number='[ (]*-?[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?[ )]*'
    local sum="$number([-+*/%]$number)*"
    local comparison="$sum([<>]=?|[=!]=)$sum"
    local whole="^$comparison((&&|\|\|)$comparison)*$"
    [[ $1 =~ $whole ]] || fail "this is no comparison of numbers: $1"
    awk "BEGIN { exit !($1) }" || fail "this does not hold: $1"
}

equal() { # ACTUAL EXPECTED
    [[ $1 == "$2" ]] || fail "got \"$1\", not \"$2\""
}

finds_nothing() { # COMMAND...: it succeeds, and prints nothing
    local found
    found=$("$@") || fail "this failed: $*"
    equal "$found" ""
}

# ---- Running a case ----

end_case() {
    local status=$? log
    disown -a # or the shell would report each kill
    ((${#PID[@]} == 0)) || kill -KILL "${PID[@]}" 2>/dev/null || true
    # A process that was expected to fail may have failed for a worse reason.
    if grep -Eqs 'Sanitizer|runtime error:' -- *.log; then
        status=1
    fi
    if ((status != 0 && status != 77)); then
        for log in *.log; do
            [[ ! -s $log ]] || { echo "---- $log" && tail -n 100 "$log"; }
        done
    fi
    cd / && rm -rf "$WORK"
    exit "$status"
}

begin_case() {
    PATH=$(realpath "${BIN:?must name the folder that holds railhead}"):$PATH:/usr/sbin:/sbin
    unset "${!RAILHEAD_@}"
    WORK=$(mktemp -d)
    cd "$WORK"
    export XDG_CONFIG_HOME=$WORK/config # where no key is installed
    export XDG_STATE_HOME=$WORK/state
    set -E
    trap end_case EXIT
    trap 'echo "FAILED: ${BASH_SOURCE[0]}:$LINENO: $BASH_COMMAND" >&2' ERR
}

run_case() { # NAME
    declare -F "case_${1:-}" >/dev/null || fail "name a case: $(compgen -A function case_ | cut -c 6- | xargs)"
    begin_case
    "case_$1"
}
