#!/usr/bin/env bash
# The sample launcher, as docs/starting/own.md prints it. A stand-in for ssh runs every rank on this host.
# shellcheck disable=SC2016 # the ranks expand their own variables
source "$(dirname "$0")/../field/harness/case.sh"
page=$(realpath "$(dirname "$0")/../../docs/starting/own.md")

prepare() { # RANK'S SCRIPT
    sed -n '/^#!/,/^```/{/^```/q;p}' "$page" >launch
    printf '#!/bin/sh\nexec sh -c "$2"\n' >ssh
    printf '#!/bin/sh\n%s\n' "$1" >program
    chmod +x launch ssh program
    PATH=$PWD:$PATH
}

case_sample_launcher_gives_each_rank_its_variables() {
    prepare 'echo "$RAILHEAD_RANK $RAILHEAD_SIZE $RAILHEAD_ROOT ${#RAILHEAD_KEY}"'
    gives 0 job ./launch program a b c
    equal "$(sort job.log)" "$(printf '%d 3 a:7000 64\n' 0 1 2)"
}

case_sample_launcher_fails_when_every_rank_does() {
    prepare 'exit 3'
    gives 3 job ./launch program a b
}

case_sample_launcher_ends_the_others_when_one_fails() {
    prepare 'if [ "$RAILHEAD_RANK" = 0 ]; then echo $$ >pid; exec sleep 200; fi
        until [ -s pid ]; do sleep 0.02; done; exit 5'
    gives 5 job ./launch program a b
    await gone "$(cat pid)"
}

run_case "$@"
