# shellcheck shell=bash source-path=SCRIPTDIR
# What shows on the wire at each level, and that encryption and changes of key lose nothing.
source "$(dirname "$0")/harness/field.sh"

captured() { grep -qaF "$1" packets; } # TEXT

begin_capture() {
    start capture B field_capture e0 packets
    await said capture capturing
}

end_capture() {
    on A bash -c 'echo "the job has ended" >/dev/udp/10.0.0.2/9'
    await captured 'the job has ended'
}

# Also checks that the key itself is neither on the wire nor in the most talkative log.
capture_a_job() { # [VARIABLE=VALUE...]
    begin_capture
    ranks "A B" env RAILHEAD_LOG_LEVEL=debug "$@" field_confide
    succeeds rank0 rank1
    says rank1 'secret by '{send,put,get,control,value}
    end_capture
    equal "$(grep -laF "$RAILHEAD_KEY" packets rank0.log rank1.log)" ''
}

capture_shows_nothing() {
    captured RLHD
    equal "$(grep -caE 'secret by|train|host[AB]' packets)" 0
}

case_a_capture_shows_the_payload_under_auth() {
    local way
    pair
    job 2
    capture_a_job RAILHEAD_SECURITY=auth
    for way in send put get control value; do
        captured "secret by $way"
    done
}

case_a_capture_shows_nothing_by_default() {
    pair
    job 2
    capture_a_job
    capture_shows_nothing
}

case_a_capture_shows_nothing_under_encrypt() {
    pair
    job 2
    capture_a_job RAILHEAD_SECURITY=encrypt
    capture_shows_nothing
}

case_a_capture_of_datagrams_shows_nothing_by_default() {
    pair
    job 2
    capture_a_job RAILHEAD_CONTROL=udp
    capture_shows_nothing
}

case_a_capture_shows_no_names_for_a_socket_of_ones_own() {
    pair
    job 2
    begin_capture
    ranks "A B" own_protocol
    succeeds rank0 rank1
    end_capture
    captured RLHD
    equal "$(grep -ca 'host[AB]' packets)" 0
}

# Both processes see a loopback address at the other end, as with `ssh -L`.
case_a_tunnel_between_loopback_addresses_is_encrypted() {
    pair
    export RAILHEAD_KEY="a key for the field cases"
    RAILHEAD_NETWORK_INCLUDE=lo start store A railhead serve --port 7000
    start far_end A field_forward 10.0.0.1 7001 127.0.0.1 7000
    start near_end B field_forward 127.0.0.1 7002 10.0.0.1 7001
    begin_capture
    gives 0 publish on B railhead publish --server 127.0.0.1:7002 text "secret by value"
    end_capture
    capture_shows_nothing
}

case_tcp_within_a_host_is_plain_by_default() {
    hosts A
    job 2 127.0.0.1:7000
    start capture A field_capture lo packets
    await said capture capturing
    RAILHEAD_LINKS=tcp ranks "A A" field_confide
    succeeds rank0 rank1
    await captured 'secret by send'
}

case_bits_that_flip_on_the_wire_never_reach_the_program() {
    hosts A B
    start wire A field_forward 10.0.0.1 7001 127.0.0.1 7000 3000000
    wire A B e0 10.0.0.1/24 10.0.0.2/24
    filter B 'tcp flags == syn drop'
    job 2 10.0.0.1:7001
    RAILHEAD_NETWORK_PORTS=7000 RAILHEAD_NETWORK_INCLUDE=lo RAILHEAD_NETWORK_ADVERTISE=10.0.0.1:7001 rank 0 A railhead check --seconds 2 --json
    rank 1 B railhead check --seconds 2 --json
    succeeds rank0 rank1
    says wire flipped
    holds "$(figure rank0 corrupt) == 0 && $(figure rank0 reconnects) > 0"
}

case_the_systems_openssl_settings_do_not_stop_a_job() {
    cat >openssl.cnf <<'END'
openssl_conf = init
[init]
ssl_conf = ssl
[ssl]
system_default = defaults
[defaults]
Protocol = -TLSv1.3
MaxProtocol = TLSv1.2
CipherString = DEFAULT@SECLEVEL=4
VerifyMode = Require
Groups = P-521
END
    pair
    job 2
    OPENSSL_CONF=$PWD/openssl.cnf ranks "A B" hello
    succeeds rank0 rank1
}

# ---- With no key ----

as_user() { # UID COMMAND...
    setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}"
}

serve_without_a_key() {
    need setpriv
    as_user 61001 true 2>/dev/null || skip "cannot become another user"
    cp "$(command -v railhead)" .
    chmod a+rx . railhead
    export RAILHEAD_SERVER=127.0.0.1:7000
    install -d -o 61001 -g 61001 -m 700 "$XDG_STATE_HOME"
    spawn store setpriv --reuid 61001 --regid 61001 --clear-groups ./railhead serve
    await said store tcp://
    as_user 61001 ./railhead publish colour red
}

admits_only_its_own_user() {
    serve_without_a_key
    equal "$(as_user 61001 ./railhead lookup colour)" red
    local user
    for user in 61002 0; do
        gives 1 stranger as_user $user ./railhead lookup --timeout "$PATIENCE" colour
        says stranger "it is another user's"
    done
}

case_without_a_key_only_the_same_user_gets_in() { admits_only_its_own_user; }
case_without_a_key_only_the_same_user_gets_in_by_udp() { RAILHEAD_CONTROL=udp RAILHEAD_SECURITY=auth admits_only_its_own_user; }

# Whoever relays a connection between two of the user's processes could take it over.
case_without_a_key_nobody_gets_in_through_a_relay() {
    serve_without_a_key
    spawn relay field_forward 127.0.0.1 7001 127.0.0.1 7000
    await said relay listening
    gives 1 relayed as_user 61001 ./railhead lookup --timeout 1 --server 127.0.0.1:7001 colour
    says relayed 'meeting through a proxy takes a key'
}

case_without_a_key_the_callee_checks_the_user_too() {
    serve_without_a_key
    cp "$(command -v field_blind_caller)" .
    gives 0 own as_user 61001 ./field_blind_caller 7000
    says own '^answered'
    gives 0 stranger as_user 61002 ./field_blind_caller 7000
    says stranger '^refused'
}

case_ranks_that_disagree_on_the_level_both_say_so() {
    pair
    job 2
    RAILHEAD_SECURITY=auth rank 0 A hello
    rank 1 B hello
    fails rank1
    says rank1 '10.0.0.1:7000 +it has .security: auth., and this process has .security: auto.'
    await said rank0 'refused a caller from 10.0.0.2: it has .security: auto., and this process has .security: auth.'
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
