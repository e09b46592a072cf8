#!/usr/bin/env bash
# Metrics, probes and the formats of the log.
source "$(dirname "$0")/harness/metrics.sh"

# ---- Values ----

case_metrics_count_known_traffic() {
    pair
    RAILHEAD_DATA_RECEIVE_BUDGET=32MiB metered "A B A"
    print_metrics B
    equal "$(value up train.2)" 1
    equal "$(value operations_total train.1 kind=put) $(value operations_total train.1 kind=atomic)" "3 1"
    equal "$(value served_operations_total train.0 kind=put) $(value served_bytes_total train.0 kind=put)" "6 6000"
    equal "$(value served_operations_total train.0 kind=get) $(value served_bytes_total train.0 kind=get)" "4 2000"
    equal "$(value served_operations_total train.0 kind=atomic) $(value refused_operations_total train.0)" "2 2"
    equal "$(value served_operations_total train.1 kind=put)" 0
    equal "$(value peers train.0 state=connected)" 2
    equal "$(value budget_bytes train.0 budget=receive)" $((32 << 20))
    holds "$(value budget_used_bytes train.0 budget=receive) >= 2 * 700"
    equal "$(value budget_used_bytes train.2 budget=receive)" 0

    local bytes
    for bytes in "$(value received_bytes_total train.0 interface=e0 link=tcp)" \
        "$(value sent_bytes_total train.1 interface=e0 link=tcp)" \
        "$(value received_bytes_total train.0 interface=shm link=shm)"; do
        holds "$bytes >= 3700 && $bytes < 6000"
    done
    equal "$(value rail_failures_total train.0 interface=e0 link=tcp)" 0
}

case_metrics_time_a_collective_while_it_is_unfinished() {
    pair
    metered "A B"
    await reaches A 0.5 collective_seconds_total train.1
    equal "$(value collectives_total train.1 outcome=success) $(value collective_seconds_total train.0)" "0 0.000000000"
    cue barrier
    await reaches A 1 collectives_total train.1 outcome=success
    local seconds
    seconds=$(value collective_seconds_total train.1)
    holds "$seconds >= 0.5 && $seconds < $SECONDS + 1"
    print_metrics A
    equal "$(value collective_seconds_total train.1)" "$seconds"
}

case_metrics_count_rail_failures_and_verdicts() {
    pair
    metered "A B"
    reset_connections A >/dev/null
    await reaches A 1 rail_failures_total train.0 interface=e0 link=tcp
    equal "$(value peer_verdicts_total train.0 verdict=lost)" 0
    kill -KILL "${PID[rank1]}"
    await reaches A 1 peer_verdicts_total train.0 verdict=lost
    equal "$(value peer_verdicts_total train.0 verdict=lost) $(value peer_verdicts_total train.0 verdict=left)" "1 0"
    equal "$(value up train.0) $(value up train.1) $(value peers train.0 state=connected)" "1 0 0"
    holds "$(value received_bytes_total train.0 interface=e0 link=tcp) >= 3700"
}

case_metrics_have_no_more_series_with_more_peers() {
    pair
    metered "A B"
    print_metrics A
    grep -F '"train.0"' page.log | cut -d ' ' -f 1 >few
    cue stop
    succeeds rank0 rank1
    rm stop.cue
    metered "A B B B B B"
    print_metrics A
    equal "$(value peers train.0 state=connected)" 5
    grep -F '"train.0"' page.log | cut -d ' ' -f 1 | diff few -
}

case_metrics_show_a_servers_state() {
    hosts A
    RAILHEAD_SERVE_CAPACITY=8MiB name_server A
    export RAILHEAD_SERVER=127.0.0.1:7100
    on A railhead publish colour blue
    start refused A railhead publish --if-version 0 colour red
    exits 3 refused
    RAILHEAD_JOB=worker start worker A field_metered
    await said worker '^ready'
    print_metrics A worker
    equal "$(value registered worker.0)" 1

    print_metrics A "${PID[server]}"
    local name
    name=$(sed -n 's/^railhead_up{process="\(.*\)"} 1$/\1/p' page.log)
    equal "$(value server_available "$name") $(value server_servers "$name")" "1 1"
    equal "$(value server_kept_values "$name") $(value server_clients "$name")" "1 1"
    equal "$(value server_changes_total "$name" outcome=conflict)" 1
    equal "$(value server_capacity_bytes "$name")" $((8 << 20))
    holds "$(value server_used_bytes "$name") > 0 && $(value server_commit_seconds_total "$name") > 0"
    scrape A 9500
    equal "$(value server_kept_values "$name")" 1
}

# ---- The listener ----

listening_ports() { on "$1" ss -Hltn | awk '{ sub(/.*:/, "", $4); print $4 }' | sort -u | xargs; } # HOST

