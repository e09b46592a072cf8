#!/usr/bin/env bash
# This measures Railhead beside a bare socket and the other libraries. README.md has the method.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
source=$here/compare

usage() {
    cat <<'END'
Usage: bench/compare.sh [OPTION...] [CASE...]

Cases (all of them by default):
  pairs    latency, rate and bandwidth between two ranks, at each size; and the pictures
  crowd    all-to-all and seven-to-one, among 8 ranks on 2 cores
  idle     latency with 250 idle connected peers, against none
  memory   of a 64-rank all-to-all
  sizes    whether any size from 1 B to 64 MiB is slower than a larger one

Options:
  --rounds N     how often each figure is taken (5)
  --seconds S    for one figure in one round (0.15)
  --links LIST   tcp, shm or both (tcp,shm)
  --peers LIST   out of socket,openmpi,mpich,ucx,libfabric,zeromq,openmpi-new,ucx-new; or none (all installed)
  --sizes LIST   in bytes, for `pairs` (8,64,256,1024,4096,16384,65536,262144,1048576)
  --out DIR      for samples.tsv, tables.md and the pictures (build/compare)
  --add          keep the samples that are there; with --rounds 0, only report them again

BIN names another folder of Railhead's programs than build/bin. NEWER_PEERS names a prefix that holds
a newer Open MPI and UCX.
END
}

rounds=5 seconds=0.15 links=tcp,shm out=$here/../build/compare add='' cases=()
peers=socket,openmpi,openmpi-new,mpich,ucx,ucx-new,libfabric,zeromq
sizes=8,64,256,1024,4096,16384,65536,262144,1048576
arguments=("$@")
while (($#)); do
    case $1 in
    --rounds | --seconds | --links | --peers | --sizes | --out) printf -v "${1#--}" %s "${2:?$1 needs a value}" && shift ;;
    --add) add=1 ;;
    pairs | crowd | idle | memory | sizes) cases+=("$1") ;;
    -h | --help) usage && exit ;;
    *) usage >&2 && exit 2 ;;
    esac
    shift
done
((${#cases[@]})) || cases=(pairs crowd idle memory sizes)

# Everything runs where no packet can leave, no process outlives the script, and no file stays in /dev/shm.
if [[ -z ${COMPARE_ISOLATED:-} ]]; then
    [[ -n ${BIN:-} ]] || "$here/../dev" build >&2
    BIN=$(realpath "${BIN:-$here/../build/bin}")
    cmake --build "$BIN/.." --target railhead_command bench_compare >/dev/null
    isolate=(unshare --net --mount --ipc --pid --fork --kill-child --mount-proc)
    ((EUID == 0)) || isolate+=(--map-root-user)
    BIN=$BIN COMPARE_ISOLATED=1 exec "${isolate[@]}" bash "$0" "${arguments[@]}"
fi
PATH=$PATH:/usr/sbin:/sbin
ip link set lo up
mount -t tmpfs shm /dev/shm
echo reno >/proc/sys/net/ipv4/tcp_congestion_control # Every kernel has this one.
mkdir -p "$out/bin"
[[ -n $add ]] || rm -f "$out"/{samples.tsv,names.tsv,failures.log,*.dat,*.svg}

# ---- The contenders ----

compile() { # PEER SOURCE COMPILER [FLAG...]
    local program=$out/bin/$1 method=$source/../../cli/bench/method
    [[ $program -nt $source/peers/$2.c && $program -nt $source/contender.c && $program -nt $source/contender.h &&
        $program -nt $method.c && $program -nt $method.h ]] ||
        OMPI_CC=cc "$3" -O2 -w -D_GNU_SOURCE -o "$program" "$source/peers/$2.c" "$source/contender.c" "$method.c" "${@:4}"
}

version() { "$@" 2>&1 | grep -Eo '[0-9]+\.[0-9]+' | sed -n 1p; } # COMMAND...

prepare() { # PEER: builds it, and prints its name
    local new=${NEWER_PEERS:-/nonexistent}
    case $1 in
    railhead) echo Railhead ;;
    railhead-auth) echo Railhead, auth ;;
    socket) compile "$1" socket cc && echo bare socket ;;
    openmpi) compile "$1" mpi mpicc.openmpi && echo "Open MPI $(version mpirun.openmpi --version)" ;;
    openmpi-new) compile "$1" mpi "$new/bin/mpicc" && echo "Open MPI $(version "$new/bin/mpirun" --version)" ;;
    mpich) compile "$1" mpi mpicc.mpich && echo "MPICH $(version mpiexec.hydra --version)" ;;
    ucx) compile "$1" ucx cc -lucp -lucs && echo "UCX $(version ucx_info -v)" ;;
    ucx-new) [[ -d $new ]] && compile "$1" ucx cc "-I$new/include" "-L$new/lib" "-Wl,-rpath,$new/lib" -lucp -lucs &&
        echo "UCX $(version "$new/bin/ucx_info" -v)" ;;
    libfabric) compile "$1" fabric cc -lfabric && echo "libfabric $(version pkg-config --modversion libfabric)" ;;
    zeromq) compile "$1" zeromq cc -lzmq && echo "ZeroMQ $(version pkg-config --modversion libzmq)" ;;
    *) return 1 ;;
    esac
}

