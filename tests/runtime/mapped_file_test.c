/* Regions and buffers in a mapped file that is cut short. */
#include "job.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* What is left of the file: whole pages of any size. */
enum { KEPT = 64 << 10, SEED = 3 };

static const size_t lengths[] = {8, COPIED, EAGER, LARGE - KEPT};
static const size_t long_lengths[] = {EAGER, LARGE};

/* The file is rank 0's. Its peer is rank 1, and then rank 0 itself. */
static int file;
static uint8_t *mapped;
static int peer;
static const char *security;

static void start(void)
{
    start_job(2, security);
    exchange(0, peer);
    file = memfd_create("test", MFD_CLOEXEC);
    assert_int_equal(write(file, pattern(LARGE, SEED), LARGE), LARGE);
    mapped = mmap(NULL, LARGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    assert_ptr_not_equal(mapped, MAP_FAILED);
}

static int end(void **state)
{
    end_job(state);
    return munmap(mapped, LARGE) || close(file);
}

static void shrink(void)
{
    must(ftruncate(file, KEPT) == 0);
}

static void all_else_goes_on(void)
{
    exchange(0, peer);
    exchange(peer, 0);
    assert_int_equal(counters_of(rank[0], RH_ALL_PEERS).rails_failed, 0);
    assert_int_equal(counters_of(rank[peer], RH_ALL_PEERS).rails_failed, 0);
}

#define faults(status, rh, request) assert_says(ends_with(status, rh, request).message, "has shrunk")

static void a_whole_file_is_an_ordinary_region(void **state)
{
    (void)state;
    start();
    rh_key key = offer(rank[0], mapped, LARGE, RH_READ | RH_WRITE);
    rh_request *request;
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        uint8_t *put = pattern(lengths[i], (unsigned)i);
        uint8_t *got = zeros(lengths[i]);
        ok(rh_put(rank[peer], 0, key, KEPT, put, lengths[i], &request));
        completes(rank[peer], request);
        ok(rh_get(rank[peer], 0, key, KEPT, got, lengths[i], &request));
        completes(rank[peer], request);
        assert_memory_equal(got, put, lengths[i]);
        assert_memory_equal(mapped + KEPT, put, lengths[i]);
    }
    uint64_t before = __atomic_load_n((uint64_t *)mapped, __ATOMIC_ACQUIRE);
    ok(rh_atomic(rank[peer], 0, key, 0, &(rh_update){RH_ADD, 8, 5, 0, NULL}, NULL, &request));
    completes(rank[peer], request);
    assert_int_equal(__atomic_load_n((uint64_t *)mapped, __ATOMIC_ACQUIRE), before + 5);
}

static void accesses_past_the_new_end_fail_alone(void **state)
{
    (void)state;
    start();
    rh_key key = offer(rank[0], mapped, LARGE, RH_READ | RH_WRITE);
    shrink();
    uint8_t *buffer = zeros(LARGE);
    rh_request *request;
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        size_t offset = KEPT - (lengths[i] / 2 < KEPT ? lengths[i] / 2 : KEPT);
        ok(rh_get(rank[peer], 0, key, offset, buffer, lengths[i], &request));
        faults(RH_REFUSED, rank[peer], request);
        rh_layout data = rh_buffer(buffer, lengths[i]);
        rh_remote target = rh_remote_range(key, offset, lengths[i]);
        ok(rh_put_with(rank[peer], 0, &target, &data, &(rh_op){.flags = RH_NOTIFY}, &request));
        faults(RH_REFUSED, rank[peer], request);
    }
    ok(rh_atomic(rank[peer], 0, key, KEPT, &(rh_update){RH_ADD, 4, 1, 0, NULL}, NULL, &request));
    faults(RH_REFUSED, rank[peer], request);
    ok(rh_put(rank[peer], 0, key, KEPT, buffer, 8, NULL));
    gives(RH_REFUSED, rh_flush(rank[peer], 0, PATIENCE, NULL));

    ok(rh_get(rank[peer], 0, key, 0, buffer, KEPT, &request));
    completes(rank[peer], request);
    assert_memory_equal(buffer, mapped, KEPT);
    all_else_goes_on();
    gives(RH_TIMEOUT, rh_probe(rank[0], peer, 0, RH_ANY_TAG, 0, NULL, NULL));
}

