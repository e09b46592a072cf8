# shellcheck shell=bash
# The project's promises are sorted lines that may only be added to. Each function prints today's, with railhead on the PATH.
BASELINE=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
INCLUDE=$BASELINE/../../../include
export UNOPTIMISED=tests/compatibility/librailhead.so # in the build folder
export LC_ALL=C

# abidiff sees no macro, and no enum that lacks a name. This leaves a program in the working directory.
list_constants() {
    {
        printf '#include <railhead.h>\n#include <stdio.h>\nint main(void) {\n'
        cc -E -dD -P "$INCLUDE/railhead.h" | grep -Eow 'RH_[A-Z0-9_]+' | grep -Evx 'RH_(ABI|VERSION)' | sort -u |
            sed 's/.*/printf("& %lld\\n", (long long)(&));/'
        echo '}'
    } | cc -I "$INCLUDE" -x c - -o constants
    ./constants | sort
}

# Prints lines such as "run -n --ranks =", where = says that it takes a value.
list_options() {
    local command
    for command in $(railhead --help | sed -En 's/^  ([a-z]+) .*/\1/p'); do
        railhead "$command" --help | sed -En -e 's/^  (-.|  )[, ] (--[a-z-]+) [A-Z].*/\2 \1 =/p' -e 's/^  (-.|  )[, ] (--[a-z-]+).*/\2 \1/p' |
            awk -v command="$command" '{ value = $NF == "=" ? " =" : ""; print command, $1 value; if ($2 ~ /^-/) print command, $2 value }'
    done | sort
}

# Prints the name of each setting, and what the stored files give them. Defaults may change.
list_settings() {
    local file
    {
        # shellcheck disable=SC2016 # the backquotes are Markdown's
        railhead config --reference | sed -En 's/^\| `([a-z_.]+)`.*/\1/p'
        for file in "$BASELINE"/../inputs/*.yaml; do
            railhead config --origins "$file" 2>/dev/null | sed "s|$BASELINE/../inputs/||g" | awk -v file="${file##*/}" '
                /^[a-z]/ { section = $1 } sub(/ +# from .*/, "") { print file, /^ / ? section : "", $0 }' | tr -s ' '
        done
    } | sort
}

# Prints what the baseline has and today's lines lack, and fails if there is any.
lines_are_kept() { # constants|options|settings
    "list_$1" >"$1.today"
    [[ -s $BASELINE/$1.txt ]] && ! comm -23 "$BASELINE/$1.txt" "$1.today" | sed 's/^/no longer so: /' | grep .
}

describe_abi() { # LIBRARY
    abidw --headers-dir "$INCLUDE" --drop-private-types --drop-undefined-syms --exported-interfaces-only --no-architecture \
        --no-corpus-path --no-comp-dir-path --no-elf-needed --no-show-locs --short-locs --type-id-style hash "$1"
}

# Cuts the structs that may grow back to their stored size. abidiff's own suppression for this also hides members that move.
without_growth() { # DESCRIPTION
    awk -F "'" -v quote="'" '
        /<class-decl / { name = $2 ~ /^rh_(options|group|op|result|limits|update|message|event|counters|[a-z]+_info)$/ ? $2 : "" }
        NR == FNR { if (name && /<class-decl .*size-in-bits/) size[name] = $4 + 0; next }
        /<class-decl / && name in size && $4 + 0 > size[name] { sub(/size-in-bits=[^ ]*/, "size-in-bits=" quote size[name] quote) }
        /<data-member / { added = name in size && $4 + 0 >= size[name] }
        !added
        /<.data-member>/ { added = 0 }' "$BASELINE/railhead.abi" "$1"
}

# It leaves a file in the working directory.
abi_is_kept() { # DESCRIPTION
    without_growth "$1" >compared.abi
    abidiff --no-added-syms --no-default-suppression "$BASELINE/railhead.abi" compared.abi
}
