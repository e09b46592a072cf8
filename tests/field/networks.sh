#!/usr/bin/env bash
# Wherever an ordinary socket connects: routing rules, translation, proxies, and hosts that are odd or change.
source "$(dirname "$0")/harness/field.sh"

CHECK=(railhead check --seconds 0.2 --json)

all_succeed() {
    local name
    for name in "${!PID[@]}"; do
        [[ $name != rank* ]] || succeeds "$name"
    done
}

passes_on() { # "HOST..." [WRAPPER...]
    ranks "$1" "${@:2}" "${CHECK[@]}"
    all_succeed
    cat rank*.log >all.log
    never_says all 'warning|error'
}

slow() { # DEVICE: leaves the CPUs to other tests
    shape A "$1" 100mbit
    shape B "$1" 100mbit
}

# ---- Routing rules ----

routed_by_rule() { # A_RULE B_RULE: A (10.1.0.2) and B (10.2.0.2) reach each other only by table 129
    routed
    on A ip route del default
    on B ip route del default
    on A ip route add default via 10.1.0.1 table 129
    on B ip route add default via 10.2.0.1 table 129
    on A sh -c "ip rule add $1 lookup 129"
    on B sh -c "ip rule add $2 lookup 129"
}

case_routes_chosen_by_source() {
    routed_by_rule "from 10.1.0.2" "from 10.2.0.2"
    job 3 10.1.0.2:7000
    passes_on 'A B B'
}

case_routes_chosen_by_device() {
    routed_by_rule "from 10.1.0.2" "oif e1"
    job 2 10.1.0.2:7000
    passes_on 'A B'
}

case_a_source_that_is_on_no_wire() {
    routed_by_rule "from 10.1.0.2" "from 10.7.7.7"
    bridge_on B service 10.7.7.7/32
    on R ip route add 10.7.7.7 via 10.2.0.2
    job 2 10.1.0.2:7000
    passes_on 'A B'
}

case_a_fabric_by_rule_is_used_beside_the_default_route() {
    routed_by_rule "from 10.1.0.2" "from 10.2.0.2"
    wire A B m0 10.9.0.1/24 10.9.0.2/24
    on A ip route add default via 10.9.0.2
    on B ip route add default via 10.9.0.1
    job 2 10.9.0.1:7000
    ranks 'A B' railhead check --seconds 600
    await_traffic B e1
    await_traffic B m0
}

case_a_default_route_that_is_not_included_carries_no_data() {
    routed_by_rule "from 10.1.0.2" "from 10.2.0.2"
    wire A B m0 10.9.0.1/24 10.9.0.2/24
    on A ip route add default via 10.9.0.2
    on B ip route add default via 10.9.0.1
    job 2 10.1.0.2:7000
    RAILHEAD_NETWORK_INCLUDE='e*' ranks 'A B' railhead check --seconds 600
    await_traffic B e1
    holds "$(received A m0) + $(received B m0) < 100000"
}

case_the_device_on_the_subnet_leads_nowhere() {
    routed
    bridge_on B decoy 10.1.0.200/24
    on B ip route add 10.1.0.2 via 10.2.0.1
    job 2 10.1.0.2:7000
    passes_on 'A B'
}

# ---- Many addresses, and odd ones ----

add_aliases() { # HOST DEVICE PREFIX COUNT
    local number
    for ((number = 0; number < $4; number++)); do
        echo "address add $3.$((number / 200)).$((number % 200 + 1))/32 dev $2"
    done | on "$1" ip -batch -
}

# Ranks 1 and 2 know each other only from the table, and only their last addresses work.
case_the_last_of_many_addresses_works() {
    switched R A B
    add_aliases A e0 10.50 300
    add_aliases B e0 10.60 300
    address A e0 10.8.0.1/24
    address B e0 10.8.0.2/24
    filter A 'ip saddr != { 10.0.0.1, 10.8.0.2 } iifname e0 drop'
    filter B 'ip saddr != { 10.0.0.1, 10.8.0.1 } iifname e0 drop'
    job 3
    passes_on 'R A B'
}

