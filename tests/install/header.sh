#!/usr/bin/env bash
# These tests compile the public header by itself, under the warnings that a strict project turns on.
source "$(dirname "$0")/../field/harness/case.sh"
include=$(realpath "$(dirname "$0")/../../include")

case_header_is_clean_in_c11_and_cxx17_with_gcc_and_clang() {
    need gcc g++ clang clang++
    local compiler strict=(-fsyntax-only -Werror -Wall -Wextra -Wpedantic -Wconversion -Wsign-conversion -Wshadow -Wcast-qual -Wundef)
    printf '#include <railhead.h>\n#include <railhead.h>\n' >twice.c
    for compiler in gcc clang; do
        gives 0 compiler $compiler -std=c11 "${strict[@]}" -Wstrict-prototypes -I "$include" twice.c
    done
    for compiler in g++ clang++; do
        gives 0 compiler $compiler -std=c++17 "${strict[@]}" -I "$include" -x c++ twice.c
    done
}

run_case "$@"
