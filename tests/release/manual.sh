#!/usr/bin/env bash
# These tests check the generated manual pages, and completion.
source "$(dirname "$0")/../field/harness/case.sh"
checkout=$(realpath "$(dirname "$0")/../..")
: "${BUILD:?}"

case_manual_has_every_function_option_and_setting() {
    need groff help2man lowdown
    local page name
    for page in "$BUILD"/man/man?/railhead*; do
        groff -t -man -ww -Tascii -P-cbou -rLL=200n "$page" >"${page##*/}.text" 2>>warnings.log
    done
    equal "$(<warnings.log)" ""

    while read -r name; do
        page=$(sed 's|^\.so man3/||' "$BUILD/man/man3/$name.3")
        grep -q "[ *]$name(" "$page.text" || fail "$page lacks $name"
    done < <(nm -D --defined-only "$BUILD/lib/librailhead.so" | sed -En 's/.* T (rh_\w+).*/\1/p' | sed 's/_abi$//')

    while read -r page name _; do
        grep -Eq -- "^ +(-., )?$name\b" "railhead-$page.1.text" || fail "railhead-$page.1 lacks $name"
    done <"$checkout/tests/compatibility/baseline/options.txt"

    for name in $(railhead config --reference | awk -F '`' '/^\| `/ { print $2 }'); do
        grep -Eq "^ {7}$name( |$)" railhead.5.text || fail "railhead.5 lacks $name"
    done
}

offers() { # EXPECTED WORD...: where the last word is being typed
    COMP_WORDS=(railhead "${@:2}")
    COMP_CWORD=$(($# - 1))
    _railhead railhead || true
    equal "${COMPREPLY[*]}" "$1"
}

case_completion() {
    source "$checkout/packaging/completion.bash"
    touch job.yaml
    mkdir jobs
    offers keygen key
    offers "--hosts --hostfile" run -n 2 --host
    offers job.yaml run --config job.
    offers job.yaml run --config = job.
    offers jobs run -C jo
    offers "" run -n ""
    offers --tag run --hosts a : 4 --ta
    offers "" run --bind ./train --ta
    offers "bandwidth barrier" bench --size 8 ba
    offers job.yaml config job.
    offers health hea
    offers list li
    offers --ready health --r
    offers --prometheus status --p
    offers --if-version publish --if
    offers --watch list --json --w
    offers --json list --watch --j
    offers "" nonsense --
}

run_case "$@"