# Descriptors allow about ten attempts at a time.
case_silent_addresses_do_not_keep_a_later_one_waiting() {
    local number
    switched R A B
    for number in {101..160}; do
        address A e0 "10.0.0.$number/24"
    done
    filter A 'ip saddr 10.0.0.3 ip daddr != 10.0.0.160 drop'
    filter B 'ip saddr != 10.0.0.1 ct state new drop'
    job 3
    ranks 'R A B' prlimit --nofile=128 "${CHECK[@]}"
    all_succeed
}

case_a_launcher_names_all_of_the_roots_many_addresses() {
    pair
    add_aliases A e0 10.50 300
    address A e0 10.8.0.1/24
    address B e0 10.8.0.2/24
    filter A 'ip daddr != 10.8.0.1 iifname e0 drop'
    # shellcheck disable=SC2016
    printf '#!/bin/sh\nexec nsenter -t %s -n -m -u sh -c "$2"\n' "${HOST[B]}" >rsh
    start job A railhead run --hosts localhost,hostB --rsh "sh $PWD/rsh" "${CHECK[@]}"
    succeeds job
}

case_the_last_of_many_sources_works() {
    routed_by_rule "from 10.1.0.2" "from 10.2.0.99"
    add_aliases B e1 10.60 100
    address B e1 10.2.0.99/32
    job 2 10.1.0.2:7000
    passes_on 'A B'
}

link_local_pair() { # ADDRESS1 ADDRESS2
    hosts A B
    knob A ipv6/conf/default/addr_gen_mode 1
    knob B ipv6/conf/default/addr_gen_mode 1
    bridge_on B usb0 fe80::9/64
    wire A B e0 "$1" "$2"
}

case_link_local_ipv6_with_a_zone() {
    link_local_pair fe80::1/64 fe80::2/64
    job 4 '[fe80::1%e0]:7000'
    passes_on 'A B A B'
    RAILHEAD_NETWORK_INCLUDE=e0 passes_on 'A B A B'
    RAILHEAD_CONTROL=udp passes_on 'A B A B'
}

case_link_local_ipv6_without_a_zone_and_beside_a_bridge() {
    link_local_pair fe80::1/64 fe80::2/64
    bridge_on A docker0 172.17.0.1/16
    bridge_on B docker0 172.17.0.1/16
    job 4 '[fe80::1]:7000'
    passes_on 'A B A B'
}

case_link_local_ipv4() {
    link_local_pair 169.254.7.1/16 169.254.7.2/16
    job 4 169.254.7.1:7000
    passes_on 'A B A B'
}

case_without_netlink() {
    pair
    wire A B e1 fd00::1/64 fd00::2/64
    job 2
    ranks 'A B' field_no_netlink railhead check --seconds 600
    await_traffic B e0
    await_traffic B e1
    wire A B e2 10.2.0.1/24 10.2.0.2/24
    await_traffic B e2
}

# Both hosts' processes see one boot id, and one file in place of their network namespace's.
case_hosts_cloned_from_one_snapshot() {
    pair
    : >namespace
    cat >clone <<'END'
#!/bin/sh
mount -t tmpfs none "/proc/$$/task/$$/ns" && ln -s "$PWD/namespace" "/proc/$$/task/$$/ns/net" && exec "$@"
END
    chmod +x clone
    job 4
    cue again
    ranks 'A B A B' ./clone field_resting
    all_succeed
    equal "$(figure rank1 local_size)" 2
}

# ---- Translation ----

behind_routers() { # A and B have the same private address, and public ones at 10.5.0.1 and 10.5.0.2
    local host number=0
    hosts A B RA RB
    wire RA RB out 10.5.0.1/24 10.5.0.2/24
    for host in A B; do
        wire $host R$host e0 192.168.1.2/24 192.168.1.1/24
        on $host ip route add default via 192.168.1.1
        knob R$host ipv4/ip_forward 1
        nat R$host prerouting "ip daddr 10.5.0.$((++number)) dnat to 192.168.1.2"
        nat R$host postrouting 'ip saddr 192.168.1.2 masquerade'
    done
}

