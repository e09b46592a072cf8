# shellcheck shell=bash
# Processes that keep changing a server's values, while a case breaks things. Source it after field.sh.

LEDGERS=(ledger0 ledger1 ledger2)

start_ledgers() { # HOST
    local name
    for name in "${LEDGERS[@]}"; do
        RAILHEAD_SERVER_KEEPS=true RAILHEAD_JOB=$name start "$name" "$1" field_ledger "$name"
    done
    ledgers_go_on
}

rounds_of() { grep -c '^round' "$1.log" || true; }  # NAME
has_rounds() { (($(rounds_of "$1") >= $2)); }       # NAME COUNT

ledgers_go_on() {
    local name
    for name in "${LEDGERS[@]}"; do
        await has_rounds "$name" $(($(rounds_of "$name") + 3))
    done
}

stop_ledgers() {
    cue stop
    succeeds "${LEDGERS[@]}"
}

ledgers_are_whole() { # HOST: from which to ask
    local name won=0
    for name in "${LEDGERS[@]}"; do
        equal "$(on "$1" railhead list --timeout "$PATIENCE" "$name/" | wc -l)" "$(figure "$name" names)"
        won=$((won + $(figure "$name" won)))
    done
    equal "$(on "$1" railhead lookup --timeout "$PATIENCE" counter)" "$won"
}
