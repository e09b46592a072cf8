# shellcheck shell=bash
# Cases on small networks. Sourcing this starts the script again in private namespaces, where no packet can
# leave and nothing outlives it. That needs root, or user namespaces.
#
# Host A is called hostA. It has its own interfaces, /dev/shm and /etc/hosts (the file A.hosts), and no DNS.
source "$(dirname "${BASH_SOURCE[0]}")/case.sh"

if [[ -z ${FIELD_ISOLATED:-} ]]; then
    PATH=$PATH:/usr/sbin:/sbin
    need unshare nsenter ip ss tc nft
    isolate=(unshare --net --mount --uts --pid --fork --kill-child --mount-proc)
    ((EUID == 0)) || isolate+=(--map-root-user)
    refusal=$("${isolate[@]}" ip link add probe type veth 2>&1) || skip "cannot make namespaces: $refusal"
    FIELD_ISOLATED=1 exec "${isolate[@]}" bash "$0" "$@"
fi
ip link set lo up

# ---- Hosts ----

declare -A HOST=()

# Runs inside a new host's namespaces, and keeps them alive.
host_main() {
    set -e
    hostname "host$1"
    ip link set lo up
    mount -t sysfs sysfs /sys
    mount -t tmpfs shm /dev/shm
    mount --bind "$1.hosts" /etc/hosts
    [[ ! -e /etc/resolv.conf ]] || mount --bind /dev/null /etc/resolv.conf
    : >"$1.up"
    exec sleep infinity
}

hosts() { # HOST...
    local host
    for host; do
        echo "127.0.0.1 localhost" >"$host.hosts"
        unshare --net --mount --uts bash -c "$(declare -f host_main); host_main $host" &
        HOST[$host]=$!
    done
    for host; do
        await test -e "$host.up"
    done
}

on() { nsenter -t "${HOST[$1]}" -n -m -u --wd="$PWD" "${@:2}"; } # HOST COMMAND...

start() { # NAME HOST COMMAND...: in the background, as ${PID[NAME]}
    spawn "$1" nsenter -t "${HOST[$2]}" -n -m -u --wd="$PWD" "${@:3}"
}

resolve() { echo "$3 $2" >>"$1.hosts"; } # HOST NAME ADDRESS
knob() { on "$1" sh -c "echo $3 >/proc/sys/net/$2"; } # HOST SETTING VALUE

# ---- Wires ----

address() { # HOST DEVICE ADDRESS: and brings the device up
    local flags=()
    [[ $3 != *:* ]] || flags=(nodad)
    on "$1" ip address add "$3" dev "$2" "${flags[@]}"
    on "$1" ip link set "$2" up
}

# The kernel notes a carrier up to a second late, and until then the device drops all it is given.
carries() { [[ $(on "$1" ip -brief link show "$2") == *" UP "* ]]; } # HOST DEVICE

wire() { # HOST1 HOST2 DEVICE ADDRESS1 ADDRESS2
    ip link add "$3" netns "${HOST[$1]}" type veth peer name "$3" netns "${HOST[$2]}"
    address "$1" "$3" "$4"
    address "$2" "$3" "$5"
    await carries "$1" "$3"
    await carries "$2" "$3"
}

bridge_on() { # HOST DEVICE ADDRESS: an interface that is up and leads nowhere
    on "$1" ip link add "$2" up type bridge
    on "$1" ip link add "$2a" master "$2" up type veth peer name "$2b"
    on "$1" ip link set "$2b" up
    address "$1" "$2" "$3"
    await carries "$1" "$2"
}

pair() { # A (10.0.0.1) and B (10.0.0.2) on the wire e0
    hosts A B
    wire A B e0 10.0.0.1/24 10.0.0.2/24
}

routed() { # A (10.1.0.2) and B (10.2.0.2), with the router R between them
    hosts A R B
    wire A R e0 10.1.0.2/24 10.1.0.1/24
    wire B R e1 10.2.0.2/24 10.2.0.1/24
    knob R ipv4/ip_forward 1
    on A ip route add default via 10.1.0.1
    on B ip route add default via 10.2.0.1
}

