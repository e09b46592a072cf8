#!/usr/bin/env bash
# railhead status, on jobs whose troubles are known.
source "$(dirname "$0")/harness/field.sh"
need jq

stuck() { # "HOST..." DEED...
    local name
    job "$(wc -w <<<"$1")"
    ranks "$1" field_stuck "${@:2}"
    for name in "${!PID[@]}"; do
        await said "$name" '^ready'
    done
}

uri_of() { sed -n 's/^ready as //p' "$1.log"; } # NAME

halt() { # NAME
    kill -STOP "${PID[$1]}"
    await stopped "${PID[$1]}"
}

# The ranks that a finding points at, and the ranks' states.
QUERIES='def blamed(kind): [.findings[] | select(.kind == kind) | .ranks]; def states: [.ranks[].state] | join(" ");'

shown() { jq -e "$QUERIES $1" status.log >/dev/null; } # QUERY

# A job takes a moment to get stuck, so this is awaited. It sets STATUS.
shows() { # HOST QUERY [ARGUMENT...]
    STATUS=0
    on "$1" env -u RAILHEAD_ROOT -u RAILHEAD_JOB railhead status --json --stuck 0.1 "${@:3}" >status.log || STATUS=$?
    shown "$2"
}

ask() { # STATUS HOST [ARGUMENT...]: for people, with nothing in the environment
    start table "$2" env -i "$(command -v railhead)" status "${@:3}"
    exits "$1" table
}

prints() { # HOST PATTERN: the same as shows, for people
    on "$1" env -i "$(command -v railhead)" status --stuck 0.1 >table.log || true
    said table "$2"
}

case_status_of_a_healthy_job_needs_no_arguments_and_leaves_no_trace() {
    hosts A
    mkdir scratch
    ask 3 A
    says table 'no job of yours runs on this host'
    TMPDIR=$PWD/scratch start job A railhead run -n 3 field_steady
    await said job running
    await shows A 'states == "running running running" and .ranks[1].peers[0].rails[0].bytes_sent > 0 and
                   ([.ranks[].peers[].rails[].sent_per_s] | add) > 0'
    equal "$STATUS" 0
    shown '.ok and .size == 3 and .ranks[2].host == "hostA" and .ranks[2].reconnects == 0'
    equal "$(<"/proc/$(jq '.ranks[2].pid' status.log)/comm")" field_steady
    start watch A railhead status --watch --timeout 30
    await said watch '^ok: job job-.*, 3 ranks'
    cue stop
    succeeds job
    await said watch '^the job has ended'
    succeeds watch
    never_says job 'strays|warning'
    finds_nothing on A find scratch /dev/shm -mindepth 1
    finds_nothing on A ss -Hxl
}

# Ranks 1 and 2 have their tags wrong. The others only wait behind them.
case_status_names_the_ranks_in_a_deadlock() {
    pair
    stuck "A B B A" recv:1 recv:2 send:1 fence
    await shows B 'blamed("deadlock") == [[1, 2]] and blamed("fence") == [[0, 1, 2]]'
    equal "$STATUS" 1
    shown '.ranks[1] | .pending[0].peer == 2 and .pending[0].tag == "0x7" and .unmatched == [{peer: 2, tag: "0x8"}]'
    ask 1 A --stuck 0.1 --timeout 30
    says table '^deadlock: rank 1 waits for rank 2, which waits for rank 1$' '^TROUBLE: job train, 4 ranks: 4 waiting$' \
        "^ +2 +hostB +${PID[rank2]} +waiting" '^ +0 +train.1 on hostB +connected +tcp e0 +10\.0\.0\.2:' \
        '^ +2 +waits .* a send to train.1 on hostB with tag 0x8 waits for a matching receive' \
        '^ +1 +holds +a message from peer 2 with tag 0x8 has no matching receive'
}

# Each rank sends tag 8, and waits for tag 7.
names_the_tags() { # WAY
    pair
    stuck "A B" "$1:1" "$1:0"
    await shows A 'blamed("deadlock") == [[0, 1]] and blamed("mismatch") == [[0], [1]]'
    equal "$STATUS" 1
    shown '.ranks[0].waits[0] | .peer == 1 and .awaited == [{peer: 1, tag: "0x7"}] and .arrived == [{peer: 1, tag: "0x8"}]'
    await prints A '^mismatch: rank 0 on hostA .* waits for tag 0x7 from peer 1, but has received tag 0x8 from peer 1,'
    says table '^ +1 +(waits|polls) .* a receive from train.0 on hostA with tag 0x7 has no matching message'
}

case_status_names_the_tags_under_wait() { names_the_tags wait; }
case_status_names_the_tags_under_wait_any() { names_the_tags any; }
case_status_names_the_tags_under_wait_all() { names_the_tags all; }
case_status_names_the_tags_under_a_queue() { names_the_tags queue; }
case_status_names_the_tags_under_short_waits() { names_the_tags slices; }
case_status_names_the_tags_under_short_reads_of_a_queue() { names_the_tags queue-slices; }
case_status_names_the_tags_under_tests() { names_the_tags test; }
case_status_names_the_tags_under_poll() { names_the_tags poll; }
case_status_names_the_tags_under_busy_polling() { names_the_tags busy-poll; }
case_status_names_the_tags_under_the_descriptor() { names_the_tags descriptor; }

