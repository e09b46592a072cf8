#!/usr/bin/env bash
# The tests of the code that depends most on the processor, built for aarch64 and run by qemu. Each is made of only the
# files that it needs. qemu keeps this machine's order of memory accesses, so a missing barrier may go unnoticed.
source "$(dirname "$0")/../field/harness/case.sh"
checkout=$(realpath "$(dirname "$0")/../..")
sysroot=$checkout/build/aarch64
: "${BUILD:?}"
PATIENCE=280 # for a build

passes_on_aarch64() { # ARGUMENT...: for the compiler, with paths that begin in the checkout
    need aarch64-linux-gnu-gcc qemu-aarch64
    [[ -f $sysroot/usr/include/cmocka.h ]] || skip "there are no libraries for aarch64; ./dev test --all fetches them"
    local libraries=$sysroot/usr/lib/aarch64-linux-gnu
    gives 0 compiler env -C "$checkout" aarch64-linux-gnu-gcc -std=gnu11 -D_GNU_SOURCE -O2 -Wall -Wextra -Wconversion -Werror \
        -I . -I include -isystem "$BUILD/generated" -isystem "$sysroot/usr/include" \
        "$@" -o "$PWD/program" -pthread -L "$libraries" -lcmocka -lm
    gives 0 tests qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH="$libraries" ./program
    says tests PASSED
    never_says tests SKIPPED
}

case_shared_memory_ring_on_aarch64() {
    passes_on_aarch64 tests/dataplane/link/ring_test.c dataplane/link/shm/{cma,mapping,ring}.c base/descriptor.c base/containers/map.c \
        tests/release/emulated/process_vm_readv.c
}

case_rdma_record_ring_on_aarch64() {
    passes_on_aarch64 tests/rdma/record_ring_test.c dataplane/link/rdma/record_ring.c
}

# The first two options are those of collective/CMakeLists.txt.
case_reductions_on_aarch64() {
    passes_on_aarch64 -fopenmp-simd -fno-trapping-math -I tests/collective -I tests/collective/harness \
        tests/collective/{reduction_test,reference/arithmetic}.c collective/reduction/reduction.c
}

run_case "$@"
