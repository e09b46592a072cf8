# shellcheck shell=bash
# What must hold under every launcher. The script defines `launch ARGUMENT...`, which starts the process "job" with
# four ranks, two on hostA and then two on hostB.

PAGES=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../../../docs/starting")

# Prints a block of the manual, with this network's hosts in it.
example() { # PAGE LANGUAGE NUMBER
    awk -v fence="\`\`\`$2" -v wanted="$3" '/^```/ { inside = $0 == fence && ++seen == wanted; next } inside' "$PAGES/$1.md" |
        sed 's/node1/hostA/g; s/node2/hostB/g'
}

# Prints what starting_whereabouts said, by rank and without the URIs.
places() { grep -E '^[0-9]+/[0-9]+ local' "$1.log" | sort -n | cut -d ';' -f 1; } # NAME

two_and_two() { # NAME
    equal "$(places "$1")" "0/4 local 0/2 on hostA, next on hostA
1/4 local 1/2 on hostA, next on hostB
2/4 local 0/2 on hostB, next on hostB
3/4 local 1/2 on hostB, next on hostA"
}

# Launchers need not pass PATH on.
program() { command -v "$1"; } # NAME

runs_a_check() {
    local before
    before=$(received B e0)
    launch "$(program railhead)" check --seconds 0.1 --json
    succeeds job
    equal "$(figure job ranks)" 4
    has_received B e0 $((before + 500000))
}

tells_ranks_their_places() { # [CONTEXTS]
    launch "$(program starting_whereabouts)" "$@"
    succeeds job
    two_and_two job
}

aborts() {
    launch "$(program starting_aborter)" 2
    exits 42 job
    says job '\.2: .*aborting the job with status 42: the mesh is torn'
}

lives_beside_mpi() { # MPI STEPS...
    need "starting_beside_$1"
    local steps
    for steps in "${@:2}"; do
        echo "steps: $steps"
        launch "$(program "starting_beside_$1")" "$steps"
        succeeds job
        equal "$(grep -Eo '[0-9]/[0-9] done' job.log | sort | xargs)" "0/4 done 1/4 done 2/4 done 3/4 done"
    done
}

stayed_on_loopback() { # NAME SIZE
    equal "$(grep -Ec "^[0-9]+/$2 local [0-9]+/$2 .*@tcp://127\.0\.0\.1:[0-9]+$" "$1.log")" "$2"
}