case_status_names_whom_a_polling_rank_waits_for_without_alarm() {
    pair
    stuck "A B" test:1 sleep
    await shows A 'states == "polling idle" and blamed("holdup") == [[1]] and .ranks[0].waits[0].polls'
    equal "$STATUS" 0
}

block() { # HOST HOST ADDRESS ADDRESS: from each other
    filter "$1" "ip saddr $4 drop"
    filter "$2" "ip saddr $3 drop"
}

# Ranks 1 and 3 have had no rail. The first answer that shows the send must not be ok.
case_status_names_the_addresses_that_a_rank_dials_in_vain() {
    switched A B C
    block B C 10.0.0.2 10.0.0.3
    RAILHEAD_TIMEOUTS_PEER=10m stuck "A B A C" sleep late:3 sleep
    cue send
    await shows A '.ranks[1].dials[0].peer == 3' --stuck 600 --timeout 30
    equal "$STATUS" 1
    shown '.findings[0] | .kind == "cut" and .ranks == [1, 3] and
           any(.addresses[]; (.address | startswith("10.0.0.3:")) and (.outcome | startswith("no answer")))'
    ask 1 A --timeout 30
    says table '^cut: rank 1 on hostB .* to rank 3 on hostC' '^  10\.0\.0\.3:[0-9]+  no answer' \
        '^ +1 +dials .* train.3 on hostC at 10\.0\.0\.3:[0-9]+: no answer'
}

# Whether the rail still stands or is being replaced, the address is named.
case_status_names_the_address_of_a_rail_that_a_firewall_cuts() {
    switched A B C
    RAILHEAD_TIMEOUTS_PEER=10m stuck "A B C" sleep late:2 sleep
    block B C 10.0.0.2 10.0.0.3
    cue send
    await shows A '.ranks[1].pending_count == 1'
    shows A 'any(.findings[] | select(.kind == "cut") | .addresses[]; .address | startswith("10.0.0.3:"))' --timeout 30
    equal "$STATUS" 1
}

case_status_counts_a_wait_as_stuck_only_after_the_given_time() {
    pair
    stuck "A B" recv:1 recv:0
    await shows A 'blamed("deadlock") == [[0, 1]]'
    shows A '.findings == [] and states == "waiting waiting"' --stuck 600 --timeout 30
    equal "$STATUS" 0
}

case_status_names_a_late_rank_without_alarm() {
    pair
    stuck "A B B" fence sleep fence
    await shows A 'blamed("fence") == [[1]] and states == "waiting idle waiting"'
    equal "$STATUS" 0
    cue wake
    succeeds rank{0..2}
}

# Rank 1 relays for ranks 3 and 4, and is the first that host B would ask.
case_status_names_a_stopped_rank_and_sees_past_it() {
    pair
    RAILHEAD_TREE_RADIX=2 stuck "A B A A B" recv:3 sleep fence recv:1 fence
    halt rank1
    local host
    for host in A B; do
        await shows $host 'states == "waiting unresponsive waiting waiting waiting" and blamed("holdup") == [[1]]'
        equal "$STATUS" 1
        shown "blamed(\"unresponsive\") == [[1]] and blamed(\"deadlock\") == [] and .ranks[1].pid == ${PID[rank1]}"
    done
    shown '.findings[] | select(.kind == "holdup") | .text | endswith("holds up ranks 0 and 3")'
    shows A '.error | contains("the process does not answer")' "$(uri_of rank1)"
    equal "$STATUS" 3
}

case_status_tells_dead_from_cut_off() {
    switched A B C
    RAILHEAD_TIMEOUTS_PEER=10m stuck "A B C A" sleep
    kill -KILL "${PID[rank1]}"
    filter C 'iifname e0 drop'
    await shows A 'states == "idle lost unreachable idle"'
    equal "$STATUS" 1
    shown '.ranks[2].cause | test("10.0.0.3:[0-9]+: no answer")'
}

case_status_names_a_cut_pair() {
    switched A B C
    RAILHEAD_TIMEOUTS_PEER=2s stuck "A B C" sleep
    filter B 'ip saddr 10.0.0.3 drop'
    filter C 'ip saddr 10.0.0.2 drop'
    reset_connections B dst 10.0.0.3 >/dev/null
    await shows A 'blamed("cut") | index([[1, 2]])'
    equal "$STATUS" 1
}

case_status_watches_a_job_beyond_one_rank_and_beside_a_file_of_its_name() {
    pair
    stuck "A A" sleep
    echo "no YAML: [" >train
    start whole A env -i "$(command -v railhead)" status --watch --timeout 30
    start one A env -i "$(command -v railhead)" status --watch --timeout 30 "${PID[rank1]}"
    await said whole '2 ranks'
    await said one '2 ranks'
    kill -KILL "${PID[rank1]}"
    exits 3 one
    says one 'has ended; to watch any other ranks'
    await said whole '^TROUBLE'
}

