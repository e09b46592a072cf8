#!/usr/bin/env bash
# Who else can get at a key file, with users, groups and mounts of the case's own.
source "$(dirname "$0")/harness/field.sh"

with_users() {
    [[ $(xargs </proc/self/uid_map) == "0 0 "* ]] || skip "giving files away needs root"
    printf '%s\n' 'root:x:0:0::/:' 'ada:x:1000:1000::/:' 'bob:x:1001:100::/:' >passwd
    printf '%s\n' 'root:x:0:' 'ada:x:1000:' 'users:x:100:' >group
    mount --bind passwd /etc/passwd
    mount --bind group /etc/group
    mkdir keys
    railhead keygen keys/train.key
    export RAILHEAD_KEY_FILE=keys/train.key
}

case_only_a_private_group_may_write_a_key_file() {
    with_users
    chmod 660 keys/train.key
    chown 1000:1000 keys/train.key
    gives 0 private railhead config
    chown 1001:100 keys/train.key
    gives 1 shared railhead config
    says shared 'other users can write the key file; run: chmod 600'
}

case_a_key_file_that_anybody_could_have_left_is_refused() {
    with_users
    chmod 1777 keys
    gives 0 own railhead config
    chown 1001 keys/train.key
    gives 1 planted railhead config
    says planted "train.key is another user's, in a folder where anybody could have put it"
}

case_a_mounted_secret_draws_no_advice_that_cannot_be_followed() {
    with_users
    mkdir secret
    mount --bind -o ro keys secret
    export RAILHEAD_KEY_FILE=secret/train.key
    chown 0:1000 keys/train.key
    chmod 440 keys/train.key
    gives 0 private railhead config
    never_says private warning
    chmod 644 keys/train.key
    gives 0 public railhead config
    says public 'other users can read the key file .*defaultMode'
    never_says public chmod
    umount secret
}

run_case "$@"
