#!/usr/bin/env bash
# For `./dev fuzz`: runs one target under libFuzzer. What it learns stays in BUILD/corpus/NAME for the next run.
set -euo pipefail
build=$1 name=$2 seconds=$3
seeds=$(dirname "$0")/corpus/$name.txt
corpus=$build/corpus/$name
finding=$corpus.finding

mkdir -p "$corpus"
rm -f "$finding"
number=0
while IFS= read -r line; do
    number=$((number + 1))
    printf '%b' "$line" >"$corpus/seed$number"
done <"$seeds"

"$build/bin/fuzz_$name" "$corpus" -max_total_time="$seconds" -max_len=4096 -timeout=60 -verbosity=0 \
    -print_final_stats=1 -exact_artifact_path="$finding" && exit
od -An -v -tx1 "$finding" | tr -d '\n' | sed 's/ /\\x/g; s/$/\n/' >>"$seeds"
echo "The input is now the last line of $seeds, and so a test." >&2
exit 1
