#!/bin/bash
# examples/service.py on two servers and a real etcd cluster. It uses the Python package that was built with $BIN.
here=$(dirname "$(realpath "$0")")
source "$here/../field/harness/field.sh"
source "$here/harness/etcd.sh"
PYTHONPATH=$(realpath "$BIN/../python/site")
export PYTHONPATH

python_on() { # NAME HOST ARGUMENT...
    start "$1" "$2" env ${PYTHON_PRELOAD:+"LD_PRELOAD=$PYTHON_PRELOAD" LSAN_OPTIONS=detect_leaks=0} \
        "${PYTHON:-python3}" -Bu "${@:3}"
}

example() { python_on "$1" "$2" "$here/../../examples/service.py" "${@:3}"; } # NAME HOST ARGUMENT...

reports() { grep -c "^worker-$1.0 on host$2 has answered" router.log || true; } # WORKER HOST
has_more_reports() { (($(reports "$1" "$2") > $3)); }                            # WORKER HOST COUNT
gets_work() { await has_more_reports "$1" "$2" "$(reports "$1" "$2")"; }         # WORKER HOST

is_served_by() { [[ -n $(on "$1" ss -Htn state established dst "$(address_of "$2"):7000") ]]; } # HOST SERVER_HOST

case_the_example_outlives_a_server_an_etcd_member_and_a_host() {
    switched E F G S T R A B C
    etcd_cluster E F G
    export RAILHEAD_KEY="a key for the example"
    serve_on serverS S
    serve_on serverT T
    RAILHEAD_SERVER=$(address_of S):7000,$(address_of T):7000
    export RAILHEAD_SERVER

    example a A worker a
    example b B worker b
    example router R router
    gets_work a A
    gets_work b B

    kill -TERM "${PID[a]}"
    succeeds a
    await said router '^worker-a.0 has gone'
    example c A worker c
    gets_work c A

    # A worker joins after each death, which the router can learn only if the service still works.
    local victim=T
    ! is_served_by R S || victim=S
    is_served_by R "$victim"
    kill -KILL "${PID[server$victim]}"
    example d A worker d
    gets_work d A

    kill -KILL "${PID[etcd$(etcd_leader)]}"
    example e A worker e
    gets_work e A
    gets_work b B
    never_says router '^worker-[b-e].0 (has gone|did not answer)'

    silence B
    example b_again C worker b
    gets_work b C
    says router '^worker-b.0 did not answer piece [0-9]+, which waits for another worker'

    kill -TERM "${PID[router]}"
    succeeds router
    says router '^([1-9][0-9]+) of \1 pieces were answered, with every byte right$'
    never_says router '^worker-[c-e].0 has gone'
    equal "$(grep -c '^worker-[c-e].0 has come' router.log)" 3
}

case_the_example_notices_one_wrong_byte() {
    switched A
    export RAILHEAD_KEY="a key for the example" RAILHEAD_SERVER=10.0.0.1:7000
    serve_on server A
    python_on liar A -c '
import railhead
job = railhead.join({"job": "worker-liar"}, job=False)
question = job.recv()
question[1234] ^= 1
job.send(question[::-1], question.peer, question.tag)
job.recv()'
    example router A router
    fails router
    says router 'worker-liar.0 gave a wrong answer for piece 0'
    never_says router 'every byte right'
}

run_case "$@"
