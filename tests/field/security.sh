# shellcheck shell=bash source-path=SCRIPTDIR
# What shows on the wire at each level, and that encryption and changes of key lose nothing.
source "$(dirname "$0")/harness/field.sh"

captured() { grep -qaF "$1" packets; } # TEXT

# Also checks that the key itself is neither on the wire nor in the most talkative log.
capture_a_job() { # LEVEL
    pair
    job 2
    start capture B field_capture e0 packets
    await said capture capturing
    RAILHEAD_SECURITY=$1 RAILHEAD_LOG_LEVEL=debug ranks "A B" field_confide
    succeeds rank0 rank1
    says rank1 'secret by '{send,put,get,control,value}
    on A bash -c 'echo "the job has ended" >/dev/udp/10.0.0.2/9'
    await captured 'the job has ended'
    equal "$(grep -laF "$RAILHEAD_KEY" packets rank0.log rank1.log)" ''
}

case_a_capture_shows_the_payload_under_auth() {
    local way
    capture_a_job auth
    for way in send put get control value; do
        captured "secret by $way"
    done
}

case_a_capture_shows_nothing_under_encrypt() {
    capture_a_job encrypt
    captured RLHD
    equal "$(grep -caE 'secret by|train|host[AB]' packets)" 0
}

case_ranks_that_disagree_on_the_level_both_say_so() {
    pair
    job 2
    RAILHEAD_SECURITY=encrypt rank 0 A hello
    rank 1 B hello
    fails rank1
    says rank1 '10.0.0.1:7000 +it has .security: encrypt., and this process has .security: auth.'
    await said rank0 'refused a caller from 10.0.0.2: it has .security: auth., and this process has .security: encrypt.'
}

flows_or_ends() { gone "${PID[rank0]}" || has_received B e0 "$1"; } # BYTES

case_encrypted_rails_stripe_and_recover() {
    pair
    wire A B e1 10.1.0.1/24 10.1.0.2/24
    job 2
    RAILHEAD_SECURITY=encrypt ranks "A B" railhead check --seconds 3 --json
    await has_received B e0 1000000
    await has_received B e1 1000000
    until gone "${PID[rank0]}"; do
        reset_connections A >/dev/null
        await flows_or_ends $(($(received B e0) + 1000000))
    done
    succeeds rank0 rank1
    holds "$(figure rank0 reconnects) > 0"
}

has_reloaded() { (($(grep -c 'keys accepted' "$1.log") == $2)); } # NAME TIMES

set_keys() { # TIMES KEY...: by a rename, so that no rank sees half of it
    (umask 077 && printf '%s\n' "${@:2}" >next.key)
    mv next.key train.key
    (($1 == 0)) || await has_reloaded store "$1"
}

case_keys_follow_their_file() {
    local old new
    old=$(railhead keygen) new=$(railhead keygen)
    export RAILHEAD_SECURITY=encrypt RAILHEAD_LOG_LEVEL=info
    pair
    set_keys 0 "$old"
    RAILHEAD_KEY_FILE=train.key RAILHEAD_KEY_RELOAD=20ms start store A railhead serve --port 7000
    export RAILHEAD_SERVER=10.0.0.1:7000
    (umask 077 && printf '%s\n' "$old" "$new" >both.key)
    RAILHEAD_KEY_FILE=both.key start owner B railhead publish --stay colour red
    equal "$(RAILHEAD_KEY=$old on B railhead lookup --wait --timeout "$PATIENCE" colour)" red

    set_keys 0 short
    await said store 'the keys stay as they are: .*train.key:1: a key has 16 to'
    set_keys 1 "$new" "$old"
    set_keys 2 "$new"
    RAILHEAD_KEY=$old start stale B railhead lookup --timeout "$PATIENCE" colour
    fails stale
    says stale 'has another key'
    equal "$(RAILHEAD_KEY=$new on B railhead lookup --timeout "$PATIENCE" colour)" red
    never_says store "$old|$new|other users"

    prlimit --pid "${PID[store]}" --nofile=3:
    set_keys 0 "$new" "$old"
    await said store 'the keys stay as they are: .*Too many open files'
    prlimit --pid "${PID[store]}" --nofile="$(ulimit -n)":
    await has_reloaded store 3

    chmod o+r train.key
    await said store 'other users can read the key file; run: chmod 600 .*/train.key'
    RAILHEAD_KEY_FILE=train.key gives 0 config railhead config
    says config 'other users can read'
    never_says config "$new"
}

run_case "$@"