case_metrics_have_no_listener_unless_asked() {
    pair
    RAILHEAD_NETWORK_PORTS=7000 metered "A B"
    equal "$(listening_ports B)" 7000
    finds_nothing awk /railhead-http/ "/proc/${PID[rank1]}"/task/*/comm
}

case_metrics_ports_serve_each_rank_of_a_host() {
    pair
    RAILHEAD_METRICS_PORTS=9400-9402 metered "A A A"
    local port
    for port in 9400 9401 9402; do
        http B -f "http://10.0.0.1:$port/metrics" | grep '^railhead_up'
    done >all.log
    equal "$(cut -d '"' -f 2 all.log | sort | xargs)" "train.0 train.1 train.2"
    answers A 9400 / 404
    answers A 9400 '/metrics?x=1' 200

    unset RAILHEAD_SIZE RAILHEAD_ROOT
    RAILHEAD_METRICS_PORTS=9400 start late A field_metered
    fails late
    says late 'RAILHEAD_METRICS_PORTS: .*no port is free'
}

case_metrics_address_narrows_the_listener() {
    pair
    export RAILHEAD_METRICS_PORTS=9400
    RAILHEAD_METRICS_ADDRESS=nowhere start word A field_metered
    RAILHEAD_METRICS_ADDRESS=10.0.0.2 start foreign A field_metered
    fails word foreign
    says word 'RAILHEAD_METRICS_ADDRESS: .*not an IP address'
    says foreign 'RAILHEAD_METRICS_ADDRESS: .*cannot listen'
    RAILHEAD_METRICS_ADDRESS=127.0.0.1 metered A
    scrape A 9400
    equal "$(on A ss -Hltn 'sport = 9400' | awk '{ print $4 }')" 127.0.0.1:9400
}

case_metrics_listener_covers_two_contexts_and_no_child() {
    hosts A
    cue join
    RAILHEAD_METRICS_PORTS=9400-9401 start both A field_two_contexts one two
    await said both '^joined'
    await said both '^forked'
    scrape A 9400
    equal "$(value up one.0) $(value up two.0)" "1 1"
    finds_nothing on A ss -Hltn 'sport = 9401'
    cue first
    await said both '^finalized 1'
    scrape A 9400
    equal "$(grep ^railhead_up page.log)" 'railhead_up{process="two.0"} 1'
    cue second
    await said both '^finalized 2'
    finds_nothing on A ss -Hltn
    cue end
    succeeds both
}

case_metrics_keep_contexts_of_one_name_apart() {
    hosts A
    RAILHEAD_METRICS_PORTS=9400 start both A field_two_contexts same same
    await said both '^forked'
    scrape A 9400
    equal "$(value up same.0) $(value up 'same.0#2')" "1 1"
}

descriptors() { find "/proc/${PID[$1]}/fd" -mindepth 1 | wc -l; } # NAME
has_at_most() { (($(descriptors "$1") <= $2)); }                  # NAME DESCRIPTORS

# Some say nothing, some stop within a request, and some speak no HTTP.
hold_connections() {
    local number fd words=('' 'GET /metrics HTTP/1.1\r\nHost: ' '\x16\x03\x01\xff\x00\r\n\r\n')
    trap '' PIPE
    for ((number = 0; number < 300; number++)); do
        exec {fd}<>/dev/tcp/127.0.0.1/9400
        printf %b "${words[number % 3]}" >&"$fd" || true
    done
    echo holding
    exec sleep infinity
}

case_metrics_listener_outlasts_idle_and_garbled_callers() {
    hosts A
    RAILHEAD_METRICS_PORTS=9400 metered A
    local before
    before=$(descriptors rank0)
    start callers A bash -ec "$(declare -f hold_connections); hold_connections"
    await said callers '^holding'
    for _ in {1..20}; do
        scrape A 9400
    done
    equal "$(value up train.0)" 1
    holds "$(descriptors rank0) <= $before + 17"
    equal "$(http A -o /dev/null -w '%{http_code}' -X DELETE http://127.0.0.1:9400/metrics)" 501
    [[ $(http A -o /dev/null -w '%{http_code}' -H "Long: $(printf %040000d 0)" http://127.0.0.1:9400/metrics) != 200 ]]
    scrape A 9400
    kill "${PID[callers]}"
    await has_at_most rank0 "$before"

    start callers A bash -ec "$(declare -f hold_connections); hold_connections"
    await said callers '^holding'
    cue stop
    succeeds rank0
}

# ---- Probes ----

health() { # STATUS HOST [ARGUMENT...]
    start health "$2" env -i "$(command -v railhead)" health "${@:3}"
    exits "$1" health
}

case_health_is_good_after_another_rank_is_lost() {
    pair
    health 1 A
    says health 'no such process'
    RAILHEAD_METRICS_PORTS=9400 metered "A B"
    kill -KILL "${PID[rank1]}"
    await reaches A 1 peer_verdicts_total train.0 verdict=lost
    health 0 A --ready
    says health "^train\.0 \(pid ${PID[rank0]}\): ok$"
    answers A 9400 /healthz 200
    answers A 9400 /readyz 200
}

case_health_is_good_after_rank_0_is_lost() {
    pair
    RAILHEAD_METRICS_PORTS=9400 metered "A B"
    kill -KILL "${PID[rank0]}"
    await eval 'scrape B 9400 && grep -Eq "^railhead_peer_verdicts_total.* 1$" page.log'
    health 0 B --ready
    answers B 9400 /readyz 200
}

case_health_of_two_contexts_is_ready_once_they_have_joined() {
    hosts A
    RAILHEAD_METRICS_PORTS=9400 start both A field_two_contexts one two
    await said both '^forked'
    health 0 A
    answers A 9400 /healthz 200
    health 1 A --ready
    says health '^one\.0 .*: not ready$' '^two\.0 .*: not ready$'
    answers A 9400 /readyz 503
    cue join
    await said both '^joined'
    health 0 A --ready "${PID[both]}"
    says health '^one\.0 .*: ok$' '^two\.0 .*: ok$'
    answers A 9400 /readyz 200
    says body '^one\.0: ok$' '^two\.0: ok$'
}

case_health_fails_for_a_stopped_process() {
    pair
    metered "A A"
    kill -STOP "${PID[rank1]}"
    await stopped "${PID[rank1]}"
    health 1 A --timeout 1
    says health '^train\.0 .*: ok$' '^train\.1 .*: does not answer$'
    health 0 A "${PID[rank0]}"
    kill -CONT "${PID[rank1]}"
    health 0 A
}

case_health_fails_for_a_context_that_survived_an_abort() {
    pair
    RAILHEAD_METRICS_PORTS=9400 metered "A B"
    cue abort
    exits 7 rank1
    await answers A 9400 /healthz 503
    says body '^train\.0: failed$'
    answers A 9400 /readyz 503
    health 1 A
    says health '^train\.0 .*: failed: .*abort'
    scrape A 9400
    equal "$(value up train.0)" 0
}

# ---- Logs ----

TIME='[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:]{8}\.[0-9]{6}Z'

logged() { # FILE QUERY: every line is an entry, and the query holds for one
    iconv -f UTF-8 -t UTF-8 "$1" >/dev/null
    jq -Rne --arg time "^$TIME$" "[inputs | fromjson] |
        all(keys == [\"level\", \"message\", \"process\", \"time\"] and (.time | test(\$time))) and any($2)" "$1" >/dev/null
}

case_log_in_json_holds_any_message() {
    pair
    RAILHEAD_LOG_FORMAT=json RAILHEAD_LOG_LEVEL=debug metered "A B"
    cue abort
    exits 7 rank1
    grep -av '^ready$' rank1.log >entries
    logged entries '.level == "error" and .process == "train.1" and
                    (.message | contains("a \"quote\" and a \\") and contains("then ?[2J?? é") and contains("\n"))'
}

case_log_in_text_can_have_timestamps() {
    pair
    RAILHEAD_LOG_TIMESTAMPS=true RAILHEAD_LOG_LEVEL=debug metered "A B"
    cue abort
    exits 7 rank1
    says rank1 "^$TIME train\.1: error: .*quote" "^$TIME train\.1: error: .*then "
    equal "$(grep -Ev "^$TIME " rank1.log)" ready
}

case_log_of_a_verbose_server_follows_the_format() {
    hosts A
    RAILHEAD_LOG_FORMAT=json name_server A --verbose
    cue stop
    RAILHEAD_JOB=worker RAILHEAD_SERVER=127.0.0.1:7100 start worker A field_metered
    succeeds worker
    await said server 'worker\.0.*(left|finalize)'
    kill "${PID[server]}"
    succeeds server
    grep -v '^[^{ ]*://' server.log >entries
    logged entries '.level == "info" and (.message | contains("worker.0"))'
}

case_log_in_json_passes_through_railhead_run() {
    hosts A
    cue stop
    export RAILHEAD_LOG_FORMAT=json RAILHEAD_LOG_LEVEL=debug
    on A railhead run -n 2 field_steady >/dev/null 2>plain.log
    logged plain.log '.process | endswith(".1")'
    on A railhead run -n 2 --tag field_steady >/dev/null 2>tagged.log
    sed -n 's/^\[1\] //p' tagged.log >entries
    logged entries '.process | endswith(".1")'
    finds_nothing awk '!/^\[[01]\] \{.*\}$/' tagged.log
}

run_case "$@"