open_mpi() { # MPIRUN SHM-MODULE LINK RANKS: it yields the processor only where ranks have to share
    local module=tcp
    [[ $3 == tcp ]] || module=$2
    command=("$1" --allow-run-as-root --oversubscribe --bind-to none -n "$4" --mca mpi_yield_when_idle $(($4 > 2))
        --mca pml ob1 --mca btl "$module,self" --mca btl_tcp_if_include lo)
}

# Sets `command`. It fails if the peer cannot run so many ranks on that link.
choose_command() { # PEER LINK RANKS
    case $1:$2:$3 in
    # Between hosts the default is to encrypt. On loopback that has to be asked for.
    railhead:tcp:*) command=(env RAILHEAD_LINKS=tcp RAILHEAD_SECURITY=encrypt "$BIN/railhead" run -n "$3" "$BIN/bench_compare") && return ;;
    railhead-auth:tcp:*) command=(env RAILHEAD_LINKS=tcp RAILHEAD_SECURITY=auth "$BIN/railhead" run -n "$3" "$BIN/bench_compare") && return ;;
    railhead:shm:*) command=("$BIN/railhead" run -n "$3" "$BIN/bench_compare") && return ;;
    socket:tcp:2 | zeromq:tcp:2) command=() ;;
    openmpi:*) open_mpi mpirun.openmpi vader "$2" "$3" ;;
    openmpi-new:*) open_mpi "$NEWER_PEERS/bin/mpirun" sm "$2" "$3" ;;
    mpich:tcp:2) command=(env MPIR_CVAR_NOLOCAL=1 "UCX_TLS=tcp,self" UCX_NET_DEVICES=lo mpiexec.hydra -hosts 127.0.0.1 -n "$3") ;;
    mpich:shm:2) command=(mpiexec.hydra -hosts 127.0.0.1 -n "$3") ;;
    ucx*:tcp:2) command=(env UCX_TLS=tcp UCX_NET_DEVICES=lo) ;;
    ucx*:shm:2) command=(env UCX_TLS=sm) ;;
    libfabric:tcp:2) command=(env FI_PROVIDER=net) ;;
    libfabric:shm:2) command=(env FI_PROVIDER=shm) ;;
    *) return 1 ;;
    esac
    command+=("$out/bin/$1")
}

# ---- The cases. Each runs once for a link, in one round. ----

two_cpus() { # prints the first two that this script may use
    sed -n 's/^Cpus_allowed_list:\s*//p' /proc/self/status | tr , '\n' |
        while IFS=- read -r first last; do seq "$first" "${last:-$first}"; done | sed -n 1,2p | paste -sd ,
}

take() { # PEER RANKS SECONDS TEST:SIZE...
    local command pin=()
    choose_command "$1" "$link" "$2" || return 0
    (($2 != 8)) || pin=(taskset -c "$(two_cpus)")
    if ! timeout 120 "${pin[@]}" "${command[@]}" "${@:3}" >"$out/last.log" 2>&1 </dev/null; then
        echo "$1 failed in $case on $link; see $out/failures.log" >&2
        cat "$out/last.log" >>"$out/failures.log"
    fi
    awk -v OFS='\t' -v start="$case\t$link\t$1" 'NF == 3 && $2 ~ /^[0-9]+$/ { print start, $1, $2, $3 }' \
        "$out/last.log" >>"$out/samples.tsv"
}

