#!/bin/sh
# generate.sh RAILHEAD FOLDER: makes the manual pages of the command's own help, of docs/settings.md and of the public header.
set -eu
here=$(dirname "$0") railhead=$1 folder=$2
version=$("$railhead" --version)

render() { # SCRIPT AWK_ARGUMENT...
    script=$1 && shift
    awk -v version="$version" -v folder="$folder" -f "$here/roff.awk" -f "$here/$script.awk" "$@"
}

rm -rf "$folder"
mkdir -p "$folder/man1" "$folder/man3" "$folder/man5"
render header "$here/../../include/railhead.h"
render markdown -v name=railhead -v section=5 -v summary="the settings of a job, in a file or the environment" \
    "$here/../../docs/settings.md"

overview=$("$railhead" --help)
echo "$overview" | sed -n 's/^  \([a-z][a-z]*\)  */\1 /p' | while read -r command summary; do
    help=$("$railhead" "$command" --help)
    echo "$help" | render help -v name="railhead-$command" -v summary="$summary"
done
echo "$overview" | render help -v name=railhead -v summary="start, check and watch cluster jobs"
