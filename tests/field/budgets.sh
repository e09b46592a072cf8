#!/usr/bin/env bash
# What a process really grows by, against the budgets of 32 MiB.
source "$(dirname "$0")/harness/field.sh"

stays_within() { # in|out PEERS KIB_FOR_EACH LINKS SIZE...
    local size
    hosts A
    for size in "${@:5}"; do
        RAILHEAD_LINKS=$4 start job A railhead run -n $(($2 + 1)) field_budget "$1" "$size"
        succeeds job
        echo "$size bytes: $(<job.log)"
        holds "$(figure job counted_mib) >= 8"
        # A sanitizer's own memory grows with the program's.
        sanitized || holds "$(figure job grown_mib) <= 32 + $2 * $3 / 1024"
    done
}

# Small, just past a step of the pool's sizes, and announced.
receiver_stays_within() { stays_within in "$1" 64 "$2" 8 4000 200000; } # SENDERS LINKS

case_receive_budget_holds_for_8_senders_by_shm() { receiver_stays_within 8 shm; }
case_receive_budget_holds_for_8_senders_by_tcp() { receiver_stays_within 8 tcp; }
case_receive_budget_holds_for_64_senders_by_shm() { receiver_stays_within 64 shm; }
case_receive_budget_holds_for_64_senders_by_tcp() { receiver_stays_within 64 tcp; }

# Blocks that were acknowledged meanwhile would stay in the cache, which has a limit of its own.
case_replay_budget_holds_for_64_receivers() {
    RAILHEAD_POOL_CACHE=0 RAILHEAD_DATA_RECEIVE_BUDGET=1MiB stays_within out 64 256 shm 8 4100
}

run_case "$@"