static void a_put_of_many_extents_does_not_notify_if_its_first_fails(void **state)
{
    (void)state;
    enum { COUNT = 600 };
    start();
    rh_extent extents[COUNT] = {{KEPT, 1}};
    for (size_t i = 1; i < COUNT; i++)
        extents[i] = (rh_extent){2 * i, 1};
    rh_remote target = rh_remote_extents(offer(rank[0], mapped, LARGE, RH_WRITE), extents, COUNT);
    rh_layout data = rh_buffer(zeros(COUNT), COUNT);
    shrink();
    rh_request *request;
    ok(rh_put_with(rank[peer], 0, &target, &data, &(rh_op){.flags = RH_NOTIFY}, &request));
    faults(RH_REFUSED, rank[peer], request);
    all_else_goes_on();
    gives(RH_TIMEOUT, rh_probe(rank[0], peer, 0, RH_ANY_TAG, 0, NULL, NULL));
}

static void a_put_into_read_only_memory_is_refused(void **state)
{
    (void)state;
    start();
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    assert_ptr_equal(mmap(mapped, LARGE, PROT_READ, flags, -1, 0), mapped);
    rh_request *request;
    ok(rh_put(rank[peer], 0, offer(rank[0], mapped, LARGE, RH_WRITE), 0, "text", 4, &request));
    ends_with(RH_REFUSED, rank[peer], request);
    all_else_goes_on();
}

static void *shrink_and_grow(void *done)
{
    while (!atomic_load((atomic_bool *)done)) {
        shrink();
        must(ftruncate(file, LARGE) == 0);
        usleep(200);
    }
    return NULL;
}

static void a_file_may_shrink_in_mid_transfer(void **state)
{
    (void)state;
    start();
    rh_key key = offer(rank[0], mapped, LARGE, RH_READ | RH_WRITE);
    uint8_t *buffer = zeros(LARGE);
    atomic_bool done = false;
    pthread_t cutter;
    assert_int_equal(pthread_create(&cutter, NULL, shrink_and_grow, &done), 0);
    for (int round = 0; round < 20; round++) {
        rh_request *request;
        must((round % 2 ? rh_put(rank[peer], 0, key, 0, buffer, LARGE, &request)
                        : rh_get(rank[peer], 0, key, 0, buffer, LARGE, &request)) == RH_OK);
        rh_status status = rh_wait(rank[peer], request, PATIENCE, NULL);
        must(status == RH_OK || status == RH_REFUSED);
    }
    atomic_store(&done, true);
    pthread_join(cutter, NULL);
    all_else_goes_on();
}

static void a_whole_file_is_an_ordinary_buffer(void **state)
{
    (void)state;
    start();
    for (size_t i = 0; i < COUNT_OF(long_lengths); i++) {
        size_t length = long_lengths[i];
        uint8_t *sent = pattern(length, (unsigned)i);
        uint8_t *got = zeros(length + 4);
        rh_request *received;
        ok(rh_recv(rank[0], peer, TAG, RH_EXACT_TAG, mapped, LARGE, &received));
        ok(rh_send(rank[peer], 0, TAG, sent, length, NULL));
        completes(rank[0], received);
        rh_layout data = rh_buffer(mapped, length);
        ok(rh_recv(rank[peer], 0, TAG, RH_EXACT_TAG, got, length + 4, &received));
        ok(rh_send_with(rank[0], peer, TAG, &data, &(rh_op){.header = "head", .header_length = 4}, NULL));
        completes(rank[peer], received);
        assert_memory_equal(got, "head", 4);
        assert_memory_equal(got + 4, sent, length);
    }
}

