#!/usr/bin/env bash
# Prometheus's own programs read the metrics.
source "$(dirname "$0")/harness/metrics.sh"
need prometheus promtool

job_and_server() {
    pair
    name_server B
    RAILHEAD_SERVER=10.0.0.2:7100 on A railhead publish colour blue
    RAILHEAD_SERVER=10.0.0.2:7100 RAILHEAD_METRICS_PORTS=9400 metered "A B"
}

passes_promtool() { # PATTERN: which the page must have
    says page "$1"
    promtool check metrics <page.log
}

case_promtool_accepts_every_page() {
    job_and_server
    print_metrics A
    passes_promtool '^railhead_sent_bytes_total\{process="train.1"'
    print_metrics B "${PID[server]}"
    passes_promtool '^railhead_server_names'
    scrape A 9400
    passes_promtool '^railhead_served_bytes_total'
    scrape B 9500
    passes_promtool '^railhead_server_names'
}

query_gives() { # QUERY VALUE
    http A --data-urlencode "query=$1" http://127.0.0.1:9090/api/v1/query >query.log &&
        jq -e --arg value "$2" '.data.result[0].value[1] == $value' query.log >/dev/null 2>&1
}

case_prometheus_scrapes_a_job_and_a_server() {
    job_and_server
    cat >prometheus.yaml <<END
global: {scrape_interval: 1s}
scrape_configs:
  - job_name: railhead
    static_configs: [{targets: ["10.0.0.1:9400", "10.0.0.2:9400", "10.0.0.2:9500"]}]
END
    start prometheus A prometheus --config.file=prometheus.yaml --storage.tsdb.path=data \
        --web.listen-address=127.0.0.1:9090
    await query_gives 'sum(railhead_up)' 3
    query_gives 'sum(railhead_served_bytes_total{kind="put"})' 3000
    query_gives 'railhead_server_kept_values{instance="10.0.0.2:9500"}' 1
    never_says prometheus 'level=(error|ERROR)' 'Error on ingesting'
}

run_case "$@"
