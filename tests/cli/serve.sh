# shellcheck shell=bash source-path=SCRIPTDIR
# railhead serve, publish and lookup. The cases run in a network namespace, since a restart needs a fixed port.
source "$(dirname "$0")/../field/harness/field.sh"

serve() { # OPTION...
    spawn server railhead serve "$@"
    await said server '^railhead\.0@tcp://'
}

stop() { # NAME
    kill -TERM "${PID[$1]}"
    succeeds "$1"
}

is_absent() { [[ $(railhead lookup "$1" 2>&1 || true) == *"has no value \"$1\""* ]]; } # NAME

one_server() {
    export RAILHEAD_SERVER=127.0.0.1:7000
    serve
}

case_a_published_value_stays_until_it_is_withdrawn() {
    one_server
    gives 1 missing railhead lookup colour
    says missing 'railhead.0 on .* has no value "colour"'
    spawn early railhead lookup --wait --timeout "$PATIENCE" colour
    railhead publish colour 'deep red'
    succeeds early
    says early '^deep red$'
    railhead publish colour blue
    equal "$(railhead lookup colour)" blue
    railhead publish --withdraw colour
    is_absent colour
    gives 1 again railhead publish --withdraw colour
    stop server
    never_says server 'warning|error'
}

# Prints what a command shows on a terminal.
on_terminal() { python3 -c 'import pty, sys; pty.spawn(sys.argv[1:])' "$@" </dev/null | tr -d '\r'; } # COMMAND...

case_a_value_is_text_on_a_terminal_and_exact_in_a_pipe() {
    need python3
    one_server
    local value=$'\e]0;owned\a\r\xc2\x9b\xff caf\xc3\xa9\tand\nmore'
    railhead publish title "$value"
    equal "$(railhead lookup title)" "$value"
    equal "$(on_terminal railhead lookup title)" '\x1b]0;owned\x07\x0d\xc2\x9b\xff'$' caf\xc3\xa9\tand\nmore'
}

case_live_members_publish_again_after_a_restart() {
    one_server
    spawn owner railhead publish --stay colour red
    spawn follower railhead lookup --follow colour
    await said follower '^red$'
    gives 1 theft railhead publish --withdraw colour
    says theft 'belongs to a running process'
    stop server
    serve
    equal "$(railhead lookup --wait --timeout "$PATIENCE" colour)" red

    kill -KILL "${PID[server]}"
    reap server
    serve
    equal "$(railhead lookup --wait --timeout "$PATIENCE" colour)" red
    railhead publish colour green
    await said follower '^green$'
    railhead publish --withdraw colour
    equal "$(railhead lookup colour)" red
    kill -KILL "${PID[owner]}"
    await is_absent colour
    stop follower
}

case_a_jobs_file_serves_for_the_server_too() {
    railhead keygen train.key
    cat >train.yaml <<'EOF'
job: train
key_file: train.key
peers: [127.0.0.1:7001, 127.0.0.1:7002]
server: localhost:7000
EOF
    RAILHEAD_URI_FILE=server.uri serve --config train.yaml --verbose
    equal "$(cat server.uri)" "$(head -n 1 server.log)"
    export RAILHEAD_CONFIG=train.yaml
    RAILHEAD_RANK=0 spawn rank0 field_idle 600
    RAILHEAD_RANK=1 spawn rank1 field_idle 600
    equal "$(railhead lookup --server "$(cat server.uri)" --wait --timeout "$PATIENCE" train.1)" train.1@tcp://127.0.0.1:7002
    await said server '^railhead.0: info: met train.1 on '
}

case_each_way_to_miss_the_server_is_named() {
    gives 1 unset railhead lookup colour
    says unset 'set .server. to its address'
    gives 1 absent railhead publish --server 127.0.0.1:7000 --timeout 1 colour red
    says absent 'no answer from the server within 1 s' 'the server at 127.0.0.1:7000 has not answered'
    RAILHEAD_KEY='the key of the server' serve --port 7000
    RAILHEAD_KEY='the key of a stranger' gives 1 stranger railhead lookup --server 127.0.0.1:7000 --timeout "$PATIENCE" colour
    says stranger 'has another key'
    gives 1 second railhead serve --port 7000
    says second 'another process on this host has port 7000'
    gives 2 usage railhead publish colour
}

case_systemd_accepts_the_unit() {
    need systemd-analyze
    gives 0 verify systemd-analyze verify "$(dirname "$(command -v railhead)")/../railhead.service"
    never_says verify 'railhead'
}

run_case "$@"