switched() { # HOST...: on one switch by e0, as 10.0.0.1, 10.0.0.2 and so on
    local host number=0
    hosts "$@"
    ip link add switch up type bridge
    for host; do
        ip link add "to$host" master switch up type veth peer name e0 netns "${HOST[$host]}"
        address "$host" e0 "10.0.0.$((++number))/24"
    done
    for host; do
        await carries "$host" e0
    done
}

# ---- Faults ----

shape() { on "$1" tc qdisc add dev "$2" root tbf rate "$3" burst 512k latency 20ms; } # HOST DEVICE RATE

# Gives each of the few ports that the host may dial from a rate of its own, since not every kernel has fq.
# Cap both ends of a wire, and let the ranks listen outside this range.
cap_flows() { # HOST DEVICE RATE
    local port
    knob "$1" ipv4/ip_local_port_range "40000 40063"
    {
        echo "qdisc add dev $2 root handle 1: htb"
        for port in {40000..40063}; do
            echo "class add dev $2 parent 1: classid 1:${port#40}1 htb rate $3 burst 256k cburst 256k quantum 65536"
            echo "filter add dev $2 parent 1: prio 1 u32 match ip sport $port 0xffff flowid 1:${port#40}1"
            echo "filter add dev $2 parent 1: prio 1 u32 match ip dport $port 0xffff flowid 1:${port#40}1"
        done
    } | on "$1" tc -batch -
}

filter() { # HOST RULE: an nftables rule for its input
    on "$1" nft "add table inet f; add chain inet f i { type filter hook input priority 0; }; add rule inet f i $2"
}

has_filtered() { # HOST COUNT: so many packets, by its one rule with a counter
    (($(on "$1" nft list table inet f | sed -En 's/.*counter packets ([0-9]+).*/\1/p') >= $2))
}

# The hosts' MTU is larger than what gets through, and nothing says so.
drop_large() { # HOST PEER DEVICE BYTES: packets from the peer that are longer
    on "$2" ip link set "$3" gso_max_segs 1
    filter "$1" "iifname $3 meta length > $4 drop"
}

forward_filter() { # HOST RULE: an nftables rule for what it routes
    on "$1" nft "add table inet f; add chain inet f w { type filter hook forward priority 0; }; add rule inet f w $2"
}

unfilter() { on "$1" nft delete table inet f; } # HOST

nat() { # HOST HOOK RULE
    on "$1" nft "add table ip n; add chain ip n $2 { type nat hook $2 priority 0; }; add rule ip n $2 $3"
}

listening() { [[ -n $(on "$1" ss -Hltn "sport = $2") ]]; } # HOST PORT
reset_connections() { on "$1" ss -HtK state established "${@:2}"; } # HOST [FILTER...]: and lists them

received() { echo "$(<"/proc/${HOST[$1]}/root/sys/class/net/$2/statistics/rx_bytes")"; } # HOST DEVICE: bytes so far
has_received() { (($(received "$1" "$2") >= $3)); } # HOST DEVICE BYTES

await_traffic() { # HOST DEVICE: until another 4 MB have come in
    await has_received "$1" "$2" $(($(received "$1" "$2") + 4000000))
}

# ---- Jobs ----

job() { # SIZE [ROOT]: describes the job "train" to the ranks started afterwards
    export RAILHEAD_JOB=train RAILHEAD_SIZE=$1 RAILHEAD_ROOT=${2:-10.0.0.1:7000}
    export RAILHEAD_KEY="a key for the field cases"
}

sanitized() { grep -qE '__[at]san_init' "$(command -v railhead)"; }

rank() { RAILHEAD_RANK=$1 start "rank$1" "${@:2}"; } # RANK HOST COMMAND...: named rank0, rank1 and so on

ranks() { # "HOST..." COMMAND...: rank 0 on the first host, rank 1 on the second, and so on
    local host number=0
    for host in $1; do
        rank $((number++)) "$host" "${@:2}"
    done
}
