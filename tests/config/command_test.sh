#!/usr/bin/env bash
# railhead config and railhead keygen, as a user meets them.
source "$(dirname "$0")/../script.sh"

test_both_have_help() {
    expect_exit 0 railhead config --help
    expect_text out "Usage: railhead config"
    expect_exit 0 railhead keygen --help
    expect_text out "Usage: railhead keygen"
    expect_exit 2 railhead config one.yaml two.yaml
}

test_config_prints_what_is_in_effect() {
    printf 'job: train\ntimeouts: {peer: 5s}\n' >job.yaml
    RAILHEAD_CONFIG=job.yaml RAILHEAD_TIMEOUTS_PEER=3s expect_exit 0 railhead config
    expect_text out "job: train"
    expect_text out "peer: 3s"
    expect_text out "start: 60s"
}

test_printed_settings_load_from_another_folder() {
    mkdir etc
    railhead keygen etc/train.key
    echo "key_file: train.key" >etc/job.yaml
    railhead config etc/job.yaml >first.yaml
    railhead config <(cat first.yaml) | diff first.yaml -
    expect_no_text first.yaml "$(cat etc/train.key)"
}

test_mistake_gives_its_place_and_no_output() {
    printf 'network:\n  ports: 7000:7010\n' >job.yaml
    expect_exit 1 railhead config job.yaml
    [[ $(cat out err) == 'job.yaml:2:10: network.ports: "7000:7010" is not a port range; write 7000-7010' ]]
}

test_ignored_variable_is_mentioned() {
    RAILHEAD_COLOUR=crimson expect_exit 0 railhead config
    expect_text err "RAILHEAD_COLOUR is not a setting"
    expect_no_text err crimson
}

test_keys_differ_and_are_accepted() {
    local key
    key=$(railhead keygen)
    [[ $key =~ ^[0-9a-f]{64}$ ]]
    [[ $key != "$(railhead keygen)" ]]
    RAILHEAD_KEY=$key expect_exit 0 railhead config --origins
    expect_text out "# from RAILHEAD_KEY"
    expect_no_text out "$key"
}

test_key_file_is_private_and_never_replaced() {
    umask 0
    expect_exit 0 railhead keygen train.key
    [[ $(stat -c %a train.key) == 600 ]]
    cp train.key before
    expect_exit 1 railhead keygen train.key
    expect_text err "train.key exists"
    cmp before train.key
    expect_exit 1 railhead keygen absent/train.key
    expect_text err "cannot create absent/train.key"
}

test_reference_page_is_current() {
    sed -n '/^| setting | default |/,/^$/{/^|/p}' "$source_folder/docs/settings.md" >page
    railhead config --reference | diff page - || fail "docs/settings.md is stale; run ./dev docs"
}

run_tests
