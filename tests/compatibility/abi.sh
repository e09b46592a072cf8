#!/usr/bin/env bash
# These tests compare the shared library with the stored description of its ABI.
source "$(dirname "$0")/../field/harness/case.sh"
source "$(dirname "$0")/baseline/promises.sh"

exports() { nm --dynamic --defined-only --format=just-symbols "$1"; } # LIBRARY

case_abi_is_kept() {
    need abidw abidiff
    local build
    build=$(dirname "$(command -v railhead)")/..
    [[ -e $build/$UNOPTIMISED ]] || skip "a build with sanitizers has no library to describe"
    diff <(exports "$build/lib/librailhead.so") <(exports "$build/$UNOPTIMISED")
    describe_abi "$build/$UNOPTIMISED" >today.abi
    abi_is_kept today.abi
}

# The check is worth only what it notices.
case_abi_check_notices_breaks() {
    need abidw abidiff
    local edit
    for edit in "s/name='rh_fence'/name='rh_renamed'/g" \
        "s/name='RH_TIMEOUT' value='2'/name='RH_TIMEOUT' value='3'/" \
        "/class-decl name='rh_result'/,/<.class-decl/s/offset-in-bits='64'/offset-in-bits='96'/" \
        "/class-decl name='rh_key'/s/size-in-bits='128'/size-in-bits='256'/" \
        "/function-decl name='rh_send'/,/<.function-decl/{/name='tag'/d}"; do
        sed "$edit" "$BASELINE/railhead.abi" >broken.abi
        ! abi_is_kept broken.abi >abidiff.log || fail "this went unnoticed: $edit"
        says abidiff 'summary'
    done
}

case_abi_check_accepts_additions() {
    need abidw abidiff
    local size member
    size=$(sed -En "s/.*class-decl name='rh_op' size-in-bits='([0-9]+)'.*/\1/p" "$BASELINE/railhead.abi")
    member=$(grep -m 1 "<var-decl name='user'" "$BASELINE/railhead.abi" | sed 's/user/later/')
    sed -e "/class-decl name='rh_op'/,/<.class-decl/{s/size-in-bits='$size'/size-in-bits='$((size + 64))'/
            /<.class-decl/i <data-member access='public' layout-offset-in-bits='$size'>\\n$member\\n</data-member>
        }" -e "/<enumerator name='RH_SYSTEM'/{p; s/RH_SYSTEM' value='36/RH_LATER' value='99/}" "$BASELINE/railhead.abi" >grown.abi
    grep -q "name='later'" grown.abi
    abi_is_kept grown.abi
}

run_case "$@"
