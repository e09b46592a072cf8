#!/usr/bin/env bash
# The examples, each of which checks its own result.
source "$(dirname "$0")/../field/harness/case.sh"

case_own_protocol() {
    gives 0 job railhead run -n 3 own_protocol
    says job '\.0 heard: this is rank 2$' '\.1 heard: this is rank 0$' '\.2 heard: this is rank 1$'
}

case_own_rails() {
    gives 0 example own_rails
    says example '^1000 numbers arrived in order, over 4 rails$'
}

case_resets() {
    gives 0 job railhead run -n 4 resets
    says job '^Connections broke [0-9]{3,} times' '^All [0-9]+ allreduces of 512 KiB were right'
}

case_echo_service() {
    export RAILHEAD_KEY="a key for the example" RAILHEAD_SERVER=localhost:7000
    spawn server railhead serve
    RAILHEAD_JOB="echo" spawn service echo_service
    gives 0 first echo_service echo.0 hello
    gives 0 second echo_service echo.0 again
    says first '^echo.0 says: hello$'
    says second '^echo.0 says: again$'
}

case_heat() {
    local size
    for size in 1 2 9; do
        gives 0 job railhead run -n $size heat
        equal "$(grep -c 'cells equal the one-rank result$' job.log)" $size
    done
    says job ' 33 x 34 cells'
}

case_tensor_server() {
    export RAILHEAD_KEY="a key for the example" RAILHEAD_NETWORK_INCLUDE=lo
    spawn server tensor_server
    await said server '@tcp://'
    spawn first tensor_client "$(head -n 1 server.log)"
    RAILHEAD_LINKS=tcp spawn second tensor_client "$(head -n 1 server.log)"
    succeeds first second
    equal "$(sort -u first.log | grep -c 'is whole$') $(sort -u second.log | grep -c 'is whole$')" "5 5"
    kill "${PID[server]}"
    succeeds server
    gives 1 late tensor_client "$(head -n 1 server.log)"
    says late '^tensor_client: .*cannot reach'
}

case_farm() {
    gives 137 job railhead run -n 5 --keep-going farm 1 3
    says job '^all 100 tasks are done: 78498 primes$'
    equal "$(grep -c 'goes to another worker' job.log) $(grep -c '^finished$' job.log)" "2 3"
}

case_farm_without_workers_says_so() {
    gives 137 job railhead run -n 2 --keep-going farm 1
    says job 'no worker is left for 100 tasks'
}

run_case "$@"