case_both_hosts_are_translated_and_neither_knows_its_public_address() {
    behind_routers
    job 4 10.5.0.1:7000
    passes_on 'A B A B'
}

case_a_new_interface_does_not_hide_the_public_address() {
    local host number=0
    switched R RA RB
    hosts A B
    for host in A B; do
        wire $host R$host lan "192.168.$((++number)).2/24" "192.168.$number.1/24"
        on $host ip route add default via "192.168.$number.1"
        knob R$host ipv4/ip_forward 1
        nat R$host prerouting "ip daddr 10.0.0.$((number + 1)) dnat to 192.168.$number.2"
        nat R$host postrouting 'oifname e0 masquerade'
    done
    job 3
    ranks 'R A B' field_late_greeting
    await said rank1 ready
    await said rank2 ready
    bridge_on A docker0 172.17.0.1/16
    bridge_on B docker0 172.17.0.1/16
    cue greet
    all_succeed
}

# Its connections are reset meanwhile, so that it is also called anew.
is_never_lost_while_stopped() {
    RAILHEAD_TIMEOUTS_PEER=2s ranks 'A B' field_stopped_target resume
    await said rank0 ready
    kill -STOP "${PID[rank1]}"
    await stopped "${PID[rank1]}"
    reset_connections A >/dev/null
    cue stopped
    await said rank0 'still pending'
    kill -CONT "${PID[rank1]}"
    succeeds rank0 rank1
}

case_a_stopped_process_behind_translation_is_never_lost() {
    behind_routers
    job 2 10.5.0.1:7000
    is_never_lost_while_stopped
}

case_nor_is_one_whose_host_translates_only_its_ports() {
    pair
    nat B postrouting 'oifname e0 masquerade random'
    job 2
    is_never_lost_while_stopped
}

# ---- Proxies ----

proxied() { # A (10.1.0.2) and B (10.2.0.2) reach each other only through proxies on R
    routed
    knob R ipv4/ip_forward 0
    start to_a R field_forward 10.2.0.1 7000 10.1.0.2 7000
    start to_b R field_forward 10.1.0.1 7001 10.2.0.2 7001
    await said to_a listening
    await said to_b listening
    job 2 10.2.0.1:7000
}

start_proxied() { # COMMAND...
    rank 0 A "$@"
    RAILHEAD_NETWORK_PORTS=7001 RAILHEAD_NETWORK_ADVERTISE=10.1.0.1 rank 1 B "$@"
}

gone_behind_a_proxy() { # MODE
    proxied
    RAILHEAD_TIMEOUTS_PEER=4s start_proxied field_outlive 0 1 "$1"
    await said rank0 watching
    await said rank1 ready
    filter B 'iifname e1 drop'
    filter R 'iifname e1 drop'
    await test -e failed.cue
    says rank0 'receive failed: peer (unreachable|lost): .*train\.1 on hostB'
}

case_a_host_that_is_gone_behind_a_proxy_gets_its_verdict() { gone_behind_a_proxy idle; }
case_so_does_one_with_full_buffers() { gone_behind_a_proxy busy; }
case_so_does_one_that_never_had_a_rail() { gone_behind_a_proxy strangers; }

case_a_job_through_proxies_may_rest_for_longer_than_any_timeout() {
    proxied
    RAILHEAD_TIMEOUTS_PEER=3s start_proxied field_resting
    await said rank0 resting
    sleep 7
    cue again
    succeeds rank0 rank1
    never_says rank0 warning
}

# Calls between ranks 1 and 2 end at a proxy that can pass none of them on.
case_a_proxy_that_accepts_and_leads_nowhere_does_not_pass_for_a_stopped_peer() {
    local host
    switched R A B
    for host in A B; do
        nat $host output 'tcp dport 7001 ip daddr != 10.0.0.1 redirect to 7500'
        start "proxy$host" $host field_forward 127.0.0.1 7500 10.0.0.1 7600
        await said "proxy$host" listening
    done
    filter R 'tcp dport 7600 drop'
    job 3
    RAILHEAD_TIMEOUTS_PEER=4s RAILHEAD_NETWORK_PORTS=7001 ranks 'R A B' "${CHECK[@]}"
    fails rank0 rank1 rank2
    cat rank[12].log >pair.log
    says pair 'cannot reach train.[12]' 'something on the way accepts the calls in its place'
}