# UCX's own benchmark measures its puts and gets, with 64 in flight. Its last column is operations a second.
take_ucx() { # PEER TEST UCX-TEST SIZE
    local command server perftest=ucx_perftest cpus count=$(((1 << 28) / $4))
    [[ $1 == ucx ]] || perftest=$NEWER_PEERS/bin/$perftest
    choose_command "$1" "$link" 2
    command[-1]=$perftest
    cpus=$(two_cpus)
    timeout 60 "${command[@]}" -c "${cpus#*,}" >"$out/server.log" 2>&1 </dev/null &
    server=$!
    while [[ -e /proc/$server && -z $(ss -Hltn 'sport = 13337') ]]; do sleep 0.05; done
    if timeout 60 "${command[@]}" 127.0.0.1 -c "${cpus%,*}" -t "$3" -s "$4" -O 64 -w 64 -f \
        -n $((count < 300 ? 300 : count > 20000 ? 20000 : count)) >"$out/last.log" 2>&1 </dev/null; then
        awk -v OFS='\t' -v start="$case\t$link\t$1\t$2\t$4" '$1 ~ /^[0-9]+$/ { rate = $NF } END { if (rate) print start, 1e6 / rate }' \
            "$out/last.log" >>"$out/samples.tsv"
    else
        echo "$1 failed in $2 on $link; see $out/failures.log" >&2
        cat "$out"/{server,last}.log >>"$out/failures.log"
    fi
    wait "$server" || true
}

case_pairs() {
    local peer size tests=() largest=${sizes##*,}
    for size in ${sizes//,/ }; do
        tests+=("latency:$size" "window:$size")
    done
    for peer in "${contenders[@]}"; do
        take "$peer" 2 "$seconds" "${tests[@]}"
    done
    for peer in "${contenders[@]}"; do
        case $peer in
        railhead*) take "$peer" 2 "$seconds" {put,get}:"$largest" {put,get}-allocated:{8,"$largest"} ;;
        ucx*) for size in 8 "$largest"; do
            take_ucx "$peer" put-allocated ucp_put_bw "$size"
            take_ucx "$peer" get-allocated ucp_get "$size"
        done ;;
        esac
    done
}

case_crowd() {
    local peer
    for peer in "${contenders[@]}"; do
        take "$peer" 8 "$seconds" all-to-all:{8,4096,65536} fan-in:{8,65536}
    done
}

case_idle() { take railhead 2 "$seconds" idle-peers:8; }
case_memory() { ((round > 1)) || take railhead 64 "$seconds" memory:65536; } # It does not vary.

# A protocol changes between a power of two and the next size, if anywhere.
case_sizes() {
    local test power tests=()
    for test in latency window; do
        for power in {0..26}; do
            tests+=("$test:$((1 << power))")
            ((power < 5 || power > 20)) || tests+=("$test:$(((1 << power) + 1))")
        done
    done
    take railhead 2 "$(python3 -c "print($seconds / 5)")" "${tests[@]}"
}

# ---- Running and reporting ----

contenders=()
for peer in ${peers//,/ } railhead-auth railhead; do
    if name=$(prepare "$peer" 2>>"$out/failures.log"); then
        contenders+=("$peer")
        printf '%s\t%s\n' "$peer" "$name" >>"$out/names.tsv"
    elif [[ $peer != none && ($peer != *-new || -n ${NEWER_PEERS:-}) ]]; then
        echo "$peer is left out, since it is unknown or does not build; see $out/failures.log" >&2
    fi
done

for ((round = 1; round <= rounds; round++)); do
    for link in ${links//,/ }; do
        for case in "${cases[@]}"; do
            echo "round $round of $rounds: $case on $link, after $SECONDS s" >&2
            "case_$case"
        done
    done
done

[[ -s $out/samples.tsv ]] || { echo "there are no samples to report" >&2 && exit 1; }

{
    echo "$(nproc) CPUs ($(sed -n '/^model name/{s/.*: //p;q}' /proc/cpuinfo)), Linux $(uname -r | cut -d . -f 1,2)."
    python3 "$source/report.py" "$out"
} | tee "$out/tables.md"

plot() { # NAME TITLE
    [[ ! -e $out/$1.dat ]] || gnuplot -c "$source/plot.gp" "$out/$1.dat" "$2" >"$out/$1.svg"
}

command -v gnuplot >/dev/null || { echo "there are no pictures, since gnuplot is not installed" >&2 && exit; }
for link in "tcp:TCP on loopback" "shm:Shared memory"; do
    plot "latency-${link%:*}" "${link#*:}: latency in microseconds (lower is better)"
    plot "bandwidth-${link%:*}" "${link#*:}: bandwidth in MB/s (higher is better)"
done
