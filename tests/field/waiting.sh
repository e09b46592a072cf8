#!/usr/bin/env bash
# However a program waits, it hears of a peer that does not answer.
source "$(dirname "$0")/harness/field.sh"

is_told_when_it_waits_by() { # WAY
    hosts A
    job 2 127.0.0.1:7000
    ranks "A A" field_waiting "$1"
    await said rank0 ready
    await said rank1 ready
    kill -STOP "${PID[rank1]}"
    await stopped "${PID[rank1]}"
    cue stopped
    await said rank0 '^told: train.1 on hostA has not answered'
    kill -CONT "${PID[rank1]}"
    succeeds rank0 rank1
    says rank0 'warning: train.1 on hostA has not answered for [0-9]+ s' '^told: train.1 on hostA answers again'
}

case_a_loop_of_tests_is_told_of_a_stopped_peer() { is_told_when_it_waits_by test; }
case_a_wait_in_slices_is_told_of_a_stopped_peer() { is_told_when_it_waits_by slices; }
case_a_probe_in_slices_is_told_of_a_stopped_peer() { is_told_when_it_waits_by probe; }
case_a_reader_of_a_queue_is_told_of_a_stopped_peer() { is_told_when_it_waits_by queue; }
case_a_loop_of_polls_is_told_of_a_stopped_peer() { is_told_when_it_waits_by poll; }
case_a_user_of_the_descriptor_is_told_of_a_stopped_peer() { is_told_when_it_waits_by descriptor; }

run_case "$@"
