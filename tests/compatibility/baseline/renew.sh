#!/usr/bin/env bash
# renew.sh BUILD [--break]: stores what this build offers as the baseline. Unless told to break it, it first checks the old one.
set -euo pipefail
source "$(dirname "$0")/promises.sh"
build=$(realpath "$1")
PATH=$build/bin:$PATH
unset "${!RAILHEAD_@}"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export XDG_CONFIG_HOME=$scratch

if [[ ${2:-} != --break ]] && ! ctest --test-dir "$build" --tests-regex '^compatibility/' --output-on-failure; then
    echo "This build breaks the baseline, which stays as it is. See docs/compatibility.md." >&2
    exit 1
fi

for kind in constants options settings; do
    "list_$kind" >"$BASELINE/$kind.txt"
done
describe_abi "$build/$UNOPTIMISED" >"$BASELINE/railhead.abi"
for program in "$build"/bin/compatibility_*_test; do
    RENEW=1 "$program" >>output 2>&1 || { cat output && exit 1; }
done

sed -En 's/^message (\w+).*/\1/p' "$INCLUDE"/../proto/*.proto | while read -r message; do
    grep -qx "checked $message" output || { echo "add $message to messages_test.c" >&2 && exit 1; }
done
git -C "$BASELINE" diff --stat .
