#!/usr/bin/env bash
# The manifests of a server and its workers.
source "$(dirname "$0")/harness/pods.sh"

# A pod of a Deployment has a name of at most 63 characters.
WORKER=worker-$(printf %050d 0)-x7k2p

registered() { scrape C 9400 && [[ $(value registered "$WORKER.0") == "$1" ]]; } # 0|1

case_kubernetes_manifests_run_a_server_and_a_worker() {
    cluster
    prepare_pod server A server.yaml
    prepare_pod "$WORKER" C workers.yaml
    fails_probe server startup
    fails_probe "$WORKER" startup
    start_pod server
    passes_probes server
    start_pod "$WORKER"
    passes_probes "$WORKER"
    await registered 1
    in_pod "$WORKER" railhead publish colour blue

    kill -KILL "${PID[server]}"
    reap server
    await registered 0
    probe "$WORKER" liveness
    start_pod server
    passes_probes server
    await registered 1
    equal "$(in_pod "$WORKER" railhead lookup colour)" blue
    test -s state.volume/serve.db
    kill "${PID[server]}"
    succeeds server
}

case_kubernetes_service_links_are_no_settings() {
    cluster
    prepare_pod server A server.yaml
    prepare_pod worker C workers.yaml
    service_links | tee -a server.env >>worker.env
    start_pod server
    passes_probes server
    start_pod worker
    passes_probes worker
    in_pod worker railhead publish colour blue
    never_says server RAILHEAD_
    never_says worker RAILHEAD_
}

run_case "$@"
