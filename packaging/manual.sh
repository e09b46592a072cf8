#!/bin/sh
# manual.sh RAILHEAD FOLDER: makes the manual pages from the command's help, docs/settings.md and the public header.
set -eu
checkout=$(dirname "$0")/.. railhead=$1 folder=$2
header=$checkout/include/railhead.h
version=$("$railhead" --version)

# help2man wants "or:" before a further usage, and two spaces after an option.
layout='s/^ {7}railhead /  or: railhead /; s/^ +(-., )?--[a-z-]+ [A-Z][^ ]* /& /'

from_help() { # NAME SUMMARY [COMMAND]
    printf '[NAME]\n%s \\- %s\n[SEE ALSO]\nrailhead(1), railhead(3), railhead(5)\n' "$1" "$2" |
        help2man --no-info --include=/dev/stdin --version-string="${version#* }" --source="$version" --manual=Railhead \
            --help-option="${3:-} --help | sed -E '$layout'" --output="$folder/man1/$1.1" "$railhead"
}

from_markdown() { # SECTION SUMMARY: the text is on standard input
    { printf '# NAME\n\nrailhead - %s\n\n# DESCRIPTION\n\n' "$2" && cat; } |
        lowdown -s -Tman --out-no-smarty --nroff-nolinks -M title=RAILHEAD -M "section=$1" -M "source=$version" \
            -M volume=Railhead -o "$folder/man$1/railhead.$1"
}

rm -rf "$folder"
mkdir -p "$folder/man1" "$folder/man3" "$folder/man5"

# The header is the reference, and each function's page is a link to it.
{
    echo "Compile and link with \`pkg-config --cflags --libs railhead\`. This is \`<railhead.h>\`:"
    echo && sed 's/^/    /' "$header"
} | from_markdown 3 "library for the processes of a cluster job"
sed -En 's/^(#define |[a-z_][^(]*[ *])(rh_[a-z0-9_]+)\(.*/\2/p' "$header" | while read -r function; do
    echo ".so man3/railhead.3" >"$folder/man3/${function%_abi}.3"
done

# The table of settings is too wide for a terminal, so it becomes a list of definitions.
sed -E -e '1d; s/^## /# /; /^\| setting \| default/,/^$/!b' -e '/^\| `/!d' \
    -e 's/^\| ([^|]*) \| \| ([^|]*) \| (.*) \|$/\n\1\n: \3 Values: \2.\n/' \
    -e 's/^\| ([^|]*) \| ([^|]*) \| ([^|]*) \| (.*) \|$/\n\1\n: \4 Values: \3. Default: \2.\n/' "$checkout/docs/settings.md" |
    from_markdown 5 "the settings of a job, in a file or the environment"

"$railhead" --help | sed -En 's/^  ([a-z]+) +/\1 /p' | while read -r command summary; do
    from_help "railhead-$command" "$summary" "$command"
done
from_help railhead "start, check and watch cluster jobs"
