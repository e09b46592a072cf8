#!/usr/bin/env bash
# railhead check --paths, on networks whose faults are known.
source "$(dirname "$0")/harness/field.sh"

rail_figure() { # FROM INTERFACE KEY: from rank 0's JSON
    tr '{' '\n' <rank0.log | grep "^\"from\": \"$1\".*\"interface\": \"$2\"" | sed -E "s/.*\"$3\": ([0-9.]+).*/\1/"
}

# Together the two wires would carry 12.5 MB/s.
case_survey_measures_each_rail_alone() {
    pair
    wire A B e1 10.1.0.1/24 10.1.0.2/24
    wire A B e2 10.2.0.1/24 10.2.0.2/24
    filter B 'iifname e2 drop'
    local host
    for host in A B; do
        shape $host e0 80mbit
        shape $host e1 20mbit
    done
    job 3
    ranks "A B A" railhead check --paths --json
    succeeds rank{0..2}
    equal "$(wc -l <rank0.log) $(figure rank0 hosts) $(figure rank0 unreachable)" "1 2 0"
    for host in A B; do
        holds "$(rail_figure host$host e0 mb_per_s) > 0 && $(rail_figure host$host e1 latency_us) > 0"
        holds "$(rail_figure host$host e1 mb_per_s) > 0 && $(rail_figure host$host e1 mb_per_s) < 6"
    done
    says rank0 '"state": "dead", "cause": "no path to train\.[01] on host[AB] at 10\.2\.0\.[12]:[0-9]+: no answer'
}

case_survey_names_a_slow_host_and_odd_settings() {
    switched A B C
    shape A e0 200mbit
    shape B e0 200mbit
    shape C e0 4mbit
    job 4
    ranks "A B C" railhead check --paths
    RAILHEAD_DATA_EAGER_LIMIT=8KiB rank 3 B railhead check --paths
    succeeds rank{0..3}
    says rank0 '^e0: latency' '^ +hostA +hostB +hostC$' '^hostC +! [0-9.]+ / [0-9.]+ +! [0-9.]+ / [0-9.]+ +-$' \
        '^slow: hostC -> hostA by e0, to 10\.0\.0\.1:[0-9]+: .* is usual; it loses' \
        '^differs: data.eager_limit: .* on rank 0 \(hostA\) and 2 more; 8KiB on rank 3 \(hostB\)$' \
        '^ok: hosts 3, rails measured 6, .* settings that differ 1$'
}

# The timeouts are longer than the case waits, so they cannot be what ends it.
case_survey_fails_on_a_cut_pair() {
    switched A B C
    filter B 'ip saddr 10.0.0.3 drop'
    filter C 'ip saddr 10.0.0.2 drop'
    job 3
    RAILHEAD_TIMEOUTS_PEER=10m ranks "A B C" railhead check --paths --timeout 600
    fails rank0
    succeeds rank1 rank2
    says rank0 '^hostB .* - +! unreachable$' '^unreachable: hostB -> hostC: ' '10\.0\.0\.3:[0-9]+ +no answer' \
        '^FAILED: hosts 3, rails measured 4, .* unreachable 2,'
}

case_survey_names_every_cut_pair() {
    switched A B C D
    filter B 'ip saddr { 10.0.0.3, 10.0.0.4 } drop'
    filter C 'ip saddr 10.0.0.4 reject'
    job 4
    RAILHEAD_TIMEOUTS_PEER=10m ranks "A B C D" railhead check --paths --timeout 600
    fails rank0
    succeeds rank{1..3}
    says rank0 '^FAILED: hosts 4, rails measured 6, .* unreachable 6,'
    says rank1 'cannot reach train.2 on hostC' '10\.0\.0\.3:[0-9]+ +no answer' '10\.0\.0\.4:[0-9]+ +no answer'
}

# Host B cannot call host C. The other way round, the handshake is held up for longer than B takes to find that out.
case_survey_waits_for_a_slow_path() {
    switched A B C
    filter C 'ip saddr 10.0.0.2 tcp flags == syn counter drop'
    filter B 'ip saddr 10.0.0.3 tcp flags & psh != 0 drop'
    job 3
    RAILHEAD_TIMEOUTS_PEER=10m ranks "A B C" railhead check --paths --timeout 600
    await has_filtered C 8
    unfilter B
    succeeds rank{0..2}
    says rank0 '^ok: hosts 3, rails measured 6, .* unreachable 0,'
}

run_case "$@"
