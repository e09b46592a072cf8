#!/usr/bin/env bash
# Ranks on one host, and in containers that allow more or less of shared memory.
source "$(dirname "$0")/harness/field.sh"

container() { # one host with a /dev/shm of 1 MiB
    hosts A
    on A mount -o remount,size=1m /dev/shm
    job 2 127.0.0.1:7000
}

confined() { # "CALL..." "CALL...": what each rank may not do
    export RAILHEAD_SHM_RING_SIZE=64KiB # Larger rings have no use for cross-memory attach.
    # shellcheck disable=SC2086 # the lists are split on purpose
    rank 0 A field_confined $1 && rank 1 A field_confined $2
    succeeds rank0 rank1
}

case_neighbours_copy_once() {
    container
    confined "" ""
    says rank0 'single copy on out and on in'
    never_says rank0 'congestion'
}

case_container_without_cross_memory_attach_uses_the_rings() {
    container
    confined "process_vm_readv process_vm_writev" "process_vm_readv process_vm_writev"
    says rank0 'single copy off out and off in'
}

case_container_that_confines_one_rank() {
    container
    confined "process_vm_writev" "process_vm_readv"
    says rank0 'single copy off out and on in'
}

case_container_without_memfd_uses_tcp() {
    container
    confined "" memfd_create
    says rank0 'congestion'
    says rank1 'congestion'
}

case_containers_with_their_own_pids_use_the_rings() {
    container
    ranks "A A" unshare --pid --fork --kill-child --mount-proc field_confined
    succeeds rank0 rank1
    says rank0 'single copy off out and off in'
}

case_containers_with_one_hostname_use_tcp() {
    pair
    on B hostname hostA
    job 2
    ranks "A B" field_confined
    succeeds rank0 rank1
    says rank0 'congestion'
    never_says rank0 'single copy'
}

case_a_rank_without_shm_is_reached_by_tcp() {
    container
    rank 0 A field_confined
    RAILHEAD_LINKS=tcp rank 1 A field_confined
    succeeds rank0 rank1
    says rank0 'congestion'
}

case_shm_alone_cannot_cross_hosts_and_says_so() {
    pair
    job 2
    RAILHEAD_LINKS=shm RAILHEAD_TIMEOUTS_PEER=1s ranks "A B" field_confined
    fails rank0 rank1
    cat rank0.log rank1.log >both.log
    says both 'not tried: .links. leaves out tcp'
}

case_a_neighbour_killed_in_mid_traffic_is_reported_and_leaves_no_file() {
    container
    job 3 127.0.0.1:7000
    mkdir scratch
    TMPDIR=$PWD/scratch ranks "A A A" field_outlive 1 2 busy
    await said rank1 watching
    grep -q memfd:railhead "/proc/${PID[rank2]}/maps"
    kill -KILL "${PID[rank2]}"
    await test -e failed.cue
    says rank1 {receive,send,put,get}' failed: peer lost'
    kill -KILL "${PID[rank0]}" "${PID[rank1]}"
    exits 137 rank0 rank1 rank2
    finds_nothing on A find /dev/shm scratch -mindepth 1
    finds_nothing on A ss -Hxa
}

run_case "$@"
