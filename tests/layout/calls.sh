#!/usr/bin/env bash
# Calls between folders point one way. This asks the objects which symbols they define and which they use.
source "$(dirname "$0")/../field/harness/case.sh"
top=$(realpath "$(dirname "$0")/../..")
modules=(base config proto oob dataplane collective runtime cli)
shopt -s nullglob # some sources are left out of a build

symbols() { # NM_OPTION MODULE...: prints "SYMBOL FOLDER" for the objects of every source file
    local module source objects
    for module in "${@:2}"; do
        objects=()
        while read -r source; do
            objects+=("${BUILD:?}/$module"/CMakeFiles/*.dir/"$source.o")
        done < <(find "$top/$module" -name '*.c' -printf '%P\n')
        "${NM:?}" --portability --print-file-name --extern-only "$1" "${objects[@]}" |
            sed -E "s|^.*\.dir(.*)/[^/]*: ([^ ]*).*|\2 $module\1|"
    done | grep -v '^\(_\|main \)' | sort -u -k 1b,1 -k 2
}

calls() { # MODULE...: prints "CALLER CALLEE" for folders
    join -o 1.2,2.2 <(symbols --undefined-only "$@") <(symbols --defined-only "$@") | sort -u
}

# The provider is linked apart, and may use the same names for things of its own.
case_no_circle_of_calls_crosses_a_folder() {
    { calls "${modules[@]}" && calls provider; } >folders
    grep -qx 'oob/job oob/dial' folders || fail "the objects were not read"
    tsort folders >/dev/null
}

case_no_folder_has_more_than_a_dozen_sources() {
    equal "$(cd "$top" && find "${modules[@]}" provider -name '*.c' -printf '%h\n' | sort | uniq -c | awk '$1 > 12')" ''
}

run_case "$@"
