# shellcheck shell=bash source-path=SCRIPTDIR
# Finding the path: networks on which guessing from names and subnets goes wrong.
source "$(dirname "$0")/harness/field.sh"

CHECK=(railhead check --seconds 0.2 --json)

passes_on() { # "HOST..."
    local name
    ranks "$1" "${CHECK[@]}"
    for name in "${!PID[@]}"; do
        succeeds "$name"
        never_says "$name" 'warning|error'
    done
}

second_wire() { wire A B e1 10.1.0.1/24 10.1.0.2/24; }

# Leaves the CPUs to other tests while a case waits for a timeout.
slow_wires() { # DEVICE...
    local device
    for device; do
        shape A "$device" 200mbit
        shape B "$device" 200mbit
    done
}

listening() { on "$1" ss -Hltn "sport = :$2" | grep . >/dev/null; } # HOST PORT

case_twin_bridge() {
    pair
    bridge_on A docker0 172.17.0.1/16
    bridge_on B anything 172.17.0.1/16
    job 3
    passes_on 'A B A'
    RAILHEAD_NETWORK_PORTS=7000-7001 passes_on 'A B A'
}

case_dead_subnet() {
    pair
    second_wire
    filter B 'iifname e1 drop'
    job 2
    passes_on 'A B'

    slow_wires e0
    RAILHEAD_LOG_LEVEL=info ranks 'A B' railhead check --seconds 600
    await grep -Eq 'no path to train\.[01] on host[AB] at 10\.1\.0\.[12]:[0-9]+: no answer' rank0.log rank1.log
    await_traffic B e0
}

case_loopback_hostname() {
    pair
    resolve A hostA 127.0.1.1
    resolve A hostB 10.0.0.2
    resolve B hostB 127.0.1.1
    resolve B hostA 10.0.0.1
    job 4 hostA:7000
    passes_on 'A B A B'
}

case_link_local_clutter() {
    pair
    wire A B veth0 fe80::1/64 fe80::2/64
    bridge_on A usb0 169.254.3.1/16
    bridge_on B usb0 169.254.3.2/16
    job 2
    passes_on 'A B'
}

case_ipv6_only() {
    hosts A B
    wire A B e0 fd00::1/64 fd00::2/64
    job 3 '[fd00::1]:7000'
    passes_on 'A B B'
}

case_ipv6_disabled_on_one_host() {
    pair
    address A e0 fd00::1/64
    knob B ipv6/conf/all/disable_ipv6 1
    resolve B hostA fd00::1
    resolve B hostA 10.0.0.1
    job 2 hostA:7000
    passes_on 'A B'
}

case_routed() {
    routed
    job 3 10.1.0.2:7000
    passes_on 'A B B'
}

# Rank 1 admits no calls, and can call B only at the router's address.
case_port_forward() {
    routed
    filter A 'tcp dport != 7000 ct state new drop'
    on R nft 'add table inet g; add chain inet g f { type filter hook forward priority 0; };
              add rule inet g f ip daddr 10.2.0.2 ct state new ct status & dnat == 0 drop'
    nat R prerouting 'ip daddr 10.1.0.1 tcp dport 9000 dnat to 10.2.0.2:7001'
    job 3 10.1.0.2:7000
    rank 0 A "${CHECK[@]}"
    rank 1 A "${CHECK[@]}"
    RAILHEAD_NETWORK_PORTS=7001 RAILHEAD_NETWORK_ADVERTISE=10.1.0.1:9000 rank 2 B "${CHECK[@]}"
    succeeds rank0 rank1 rank2
}

case_narrow_firewall() {
    pair
    filter B 'iifname e0 tcp dport != 7000-7003 ct state new drop'
    filter A 'iifname e0 tcp dport != 7000 ct state new drop'
    export RAILHEAD_NETWORK_PORTS=7000-7003
    job 6
    passes_on 'A A B B B B'

    local number
    for number in 1 2 3 4; do
        rank $number B "${CHECK[@]}"
        await listening B $((7000 + number % 4))
    done
    rank 5 B "${CHECK[@]}"
    fails rank5
    says rank5 'train.5 on hostB: the port range 7000-7003 is used up'
}

case_an_early_rank_leaves_the_root_its_port() {
    pair
    export RAILHEAD_NETWORK_PORTS=7000-7001
    job 2
    rank 1 A "${CHECK[@]}"
    await listening A 7001
    rank 0 A "${CHECK[@]}"
    succeeds rank0 rank1
}

# Ranks 3 and 4 cannot call their parent either.
case_one_way_firewall() {
    pair
    filter A 'iifname e0 ct state new drop'
    job 5 10.0.0.2:7000
    RAILHEAD_TREE_RADIX=2 passes_on 'B A B B B'
}