case_status_names_the_ranks_that_have_not_started() {
    pair
    job 4
    ranks "A B" field_stuck fence
    await shows A 'states == "starting starting absent absent"'
    equal "$STATUS" 1
    await shows A 'states == "starting starting absent absent"' --stuck 0
    shown 'blamed("deadlock") == []'
}

# Host C has no rank, and can call only rank 1. Nobody can call rank 2.
case_status_from_elsewhere_takes_a_uri_or_a_file_and_the_key() {
    switched A B C D
    filter A 'ip saddr 10.0.0.3 drop'
    filter D 'iifname e0 ct state new drop'
    stuck "A B D" sleep
    await shows C '.asked == 1 and states == "idle idle idle"' "$(uri_of rank1)"
    printf 'key: %s\npeers: [10.0.0.1:7000, "%s", 10.0.0.4:1]\n' "$RAILHEAD_KEY" "$(uri_of rank1)" >job.yaml
    ask 0 C --timeout 30 job.yaml
    says table 'asked through rank 1'
    RAILHEAD_KEY="quite another key than that" shows C '.error | contains("another key")' --timeout 30 "$(uri_of rank1)"
    ask 3 C --timeout 30 10.0.0.2:1
    says table '10.0.0.2:1: connection refused'
}

# Host B has no rank, and its only route to host A is in a table that a rule picks by the source address.
case_status_takes_a_route_that_needs_a_source_address() {
    routed
    on B ip route delete default
    on B ip route add default via 10.2.0.1 table 129
    on B ip rule add from 10.2.0.2 lookup 129
    job 1 10.1.0.2:7000
    ranks A field_stuck sleep
    await shows B 'states == "idle"' 10.1.0.2:7000
}

# The first of host B's two devices leads nowhere. Only host A can refuse the call.
case_status_reaches_a_link_local_address() {
    hosts A B
    bridge_on B d0 fe80::3/64
    wire A B e0 fe80::1/64 fe80::2/64
    job 1
    await shows B '.error | contains("[fe80::1]:7000: connection refused")' '[fe80::1]:7000'
}

case_status_finds_a_job_by_its_launcher_even_if_rank_0_is_stopped() {
    pair
    # shellcheck disable=SC2016
    printf '#!/bin/sh\nexec nsenter -t %s -n -m -u sh -c "$2"\n' "${HOST[B]}" >rsh
    resolve A hostB 10.0.0.2
    RAILHEAD_SECURITY=encrypt start job A railhead run --hosts hostB:2 --rsh "sh $PWD/rsh" field_stuck sleep
    await shows A 'states == "idle idle" and .ranks[1].host == "hostB"'
    local root
    root=$(jq '.ranks[0].pid' status.log)
    kill -STOP "$root"
    await shows A 'states == "unresponsive idle"'
    kill -CONT "$root"
    cue wake
    succeeds job
}

case_status_learns_of_a_key_file_from_the_launcher() {
    pair
    # shellcheck disable=SC2016
    printf '#!/bin/sh\nexec nsenter -t %s -n -m -u sh -c "$2"\n' "${HOST[B]}" >rsh
    resolve A hostB 10.0.0.2
    railhead keygen train.key
    RAILHEAD_KEY_FILE=train.key start job A railhead run --hosts hostB:2 --rsh "sh $PWD/rsh" field_stuck sleep
    await shows A 'states == "idle idle"'
    cue wake
    succeeds job
}

case_status_asks_which_of_several_jobs() {
    hosts A
    local name
    for name in one two; do
        RAILHEAD_JOB=$name start $name A railhead run -n 2 field_stuck sleep
        await said $name '^ready'
    done
    ask 3 A
    says table 'name one' '^  one \(pid' '^  two \(pid'
    await shows A '.job == "two" and .ok' two
    await shows A '.job == "two" and .asked == 1' "$(jq '.ranks[1].pid' status.log)"
    ask 3 A three
    says table '"three" is no file, no URI, and no job'
}

case_status_of_an_open_job() {
    pair
    RAILHEAD_KEY="a key for the field cases" RAILHEAD_MEMBERSHIP=open RAILHEAD_PEERS=10.0.0.1:7000,10.0.0.2:7000,10.0.0.2:7001 \
        ranks "A B" field_stuck alone
    await shows A 'states == "idle idle dead"'
}

case_status_keeps_text_from_ranks_as_text() {
    pair
    printf '\033]0;x\a"B\\\302\233' | on B tee /proc/sys/kernel/hostname >/dev/null 2>&1 || skip "cannot set a host name"
    stuck "A B" lookup:1 sleep
    await shows A '.ranks[1].host == "\u001b]0;x\u0007\"B\\\u009b" and (.ranks[0].waits[0].text | contains("?[2J\"odd\\? café"))'
    ask 0 A --timeout 30
    says table '\\x1b\]0;x\\x07"B\\\\xc2\\x9b'
    equal "$(cat status.log table.log | LC_ALL=C tr -d ' -~\n' | wc -c)" 0
}

run_case "$@"
