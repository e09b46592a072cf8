#!/usr/bin/env bash
# Includes point one way, and the two planes never meet. This asks the compiler, with each module's real
# search path, which comes in SEARCH_PATH_<module>.
source "$(dirname "$0")/../field/harness/case.sh"
top=$(realpath "$(dirname "$0")/../..")
modules=(base config proto oob dataplane collective runtime cli)

sees() { # MODULE OTHER
    local search_path=SEARCH_PATH_$1
    printf '#if !__has_include("%s/CMakeLists.txt")\n#error\n#endif\n' "$2" >probe.c
    CPATH=${!search_path} "${CC:?}" -E probe.c >/dev/null 2>&1
}

sees_only() { # MODULE OTHER...
    local other
    sees "$1" "$1" || fail "$1 does not even see itself"
    for other in "${modules[@]}"; do
        [[ " $* " == *" $other "* ]] || ! sees "$1" "$other" || fail "$1 can include from $other"
    done
}

case_planes_cannot_include_each_other() {
    sees_only oob proto config base
    sees_only dataplane proto config base
    sees runtime oob
    sees runtime dataplane
}

case_no_module_sees_one_above_it() {
    sees_only base
    sees_only config base
    sees_only proto base
    sees_only collective proto base
    sees_only runtime oob dataplane collective proto config base
}

case_no_include_goes_round_the_search_path() {
    local status=0
    grep -rnE '^ *# *include *["<](/|.*\.\./)' "${modules[@]/#/$top/}" || status=$?
    equal "$status" 1 # nothing was found, and nothing went wrong
}

run_case "$@"