# ---- Large packets vanish ----

case_large_packets_vanish_in_either_direction() {
    local hole
    pair
    job 2
    for hole in 'A B' 'B A'; do
        drop_large "${hole% *}" "${hole#* }" e0 1000
        ranks 'A B' "${CHECK[@]}"
        succeeds rank0 rank1
        equal "$(grep -c 'warning: the path to train.0 on hostA .* drops large packets' rank1.log)" 1
        unfilter "${hole% *}"
    done
}

case_large_packets_begin_to_vanish_in_mid_job() {
    pair
    slow e0
    job 2
    ranks 'A B' railhead check --seconds 4 --json
    await_traffic B e0
    drop_large B A e0 1400
    drop_large A B e0 1400
    succeeds rank0 rank1
    cat rank[01].log >all.log
    says all 'drops large packets'
}

case_a_path_that_says_its_mtu_needs_no_warning() {
    routed
    on R ip link set e1 mtu 1300
    on R ip link set e0 mtu 9000
    on A ip link set e0 mtu 9000 gso_max_segs 1
    on B ip link set e1 mtu 1300
    on B ip route change default via 10.2.0.1 advmss 8960
    job 2 10.1.0.2:7000
    passes_on 'A B'
}

# ---- Hosts that change ----

changes_address() { # HOST
    pair
    slow e0
    job 3
    ranks 'A B B' railhead check --seconds 3 --json
    await_traffic B e0
    on "$1" ip address flush dev e0
    address "$1" e0 10.0.0.77/24
    succeeds rank0 rank1 rank2
}

case_the_roots_address_changes() { changes_address A; }
case_another_hosts_address_changes() { changes_address B; }
case_an_address_changes_under_network_include() { RAILHEAD_NETWORK_INCLUDE=e0 changes_address B; }

case_an_interface_that_appears_later_is_used() {
    pair
    slow e0
    job 2
    ranks 'A B' railhead check --seconds 600
    await_traffic B e0
    wire A B e1 10.1.0.1/24 10.1.0.2/24
    await_traffic B e1
}

# ---- Idle jobs ----

start_resting() { # "HOST..."
    local name
    ranks "$1" field_resting
    for name in "${!PID[@]}"; do
        await said "$name" resting
    done
}

probed_connections() { on "$1" ss -Htno state established dst "$2" | grep -c keepalive; } # HOST PEER

# There are 36 rails. Each of A's six ranks probes one, and the root has six children on B.
case_keepalives_grow_with_hosts_and_not_with_pairs() {
    pair
    job 12
    start_resting 'A B A B A B A B A B A B'
    holds "$(on A ss -Htn state established dst 10.0.0.2 | wc -l) >= 36 + 6"
    holds "$(probed_connections A 10.0.0.2) <= 6 + 6"
    cue again
    all_succeed
}

case_every_idle_pair_between_two_hosts_that_are_cut_apart_gets_its_verdict() {
    local number
    switched R A B
    job 7
    RAILHEAD_TIMEOUTS_PEER=4s start_resting 'R A B A B A B'
    filter A 'ip saddr 10.0.0.3 drop'
    filter B 'ip saddr 10.0.0.2 drop'
    cue verdicts
    for number in {1..6}; do
        await said "rank$number" 'has its verdicts'
    done
}

case_a_firewall_forgets_idle_flows() {
    routed
    forward_filter R 'ct state invalid drop'
    knob R netfilter/nf_conntrack_tcp_loose 0
    knob R netfilter/nf_conntrack_tcp_timeout_established 3
    job 6 10.1.0.2:7000
    start_resting 'A B A B A B'
    sleep 5
    cue again
    all_succeed
    cat rank*.log >all.log
    never_says all warning
}

run_case "$@"