static void operations_on_a_shrunken_buffer_fail_alone(void **state)
{
    (void)state;
    start();
    shrink();
    uint8_t *other = zeros(LARGE);
    rh_key key = offer(rank[peer], other, LARGE, RH_READ | RH_WRITE);
    rh_request *request;
    for (size_t i = 0; i < COUNT_OF(long_lengths); i++) {
        size_t length = long_lengths[i];
        ok(rh_put(rank[0], peer, key, 0, mapped, length, &request));
        faults(RH_INVALID, rank[0], request);
        ok(rh_get(rank[0], peer, key, 0, mapped, length, &request));
        faults(RH_INVALID, rank[0], request);

        ok(rh_recv(rank[0], peer, TAG, RH_EXACT_TAG, mapped, length, &request));
        ok(rh_send(rank[peer], 0, TAG, other, length, NULL));
        faults(RH_INVALID, rank[0], request);
        ok(rh_send(rank[peer], 0, TAG, other, length, NULL));
        ok(rh_probe(rank[0], peer, TAG, RH_EXACT_TAG, PATIENCE, NULL, NULL));
        ok(rh_recv(rank[0], peer, TAG, RH_EXACT_TAG, mapped, length, &request));
        faults(RH_INVALID, rank[0], request);
    }
    ok(rh_send(rank[0], peer, TAG, mapped, EAGER, &request));
    faults(RH_INVALID, rank[0], request);
    all_else_goes_on();
    gives(RH_TIMEOUT, rh_probe(rank[peer], 0, 0, RH_ANY_TAG, 0, NULL, NULL));
}

static void a_send_that_shrinks_once_announced_fails_with_its_receive(void **state)
{
    (void)state;
    start();
    rh_request *sent;
    rh_request *received;
    ok(rh_send(rank[0], peer, TAG, mapped, LARGE, &sent));
    ok(rh_probe(rank[peer], 0, TAG, RH_EXACT_TAG, PATIENCE, NULL, NULL));
    shrink();
    ok(rh_recv(rank[peer], 0, TAG, RH_EXACT_TAG, zeros(LARGE), LARGE - 1, &received));
    faults(RH_REFUSED, rank[peer], received);
    faults(RH_INVALID, rank[0], sent);
    all_else_goes_on();
}

/* An old kernel's check misses a hole, so the socket meets it. */
static void a_fault_that_the_socket_meets_is_not_tried_again(void **state)
{
    (void)state;
    start();
    assert_return_code(mprotect(mapped + KEPT, KEPT, PROT_NONE), errno);
    rh_key key = offer(rank[peer], zeros(LARGE), LARGE, RH_READ | RH_WRITE);
    rh_request *request;
    ok(rh_put(rank[0], peer, key, 0, mapped, LARGE, &request));
    assert_says(ends_with(RH_SYSTEM, rank[0], request).message, "memory was unmapped");
}

/* For good, and for the threads that this one starts. */
static void forbid(unsigned call, unsigned error)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    must(!prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L));
    must(!prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(steps), steps}));
}

#define file_test(function) cmocka_unit_test_teardown(function, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        file_test(a_whole_file_is_an_ordinary_region),
        file_test(accesses_past_the_new_end_fail_alone),
        file_test(a_put_of_many_extents_does_not_notify_if_its_first_fails),
        file_test(a_put_into_read_only_memory_is_refused),
        file_test(a_file_may_shrink_in_mid_transfer),
        file_test(a_whole_file_is_an_ordinary_buffer),
        file_test(operations_on_a_shrunken_buffer_fail_alone),
        file_test(a_send_that_shrinks_once_announced_fails_with_its_receive),
    };
    peer = 1;
    int failed = run_on_every_link(tests);
    security = "security=encrypt";
    failed += run_on_first_link(tests);
    security = NULL;
    peer = 0;
    failed += run_on_first_link(tests);

    /* As in a container on an old kernel. */
    peer = 1;
    forbid(SYS_ioctl, ENOTTY);
    forbid(SYS_process_vm_readv, EPERM);
    forbid(SYS_process_vm_writev, EPERM);
    const struct CMUnitTest old_kernel_tests[] = {
        file_test(a_fault_that_the_socket_meets_is_not_tried_again)};
    return failed + run_on_first_link(tests) + run_on_first_link(old_kernel_tests);
}
