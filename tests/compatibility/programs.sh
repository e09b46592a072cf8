#!/usr/bin/env bash
# The programs and files of 0.1.0 work with today's library. Those in 0.1.0/ are copies, and never change.
source "$(dirname "$0")/../field/harness/case.sh"
here=$(realpath "$(dirname "$0")")
old=$here/0.1.0

# The copies end in .txt, so that no formatter or linter touches them.
build() { # HEADER PROGRAM...
    need cc
    local libraries program sanitizers
    libraries=$(realpath "$BIN_FOLDER/../lib")
    sanitizers=$(sed -n 's/^RAILHEAD_SANITIZE:[A-Z]*=//p' "$BIN_FOLDER/../CMakeCache.txt")
    cp "$1" railhead.h
    for program in "${@:2}"; do
        cc -Wall -Werror ${sanitizers:+"-fsanitize=$sanitizers"} -I . -x c "$old/$program.c.txt" -o "$program" \
            -L "$libraries" -Wl,-rpath,"$libraries" -lrailhead
    done
}

examples_run() { # HEADER
    build "$1" hello heat farm
    RAILHEAD_JOB=old gives 0 hello railhead run -n 2 ./hello
    says hello '^old.0: hello from old.1$' '^old.1: hello from old.0$'
    gives 0 heat railhead run -n 4 ./heat
    gives 0 farm railhead run -n 3 ./farm
    says farm 78498
}

case_old_examples_run_with_their_own_header() { examples_run "$old/railhead.h.txt"; }
case_old_examples_run_with_the_new_header() { examples_run "$here/../../include/railhead.h"; }

case_yaml_of_the_old_manual_loads() {
    local file
    cp "$old"/*.yaml .
    cp "$here/inputs/keygen.txt" train.key
    cp "$here/inputs/keygen.txt" ring.key
    for file in *.yaml; do
        gives 0 "$file" railhead config "$file"
    done
}

# A stand-in for ssh runs every rank on this host.
# shellcheck disable=SC2016 # the stand-in and the ranks expand their own variables
case_host_file_of_the_old_manual_places_the_same_ranks() {
    printf '#!/bin/sh\nPLACE=$1 exec sh -c "$2"\n' >rsh
    chmod +x rsh
    RAILHEAD_NETWORK_INCLUDE=lo gives 0 job railhead run --rsh "$PWD/rsh" --hostfile "$old/hosts.txt" sh -c 'echo "$RAILHEAD_RANK $PLACE"'
    equal "$(sort -n job.log | cut -d ' ' -f 2 | xargs)" "node1 node1 node1 me@node2 me@node2 node03 node04 fd00::1"
}

# The file of a rank's address is one line with its URI, which a program may also write or read itself.
case_address_file_leads_to_rank_0() {
    build "$old/railhead.h.txt" hello
    export RAILHEAD_JOB=old RAILHEAD_SIZE=2 RAILHEAD_KEY_FILE=$here/inputs/keygen.txt RAILHEAD_NETWORK_INCLUDE=lo
    RAILHEAD_RANK=0 RAILHEAD_SHARED_DIRECTORY=first RAILHEAD_URI_FILE=uri spawn zero ./hello
    await test -s uri
    mkdir second
    grep -Eo '^old\.0@tcp://127\.0\.0\.1:[0-9]+' uri >second/old.0
    RAILHEAD_RANK=1 RAILHEAD_SHARED_DIRECTORY=second gives 0 one ./hello
    succeeds zero
}

BIN_FOLDER=$(realpath "${BIN:?must name the folder that holds railhead}")
run_case "$@"
