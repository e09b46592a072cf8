# shellcheck shell=bash source-path=SCRIPTDIR
# Processes that come and go: left-overs, peers met by URI, open jobs, and a server's members.
source "$(dirname "$0")/harness/field.sh"

KEY="a key for the field cases"

kill_now() { # NAME
    kill -KILL "${PID[$1]}"
    reap "$1"
}

start_store() { # HOST GENERATION
    RAILHEAD_JOB=store RAILHEAD_NETWORK_PORTS=7000 RAILHEAD_URI_FILE=store.uri start store "$1" field_store "$2"
    await said store serving
}

# The old rank 1 is stopped until the new root is up, and finds it at the address of its own.
case_left_overs() {
    pair
    job 2
    RAILHEAD_URI_FILE=rank0.uri rank 0 A railhead check --seconds 600
    RAILHEAD_URI_FILE=rank1.uri RAILHEAD_RANK=1 start old B railhead check --seconds 600
    await_traffic B e0
    kill -STOP "${PID[old]}"
    await stopped "${PID[old]}"
    kill_now rank0
    local before
    before=$(stat -c %i rank0.uri)
    RAILHEAD_URI_FILE=rank0.uri rank 0 A railhead check --seconds 0.2
    await is_replaced rank0.uri "$before"
    kill -CONT "${PID[old]}"
    await said rank0 'refused train.1 on hostB, which is left over from another run'
    RAILHEAD_URI_FILE=rank1.uri RAILHEAD_ROOT=$(cat rank0.uri) rank 1 B railhead check --seconds 0.2
    succeeds rank0 rank1
    fails old
}

is_replaced() { [[ $(stat -c %i "$1") != "$2" ]]; } # FILE INODE

cut_off_a_client() {
    pair
    export RAILHEAD_KEY=$KEY
    start_store A 1
    start client B field_client "$(cat store.uri)" again
    await said client ready
    filter A 'iifname e0 drop'
    filter B 'iifname e0 drop'
    cue cut
    await said client waiting
}

mend() {
    unfilter A
    unfilter B
    cue mended
}

case_restarted_peer() {
    cut_off_a_client
    kill_now store
    start_store A 2
    mend
    succeeds client
    says client '^used generation 1' 'all failed: .*store.0 on hostA' 'then used generation 2'
}

case_peers_meet_again_after_a_long_cut() {
    RAILHEAD_TIMEOUTS_PEER=2s cut_off_a_client
    await said client 'all failed: .*cannot reach store.0 on hostA'
    mend
    succeeds client
    says client 'then used generation 1'
}

descriptors_of() { find "/proc/${PID[$1]}/fd" -mindepth 1 | wc -l; } # NAME
has_descriptors() { (($(descriptors_of "$1") == $2)); }              # NAME COUNT

case_a_store_keeps_no_descriptor_of_past_clients() {
    export RAILHEAD_KEY=$KEY
    pair
    start_store A 1
    local before
    before=$(descriptors_of store)
    start clients B field_client 10.0.0.1:7000 many 20
    succeeds clients
    await has_descriptors store "$before"
    cue close
    succeeds store
}

start_member() { # RANK HOST GENERATION
    RAILHEAD_CONFIG=ring.yaml rank "$1" "$2" field_open_member "$3"
}

hears() { # RANK OTHER GENERATION
    local what
    for what in 'met' 'messages from' 'control messages from'; do
        await said "rank$1" "^$what rank $2 generation $3$"
    done
}

all_hear_each_other() { # GENERATION...: of each rank
    local generations=("$@") one other
    for one in 0 1 2; do
        for other in 0 1 2; do
            ((one == other)) || hears $one $other "${generations[other]}"
        done
    done
}

case_open_members_restart_in_turn_under_traffic() {
    switched A B C
    railhead keygen ring.key
    cat >ring.yaml <<'EOF'
job: ring
key_file: ring.key
membership: open
peers: [10.0.0.1:7000, 10.0.0.2:7000, 10.0.0.3:7000]
EOF
    start_member 2 C 1
    await said rank2 started
    start_member 1 B 1
    start_member 0 A 1
    all_hear_each_other 1 1 1

    cue leave0.1
    succeeds rank0
    await said rank1 '^rank 0: .*left'
    start_member 0 A 2
    all_hear_each_other 2 1 1

    kill_now rank1
    start_member 1 B 2
    all_hear_each_other 2 2 1
    says rank0 '^rank 1: .*lost'

    cue leave2.1
    succeeds rank2
    start_member 2 C 2
    all_hear_each_other 2 2 2

    local number
    for number in 0 1 2; do
        cue leave$number.2
        succeeds rank$number
    done
}

# The store admits no calls: they meet through the server, and the store dials the rail.
case_a_client_finds_a_hidden_store_by_name() {
    switched S A B
    filter A 'iifname e0 ct state new drop'
    export RAILHEAD_KEY=$KEY RAILHEAD_SERVER=10.0.0.1:7100
    start client B field_client store.0 once
    start_store A 1
    start server S railhead serve
    succeeds client
    says client 'used generation 1'

    kill -TERM "${PID[server]}"
    succeeds server
    start server S railhead serve
    on B railhead publish --timeout "$PATIENCE" storage "$(on B railhead lookup --wait --timeout "$PATIENCE" store.0)"
    start client B field_client storage once
    succeeds client
}

case_a_rank_keeps_only_the_trees_connections() {
    RAILHEAD_TREE_RADIX=3 gives 0 census railhead run -n 20 field_census
    holds "$(figure census connections) <= 3 + 4"
}

run_case "$@"
