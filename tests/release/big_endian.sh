#!/usr/bin/env bash
# Railhead built for s390x and run by qemu: it reads the stored bytes, and makes a job with this machine's build.
source "$(dirname "$0")/../field/harness/field.sh"
checkout=$(realpath "$(dirname "$0")/../..")
sysroot=$checkout/build/s390x
export PATIENCE=280 # for a build

case_big_endian() {
    need s390x-linux-gnu-gcc qemu-s390x
    [[ -f $sysroot/usr/include/sqlite3.h ]] || skip "there are no libraries for s390x; ./dev test --all fetches them"
    local libraries=$sysroot/usr/lib/s390x-linux-gnu source programs=()
    for source in "$checkout"/tests/compatibility/*_test.c; do
        programs+=("compatibility_$(basename "$source" .c)")
    done
    PKG_CONFIG_LIBDIR=$libraries/pkgconfig PKG_CONFIG_SYSROOT_DIR=$sysroot gives 0 configure cmake -S "$checkout" -B cross -G Ninja \
        -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=s390x -DCMAKE_C_COMPILER=s390x-linux-gnu-gcc -DCMAKE_BUILD_TYPE=None \
        -DCMAKE_C_FLAGS="-isystem $sysroot/usr/include -isystem $sysroot/usr/include/s390x-linux-gnu" \
        -DRAILHEAD_LTO=OFF -DRAILHEAD_WERROR=ON
    gives 0 build cmake --build cross --parallel 2 --target railhead_command "${programs[@]}"

    local program emulate=(qemu-s390x -L /usr/s390x-linux-gnu -E LD_LIBRARY_PATH="$libraries")
    for program in "${programs[@]}"; do
        gives 0 "$program" "${emulate[@]}" "cross/bin/$program"
    done

    # Each kind is the root once. No real host has both, so they share no memory.
    pair
    job 2
    export RAILHEAD_LINKS=tcp
    local check=(check --seconds 0.5 --json)
    rank 0 A railhead "${check[@]}"
    rank 1 B "${emulate[@]}" cross/bin/railhead "${check[@]}"
    succeeds rank0 rank1
    holds "$(figure rank0 operations) > 0"

    export RAILHEAD_SECURITY=encrypt
    rank 0 A "${emulate[@]}" cross/bin/railhead "${check[@]}"
    rank 1 B railhead "${check[@]}"
    succeeds rank0 rank1
    holds "$(figure rank0 operations) > 0"
}

run_case "$@"
