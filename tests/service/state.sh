# shellcheck shell=bash source-path=SCRIPTDIR
# One server and its state file.
source "$(dirname "$0")/../field/harness/field.sh"
source "$(dirname "$0")/harness/etcd.sh"
source "$(dirname "$0")/harness/ledgers.sh"
inputs=$(realpath "$(dirname "$0")/../compatibility/inputs")

serve() { # [OPTION...]
    spawn server railhead serve "$@"
    await said server '^railhead\.0@tcp://'
}

one_server() {
    export RAILHEAD_SERVER=127.0.0.1:7000
    serve
}

crash() { # NAME
    kill -KILL "${PID[$1]}"
    reap "$1"
}

stop() { # NAME
    kill -TERM "${PID[$1]}"
    succeeds "$1"
}

case_what_was_acknowledged_survives_kills_at_any_moment() {
    pair
    export RAILHEAD_KEY='the key of the service' RAILHEAD_SERVER=10.0.0.1:7000
    serve_on server A
    start_ledgers B
    for _ in 1 2 3 4 5; do
        crash server
        serve_on server A
        ledgers_go_on
    done
    stop_ledgers
    crash server
    serve_on server A
    ledgers_are_whole B
}

case_a_restart_hides_no_live_member_and_forgets_a_dead_one() {
    RAILHEAD_TIMEOUTS_PEER=4s one_server
    RAILHEAD_JOB=worker spawn worker field_idle 600
    spawn mortal railhead publish --stay work/mortal 1
    spawn owner railhead publish --stay work/owned 1
    spawn follower railhead list --watch work
    spawn watcher railhead lookup --follow work/owned
    await said follower '^\+ worker.0$'
    await said follower '^\+ work/mortal$'
    await said watcher '^1$'
    local before
    before=$(railhead list --json worker.)
    stop server
    serve
    crash server
    kill -STOP "${PID[worker]}"
    crash mortal
    RAILHEAD_TIMEOUTS_PEER=10s serve
    equal "$(railhead list --json worker.)" "$before"
    kill -CONT "${PID[worker]}"
    await said follower '^- work/mortal$'
    equal "$(grep '^[-+~] ' follower.log | sort | xargs)" '+ work/mortal + work/owned + worker.0 - work/mortal'
    equal "$(grep -c '^1$' watcher.log)" 1
    never_says watcher 'has no value'
}

