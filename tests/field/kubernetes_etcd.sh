#!/usr/bin/env bash
# The manifest of servers on etcd, with TLS and a password.
source "$(dirname "$0")/harness/pods.sh"
need etcd etcdctl openssl

certify() { # NAME OPTION...
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj "/CN=$1" \
        -keyout "etcd.volume/$1.key" -out "etcd.volume/$1.crt" "${@:2}" 2>>openssl.log
}

administer() {
    on C etcdctl --endpoints https://etcd-0.etcd:2379 --cacert etcd.volume/ca.crt --cert etcd.volume/tls.crt \
        --key etcd.volume/tls.key "$@" >>etcdctl.log 2>&1
}

# One member answers to all three names.
start_etcd() {
    local host signed=(-CA etcd.volume/ca.crt -CAkey etcd.volume/ca.key -addext basicConstraints=CA:FALSE)
    for host in A B C; do
        resolve $host "etcd-0.etcd etcd-1.etcd etcd-2.etcd" 10.0.0.3
    done
    mkdir etcd.volume
    certify ca
    certify tls "${signed[@]}"
    certify member "${signed[@]}" -addext subjectAltName=DNS:etcd-0.etcd,DNS:etcd-1.etcd,DNS:etcd-2.etcd
    echo "a password" >etcd.volume/password
    chmod 0440 etcd.volume/*
    start etcd C etcd --data-dir /dev/shm/etcd --listen-client-urls https://10.0.0.3:2379 \
        --advertise-client-urls https://etcd-0.etcd:2379 --client-cert-auth --trusted-ca-file etcd.volume/ca.crt \
        --cert-file etcd.volume/member.crt --key-file etcd.volume/member.key
    await administer user add root:root
    administer user add "railhead:a password"
    administer role add railhead
    administer role grant-permission railhead --prefix readwrite /railhead/
    administer user grant-role railhead railhead
    administer auth enable
}

case_kubernetes_manifests_run_servers_on_etcd() {
    cluster
    start_etcd
    prepare_pod one A servers-on-etcd.yaml
    prepare_pod two B servers-on-etcd.yaml
    prepare_pod worker C workers.yaml
    start_pod one
    start_pod two
    passes_probes one
    passes_probes two
    start_pod worker
    passes_probes worker
    in_pod worker railhead publish colour blue
    equal "$(in_pod worker railhead lookup --server 10.0.0.2:7000 colour)" blue

    kill -KILL "${PID[etcd]}"
    await fails_probe one readiness
    probe one liveness
    probe worker liveness
}

run_case "$@"
