#!/usr/bin/env bash
# For `./dev figures`: takes the figures that the manual publishes, one benchmark at a time.
#
#   bench/figures.sh [NAME...]
#
# Each writes its table to build/figures/NAME.md. The comparison also redraws the manual's pictures.
set -euo pipefail
cd "$(dirname "$0")/.."
out=$PWD/build/figures
export BIN=$PWD/build/bin MPI=$PWD/build/peers

figures_compare() {
    local compare=(env "NEWER_PEERS=$MPI" bench/compare.sh --out "$out/compare")
    "${compare[@]}" --rounds 5 --seconds 0.03 pairs >/dev/null &&
        "${compare[@]}" --add --rounds 3 --seconds 0.05 crowd idle sizes memory &&
        cp "$out"/compare/*.svg docs/performance/ && ! grep -s . "$out/compare/failures.log" >&2
}

figures_api() {
    RAILHEAD_LINKS=tcp "$BIN/railhead" run -n 2 "$BIN/bench_api" &&
        RAILHEAD_LINKS=shm "$BIN/railhead" run -n 2 "$BIN/bench_api"
}

figures_python() {
    "$MPI/bin/python" -m pip install --quiet --no-build-isolation --no-deps --force-reinstall . >&2 &&
        PYTHON=$MPI/bin/python bench/python.sh
}

take() { # NAME
    case $1 in
    compare) figures_compare ;;
    api) figures_api ;;
    python) figures_python ;;
    provider) env -u MPI MPIS="openmpi5 mpich5" ROUNDS=3 bench/provider.sh ;;
    *) "bench/$1.sh" ;;
    esac
}

names=("$@")
(($#)) || names=(compare api rails collectives python provider scale control launch service rdma)
mkdir -p "$out"
outcome=0
for name in "${names[@]}"; do
    echo "== $name, after $SECONDS s"
    take "$name" 2>"$out/$name.log" | tee "$out/$name.md" || {
        echo "$name failed; see $out/$name.log" >&2
        outcome=1
    }
done
exit $outcome