case_one_way_firewall_before_a_rank_that_receives_first() {
    pair
    filter A 'iifname e0 ct state new drop'
    job 2 10.0.0.2:7000
    cue stop
    ranks 'B A' field_events
    succeeds rank0 rank1
}

case_closed_firewall() {
    switched R A B
    bridge_on A docker0 172.17.0.1/16
    bridge_on B docker0 172.17.0.1/16
    filter A 'ip saddr 10.0.0.3 drop'
    filter B 'ip saddr 10.0.0.2 drop'
    job 3
    RAILHEAD_TIMEOUTS_PEER=2s RAILHEAD_NETWORK_PORTS=7003 ranks 'R A B' "${CHECK[@]}"
    fails rank0 rank1 rank2
    cat rank[12].log >pair.log
    says pair 'train.[12] on host[AB]: cannot reach train.[12] on host[AB] after 2 s' \
        '10.0.0.[23]:7003 +no answer.*firewall' '172.17.0.1:7003 +not tried: this host has the same address \(docker0\)'
}

both_wires_carry_traffic() {
    local host device
    for host in A B; do
        for device in e0 e1; do
            await_traffic $host $device
        done
    done
}

case_two_cards_on_one_subnet() {
    pair
    wire A B e1 10.0.0.11/24 10.0.0.12/24
    job 2
    ranks 'A B' railhead check --seconds 600
    both_wires_carry_traffic
}

connections_are() { (($(on "$1" ss -Htn state established | wc -l) == $2)); } # HOST COUNT

case_aliases_of_one_wire_get_one_rail() {
    pair
    address A e0 10.5.0.1/24
    address B e0 10.5.0.2/24
    address A e0 fd00::1/64
    address B e0 fd00::2/64
    job 2
    ranks 'A B' railhead check --seconds 600
    await_traffic B e0
    await connections_are B 2 # with the one for control
}

# The control connection is on the wire that fails, and must move too.
case_a_path_that_returns_is_used_again() {
    pair
    second_wire
    slow_wires e0 e1
    job 2
    ranks 'A B' railhead check --seconds 600
    both_wires_carry_traffic
    filter B 'iifname e0 drop'
    await connections_are_not_on 10.0.0.2
    await_traffic B e1
    unfilter B
    both_wires_carry_traffic
}

connections_are_not_on() { # ADDRESS
    local found
    found=$(on B ss -Htn state established src "$1") && [[ -z $found ]]
}

case_a_standby_path_is_used_only_while_no_other_works() {
    pair
    second_wire
    job 2
    RAILHEAD_NETWORK_STANDBY=e1 rank 0 A railhead check --seconds 600
    rank 1 B railhead check --seconds 600
    await_traffic B e0
    await connections_are B 3
    local before
    before=$(received B e1)
    await_traffic B e0
    await_traffic B e0
    holds "$(received B e1) - $before < 100000"
    filter B 'iifname e0 drop'
    await_traffic B e1
}

case_small_messages_take_the_preferred_path() {
    pair
    second_wire
    job 2
    RAILHEAD_NETWORK_PREFER=e1 rank 0 A field_events
    rank 1 B field_events
    await has_received B e1 100000
    cue stop
    succeeds rank0 rank1
    holds "$(received B e0) < 50000"
}

case_each_path_gets_its_streams() {
    pair
    second_wire
    job 2
    RAILHEAD_NETWORK_STREAMS=3 ranks 'A B' railhead check --seconds 600
    both_wires_carry_traffic
    await connections_are B 7
}

case_an_excluded_interface_is_not_used() {
    pair
    second_wire
    job 2
    rank 0 A railhead check --seconds 600
    RAILHEAD_NETWORK_EXCLUDE=e0 rank 1 B railhead check --seconds 600
    await_traffic B e1
    await_traffic B e1
    holds "$(received B e0) < 100000"
}

case_a_buffer_that_the_kernel_would_cut_is_not_set() {
    pair
    job 2
    RAILHEAD_TCP_SEND_BUFFER=1GiB ranks 'A B' setpriv --bounding-set=-net_admin "${CHECK[@]}"
    succeeds rank0 rank1
    equal "$(grep -c 'warning: tcp.send_buffer is more than net.core.wmem_max allows' rank0.log)" 1
}

case_no_key_means_no_listening_beyond_loopback() {
    pair
    job 2
    unset RAILHEAD_KEY
    rank 0 A "${CHECK[@]}"
    fails rank0
    says rank0 'will not listen on 10.0.0.1 without a key' 'railhead keygen'
    RAILHEAD_SECURITY=none passes_on 'A B'
}

run_case "$@"
