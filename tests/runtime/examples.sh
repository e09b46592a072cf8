#!/usr/bin/env bash
# The examples of each plane alone.
source "$(dirname "$0")/../field/harness/case.sh"

case_own_protocol() {
    gives 0 job railhead run -n 3 own_protocol
    says job '\.0 heard: this is rank 2$' '\.1 heard: this is rank 0$' '\.2 heard: this is rank 1$'
}

case_own_rails() {
    gives 0 example own_rails
    says example '^1000 numbers arrived in order, over 4 rails$'
}

run_case "$@"
