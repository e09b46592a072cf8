#!/usr/bin/env bash
# Seeded networks of routes, filters, translation and MTUs. Wherever an ordinary socket connects, a job must
# work; elsewhere it may instead fail in time, with the cause. More seeds:
#
#   FIRST_SEED=100 SEEDS=50 BIN=build/bin bash tests/field/random_networks.sh random_networks_1
source "$(dirname "$0")/harness/field.sh"

pick() { # WORD...: sets CHOICE, by a generator that is the same in every shell
    STATE=$(((STATE * 1103515245 + 12345) % 2147483648))
    local words=("$@")
    CHOICE=${words[STATE / 65536 % $#]}
    NETWORK+=" $CHOICE"
}

# Path N joins A (10.N.1.2, on aN) and B (10.N.2.2, on bN) by way of a router of its own.
add_route() { # N
    on "$A" ip route add default via "10.$1.1.1" table "10$1"
    on "$A" ip rule add from "10.$1.1.2" lookup "10$1"
    pick main-table default-route by-source by-device no-route
    case $CHOICE in
    main-table) on "$B" ip route add "10.$1.0.0/16" via "10.$1.2.1" ;;
    default-route) on "$B" ip route add default via "10.$1.2.1" metric "$1" ;;
    by-source) on "$B" ip rule add from "10.$1.2.2" lookup "10$1" ;;
    by-device) on "$B" ip rule add oif "b$1" lookup "10$1" ;;
    esac
    on "$B" ip route add default via "10.$1.2.1" table "10$1"
}

add_filter() { # N ROUTER
    pick open open only-b-calls rejects-a rejects-other-sources closed
    case $CHOICE in
    only-b-calls) forward_filter "$2" "iifname a$1 ct state new drop" ;;
    rejects-a) forward_filter "$2" "iifname a$1 ct state new meta l4proto tcp reject with tcp reset" ;;
    rejects-other-sources) forward_filter "$2" "iifname b$1 ip saddr != 10.$1.2.2 meta l4proto tcp reject with tcp reset" ;;
    closed) forward_filter "$2" drop ;;
    esac
}

add_translation() { # N ROUTER: sets TARGET to where B calls A
    TARGET=10.$1.1.2
    pick untranslated untranslated masquerade forwarded
    case $CHOICE in
    masquerade) nat "$2" postrouting "oifname a$1 masquerade random" ;;
    forwarded)
        TARGET=10.$1.9.9
        nat "$2" prerouting "ip daddr $TARGET dnat to 10.$1.1.2"
        forward_filter "$2" "iifname b$1 ct state new ct status & dnat == 0 drop"
        ;;
    esac
}

add_mtu() { # N ROUTER: sets CARRIES unless no segment with data fits
    CARRIES=yes
    pick 1500 1500 1500 1400 600 100
    [[ $CHOICE != 100 ]] || CARRIES=
    local bytes=$CHOICE
    ((bytes < 1500)) || return 0
    on "$A" ip link set "a$1" gso_max_segs 1
    on "$B" ip link set "b$1" gso_max_segs 1
    pick "iifname a$1" "iifname b$1" ""
    forward_filter "$2" "$CHOICE meta length > $bytes drop"
}

add_path() { # N: adds to TARGETS, and to USABLE if it carries data
    local router=R$SEED-$1
    hosts "$router"
    wire "$A" "$router" "a$1" "10.$1.1.2/24" "10.$1.1.1/24"
    wire "$B" "$router" "b$1" "10.$1.2.2/24" "10.$1.2.1/24"
    knob "$router" ipv4/ip_forward 1
    NETWORK+="; path $1:"
    add_route "$1"
    add_filter "$1" "$router"
    add_translation "$1" "$router"
    add_mtu "$1" "$router"
    TARGETS+=("$TARGET:7000")
    [[ -z $CARRIES ]] || USABLE+=("$1 $TARGET")
}

plain_socket_connects() {
    local path number target calls=() call status=1
    for path in "${USABLE[@]}"; do
        read -r number target <<<"$path"
        for call in "" "10.$number.2.2" "10.$number.2.2 b$number"; do
            on "$B" sh -c "field_plain_call $target 7000 $call" &
            calls+=($!)
        done
    done
    for call in "${calls[@]}"; do
        ! wait "$call" || status=0
    done
    return $status
}

try_network() { # SEED
    local connects=yes
    SEED=$1 STATE=$(($1 * 2654435761 % 2147483648)) A=A$1 B=B$1 TARGETS=() USABLE=() NETWORK="seed $1:"
    hosts "$A" "$B"
    pick one-path two-paths
    if [[ $CHOICE == two-paths ]]; then add_path 2; fi
    add_path 1
    job 3 "$(IFS=, && echo "${TARGETS[*]}")"

    # The root stands in as the plain socket's listener, and is then started afresh.
    rank 0 "$A" railhead check
    await listening "$A" 7000
    plain_socket_connects || connects=no
    kill -KILL "${PID[rank0]}"
    reap rank0
    echo "$NETWORK; a plain socket connects: $connects"

    [[ $connects == yes ]] || local -x RAILHEAD_TIMEOUTS_START=4s
    ranks "$A $B $B" railhead check --seconds 0.1 --json
    reap rank1
    # shellcheck disable=SC2153 # reap sets it
    if [[ $connects == yes || $STATUS == 0 ]]; then
        equal "$STATUS" 0
        succeeds rank0 rank2
    else
        says rank1 'did not start within 4 s: cannot reach train.0' \
            ':7000 +(no answer|Network is unreachable|connection refused|small packets get through)'
        fails rank0 rank2
    fi
}

try_networks() { # FIRST_SEED
    local seed first=${FIRST_SEED:-$1}
    for ((seed = first; seed < first + ${SEEDS:-4}; seed++)); do
        try_network $seed
    done
}

case_random_networks_1() { try_networks 1; }
case_random_networks_2() { try_networks 5; }
case_random_networks_3() { try_networks 9; }

run_case "$@"
