#!/usr/bin/env bash
# What railhead run sends through its remote shell. No wire joins the launcher's host A to the agent's host B, so the
# stream cannot move to a tunnel, however long a case takes.
# shellcheck disable=SC2016 # the ranks expand their own variables
source "$(dirname "$0")/../field/harness/field.sh"

# The remote shell ./rsh passes each direction through a filter. It ends with the agent.
filtering_rsh() { # TO_AGENT FROM_AGENT
    printf '%s\n' '#!/bin/bash' "exec 3<&0; nsenter -t ${HOST[B]} -n sh -c \"\$2\" < <({ $1; } <&3) | { $2; }" >rsh
    chmod +x rsh
}

# The rank waits past the time at which the launcher tries for a tunnel.
case_rsh_carries_nothing_in_the_clear() {
    hosts A B
    filtering_rsh 'tee down' 'tee up'
    { echo secret input && seq 100000; } >input
    on A railhead run --rsh ./rsh --hosts far -x 'WORD=secret variable' \
        sh -c 'echo "$RAILHEAD_KEY" >key; echo "$WORD, $0" >&2; sleep 0.5; cat' 'secret argument' <input >output 2>job.log
    cmp input output
    says job '^secret variable, secret argument$'
    grep -Eqx '[0-9a-f]{64}' key
    holds "$(wc -c <down) > $(wc -c <input) && $(wc -c <up) > $(wc -c <input)"
    equal "$(grep -laE "$(<key)|secret|RAILHEAD_|^99999$" down up)" ''
}

case_bytes_that_rsh_alters_end_the_job() {
    hosts A B
    local alter='dd bs=1 count=20000 status=none; stdbuf -o0 tr a b'
    seq 100000 >input
    filtering_rsh cat "$alter"
    gives 1 job on A railhead run --rsh ./rsh --hosts far sh -c 'cat input; exec sleep 1000'
    says job 'lost far, .*brought bytes that railhead there did not send'
    filtering_rsh "$alter" cat
    gives 1 job on A sh -c 'railhead run --rsh ./rsh --hosts far sh -c "cat >output; exec sleep 1000" <input'
    says job 'lost far' 'what the launcher sent was altered on the way'
}

run_case "$@"
