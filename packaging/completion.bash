# shellcheck shell=bash
# This completes railhead's arguments in bash. It reads the command's own help, and so knows whichever version is called.

_railhead_offer() { # COMPGEN_OPTION...
    mapfile -t COMPREPLY < <(compgen "$@" -- "${COMP_WORDS[COMP_CWORD]}")
}

_railhead_offer_paths() { # -f|-d|-c
    compopt -o filenames 2>/dev/null
    _railhead_offer "$1"
}

# Prints what the help calls the option's argument, such as FILE, if it takes one.
_railhead_argument() { # HELP OPTION
    awk -v option="$2" '/^  (-.,|   ) --/ {
        if ($1 == option ",") sub(/-., /, ""); else { sub(/^  -., /, ""); if ($1 != option) next }
        if ($2 ~ /^[A-Z]/) print $2
    }' <<<"$1"
}

_railhead() {
    local program=${1/#\~/$HOME} word=${COMP_WORDS[COMP_CWORD]} command=${COMP_WORDS[1]} help argument='' operands=0 at
    COMPREPLY=()
    if ((COMP_CWORD == 1)) || [[ $command == help ]]; then
        _railhead_offer -W "$("$program" --help 2>/dev/null | sed -En 's/^  ([a-z]+) .*/\1/p') --help --version"
        return
    fi
    help=$("$program" "$command" --help 2>/dev/null) || return 0

    # Bash splits words at = and :, as in --hosts=a:4.
    for ((at = 2; at < COMP_CWORD; at++)); do
        if [[ ${COMP_WORDS[at]} == [=:] ]]; then
            argument=${argument:-VALUE}
        elif [[ $argument ]]; then
            argument=''
        elif [[ ${COMP_WORDS[at]} == -* ]] && ! [[ $operands != 0 && $command =~ ^(run|mpi)$ ]]; then
            argument=$(_railhead_argument "$help" "${COMP_WORDS[at]}")
        else
            operands=$((operands + 1))
        fi
    done

    case $argument in
    FILE) _railhead_offer_paths -f ;;
    DIR) _railhead_offer_paths -d ;;
    CMD) _railhead_offer_paths -c ;;
    LIST) _railhead_offer -A hostname ;;
    NAME*) _railhead_offer -e ;;
    ?*) ;;
    *)
        if [[ $command =~ ^(run|mpi)$ && $operands != 0 ]]; then
            _railhead_offer_paths -f
        elif [[ $word == -* ]]; then
            _railhead_offer -W "$(sed -En 's/^  (-.,|   ) (--[a-z-]+).*/\2/p' <<<"$help")"
        elif [[ $command =~ ^(run|mpi)$ ]]; then
            _railhead_offer_paths -c
        elif [[ $operands == 0 && ${help%%$'\n'*} == *TEST* ]]; then
            _railhead_offer -W "$(sed -En 's/^  ([a-z]+)(,( [a-z]+))? .*/\1\3/p; s/^The tests (.*) and (.*) run .*/\1 \2/p' <<<"$help" | tr -d ,)"
        elif [[ ${help%%$'\n'*} == *FILE* ]]; then
            _railhead_offer_paths -f
        fi
        ;;
    esac
}

complete -F _railhead railhead