case_each_server_has_a_private_file_of_its_own() {
    umask 0
    one_server
    railhead publish colour red
    spawn other railhead serve --port 7001
    RAILHEAD_SERVER='' spawn any0 railhead serve
    RAILHEAD_SERVER='' spawn any1 railhead serve
    local name
    for name in other any0 any1; do
        await said $name '^railhead\.0@'
        finds_nothing railhead list --server "$(head -n 1 $name.log)"
    done
    equal "$(find state -name '*.db' | wc -l)" 4
    finds_nothing find state/railhead -perm /077
    RAILHEAD_SERVE_STATE_FILE=$(echo state/railhead/*-7000.db) gives 1 thief railhead serve --port 7002
    says thief 'another server is using .*-7000.db'

    mkdir unit
    stop server
    STATE_DIRECTORY=$PWD/unit serve
    test -s unit/serve-7000.db
    stop server
    RAILHEAD_SERVE_DURABLE=false serve
    finds_nothing railhead list
    gives 1 homeless env -u XDG_STATE_HOME -u HOME railhead serve --port 7003
    says homeless 'HOME is not set.*serve.state_file'
}

case_a_full_disk_is_an_error_to_the_publisher() {
    mkdir disk
    mount -t tmpfs -o size=512k disk disk
    RAILHEAD_SERVE_STATE_FILE=disk/state.db one_server
    railhead publish colour red
    cat /dev/zero >disk/filler 2>/dev/null || true
    gives 1 refused railhead publish colour "$(printf '%050000d' 0)"
    says refused 'could not store "colour": .*(full|No space)'
    says server 'error: cannot store changes'
    equal "$(railhead lookup colour)" red
    RAILHEAD_JOB=worker spawn worker field_idle 600
    railhead lookup --wait --timeout "$PATIENCE" worker.0
    rm disk/filler
    railhead publish shape round
    crash server
    RAILHEAD_SERVE_STATE_FILE=disk/state.db serve
    equal "$(railhead lookup colour) $(railhead lookup shape)" 'red round'
    crash server
    umount disk
}

overwrite() { printf %s "$3" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none; } # FILE OFFSET TEXT

refuses() { # PATTERN: and leaves state.db as it is
    cp state.db before.db
    gives 1 refusal railhead serve
    says refusal "state.db $1"
    cmp state.db before.db
    cp good.db state.db
}

case_a_damaged_file_is_refused_and_left_as_it_is() {
    need sqlite3
    export RAILHEAD_SERVE_STATE_FILE=state.db
    one_server
    railhead publish long "$(printf '%020000d' 0)"
    railhead publish colour crimson
    stop server
    cp state.db good.db
    overwrite state.db "$(grep -abo crimson state.db | tail -n 1 | cut -d: -f1)" C
    refuses 'is damaged \(a record fails its check\), and was left as it is'
    truncate -s -4096 state.db
    refuses 'is damaged'
    overwrite state.db 4096 garbage
    refuses 'is damaged'
    : >state.db
    refuses 'is damaged'
    echo 'job: train' >state.db
    refuses 'is damaged'
    sqlite3 state.db 'PRAGMA user_version = 2'
    refuses 'has format version 2, and Railhead .* reads version 1'
    serve
    equal "$(railhead lookup colour)" crimson
}

case_a_state_file_of_version_1_opens_whole() {
    cp "$inputs/state-1.db" state.db
    RAILHEAD_SERVE_STATE_FILE=state.db one_server
    railhead list --json | diff - "$inputs/state-1.json"
    railhead publish colour green
}

case_names_are_listed_and_followed_by_prefix() {
    need jq
    one_server
    spawn follower railhead list --watch --json cache/
    await said follower synced
    railhead publish cache/b 2
    railhead publish cache/a 1
    railhead publish cachet 0
    railhead publish $'cache/\e[2J\n' $'\xff'
    equal "$(railhead list cache/)" $'cache/\\x1b[2J\\x0a\ncache/a\ncache/b'
    equal "$(railhead list | wc -l)" 4
    equal "$(railhead list --json cache/ | jq -r '.value // .base64' | xargs)" '/wA= 1 2'
    railhead publish cache/a 3
    railhead publish --withdraw cache/b
    await said follower removed
    equal "$(jq -r '.event + (.value // "")' follower.log | xargs)" 'synced added2 added1 added changed3 removed'
    stop follower
    RAILHEAD_SERVER='' gives 1 unset railhead list
    says unset 'set .server. to its address'
}

case_a_change_can_depend_on_a_version() {
    need jq
    one_server
    railhead publish --if-version 0 lock mine
    gives 3 loser railhead publish --if-version 0 lock yours
    local version
    version=$(railhead list --json lock | sed -E 's/.*"version": ([0-9]+).*/\1/')
    says loser "its version was $version"
    gives 3 wrong railhead publish --withdraw --if-version $((version + 1)) lock
    railhead publish --withdraw --if-version "$version" lock

    spawn leader railhead publish --stay --if-version 0 lock leader
    equal "$(railhead lookup --wait --timeout "$PATIENCE" lock)" leader
    railhead publish --if-version "$(railhead list --json lock | sed -E 's/.*"version": ([0-9]+).*/\1/')" lock usurper
    exits 3 leader
    gives 2 usage railhead publish --if-version -1 lock mine
}

case_servers_that_share_nothing_are_refused_as_a_list() {
    serve --port 7000
    spawn other railhead serve --port 7001
    await said other '^railhead\.0@'
    export RAILHEAD_SERVER=127.0.0.1:7000,127.0.0.1:7001
    gives 1 split railhead publish colour red
    says split 'does not share its directory. Give the servers etcd.endpoints'
    RAILHEAD_JOB=worker gives 1 worker field_idle 600
    says worker 'does not share its directory'
}

case_a_name_belongs_to_one_live_process() {
    switched S A B C
    export RAILHEAD_KEY='the key of the service' RAILHEAD_SERVER=10.0.0.1:7000
    serve_on server S
    RAILHEAD_JOB=store start old A field_store 1
    await said old serving
    RAILHEAD_JOB=store start twin B field_store 2
    fails twin
    says twin 'two processes claim to be store.0: the first on hostA, and a second on hostB'
    silence A
    start client C field_client store.0 once
    RAILHEAD_JOB=store start new B field_store 2
    succeeds client
    says client 'used generation 2'
    unfilter A
    await said old 'error: .*the first on hostB, and a second on hostA'
}

run_case "$@"
