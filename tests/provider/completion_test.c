/* Counters, multi-receive buffers, fences, full queues and error entries. */
#include "fixture.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

static struct fid_cntr *open_counter(void)
{
    struct fid_cntr *cntr;
    ok(fi_cntr_open(domain, &(struct fi_cntr_attr){.wait_obj = FI_WAIT_UNSPEC}, &cntr, NULL));
    return cntr;
}

static void counters_serve_without_a_queue(void **state)
{
    (void)state;
    open_nodes(1);
    struct fid_cntr *sends = open_counter();
    struct fid_cntr *accesses = open_counter();
    struct fid_ep *ep;
    ok(fi_endpoint(domain, info, &ep, NULL));
    ok(fi_ep_bind(ep, &av->fid, 0));
    ok(fi_ep_bind(ep, &sends->fid, FI_SEND));
    ok(fi_ep_bind(ep, &accesses->fid, FI_READ | FI_WRITE));
    gives(-FI_EINVAL, fi_ep_bind(ep, &sends->fid, FI_READ));
    ok(fi_enable(ep));

    ok(fi_inject(ep, "a", 1, 0));
    ok(fi_send(ep, "b", 1, NULL, 0, NULL));
    ok(fi_cntr_wait(sends, 2, PATIENCE));
    gives(-FI_ETIMEDOUT, fi_cntr_wait(sends, 3, A_WHILE));
    gives(-FI_ENOCQ, fi_recv(ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));

    ok(fi_inject_write(ep, "c", 1, 0, 0, 99));
    gives(-FI_EAVAIL, fi_cntr_wait(accesses, 1, PATIENCE));
    gives(1, fi_cntr_readerr(accesses));
    gives(0, fi_cntr_read(accesses));
    gives(-FI_EBUSY, fi_close(&sends->fid));
    ok(fi_close(&ep->fid));
    ok(fi_close(&sends->fid));
    ok(fi_close(&accesses->fid));
}

enum { TURNS = 200 };

static void *take_odd_turns(void *cntr)
{
    for (uint64_t turn = 1; turn < TURNS; turn += 2)
        if (fi_cntr_wait(cntr, turn, PATIENCE) || fi_cntr_add(cntr, 1))
            return cntr;
    return NULL;
}

static void threads_wait_for_different_thresholds(void **state)
{
    (void)state;
    open_nodes(1);
    struct fid_cntr *cntr = open_counter();
    pthread_t thread;
    ok(pthread_create(&thread, NULL, take_odd_turns, cntr));
    for (uint64_t turn = 0; turn < TURNS; turn += 2) {
        ok(fi_cntr_wait(cntr, turn, PATIENCE));
        ok(fi_cntr_add(cntr, 1));
    }
    void *failure;
    ok(pthread_join(thread, &failure));
    assert_null(failure);
    gives(TURNS, fi_cntr_read(cntr));
    ok(fi_close(&cntr->fid));
}

static void post_buffer(void *buffer, size_t capacity)
{
    const struct fi_msg message = {&(struct iovec){buffer, capacity}, NULL, 1, FI_ADDR_UNSPEC, buffer, 0};
    ok(fi_recvmsg(node[1].ep, &message, FI_MULTI_RECV));
}

static void multi_receive_buffers_fill_in_turn(void **state)
{
    (void)state;
    open_nodes(2);
    size_t least = 4;
    ok(fi_setopt(&node[1].ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least, sizeof least));
    char *buffers[] = {pattern(12, 0), pattern(12, 0), pattern(12, 0)};
    for (int i = 0; i < 3; i++)
        post_buffer(buffers[i], 12);
    for (const char *text = "abcdefghijkl"; *text; text += 3)
        ok(fi_inject(node[0].ep, text, 3, 1));
    for (size_t i = 0; i < 4; i++) {
        struct fi_cq_err_entry entry = completes(node[1].rx, buffers[i / 3]).entry;
        assert_ptr_equal(entry.buf, buffers[i / 3] + i % 3 * 3);
        gives(3, entry.len);
        gives(i == 2 ? FI_MULTI_RECV : 0, entry.flags & FI_MULTI_RECV);
    }
    assert_string_equal(buffers[0], "abcdefghi");
    assert_string_equal(buffers[1], "jkl");
    for (int i = 2; i > 0; i--) {
        ok(fi_cancel(&node[1].ep->fid, buffers[i]));
        assert_true(fails_with(FI_ECANCELED, node[1].rx, buffers[i]).entry.flags & FI_MULTI_RECV);
    }
}

/* The large send cannot complete before its receive is posted. */
static void fence_holds_back_what_follows_for_that_peer(void **state)
{
    (void)state;
    open_nodes(3);
    char *large = pattern(LARGE, 1);
    char text[] = "fenced";
    char buffers[2][sizeof text];
    ok(fi_tsend(node[0].ep, large, LARGE, NULL, 1, TAG, large));
    ok(fi_sendmsg(node[0].ep, &(struct fi_msg){&(struct iovec){text, sizeof text}, NULL, 1, 1, text, 0},
                  FI_FENCE | FI_INJECT));
    strcpy(text, "second");
    ok(fi_inject(node[0].ep, text, sizeof text, 1));
    memset(text, 0, sizeof text);
    for (int i = 0; i < 2; i++)
        ok(fi_recv(node[1].ep, buffers[i], sizeof text, NULL, 0, buffers[i]));
    exchange(0, 2);
    stays_empty(node[1].rx);

    char *room = pattern(LARGE, 0);
    ok(fi_trecv(node[1].ep, room, LARGE, NULL, 0, TAG, 0, room));
    completes(node[1].rx, room);
    completes(node[1].rx, buffers[0]);
    completes(node[1].rx, buffers[1]);
    assert_string_equal(buffers[0], "fenced");
    assert_string_equal(buffers[1], "second");
    completes(node[0].tx, large);
    completes(node[0].tx, text);
}

static void full_queue_pushes_back_and_loses_nothing(void **state)
{
    (void)state;
    open_nodes(1);
    enum { BOUND = 20000 };
    const struct fi_msg_tagged peek = {.addr = FI_ADDR_UNSPEC, .context = node};
    size_t started = 0;
    while (started < BOUND && fi_trecvmsg(node[0].ep, &peek, FI_PEEK) == 0)
        started++;
    gives(-FI_EAGAIN, fi_trecvmsg(node[0].ep, &peek, FI_PEEK));
    fails_with(FI_ENOMSG, node[0].rx, node);
    ok(fi_trecvmsg(node[0].ep, &peek, FI_PEEK));
    for (; started; started--)
        fails_with(FI_ENOMSG, node[0].rx, node);
    stays_empty(node[0].rx);
}

static void entry_without_error_data_is_not_written_through(void **state)
{
    (void)state;
    open_nodes(1);
    ok(fi_trecvmsg(node[0].ep, &(struct fi_msg_tagged){.addr = FI_ADDR_UNSPEC, .context = node}, FI_PEEK));
    struct fi_cq_err_entry entry;
    memset(&entry, ' ', sizeof entry);
    gives(1, fi_cq_readerr(node[0].rx, &entry, 0));
    assert_true(entry.err == FI_ENOMSG && !entry.err_data && !entry.err_data_size);
}

static _Thread_local int yields;

/* The provider finds this before the C library's. */
__attribute__((visibility("default"))) int sched_yield(void)
{
    yields++;
    return 0;
}

static int yields_of_a_poll(struct fid_cq *cq)
{
    int before = yields;
    gives(-FI_EAGAIN, fi_cq_read(cq, &(struct fi_cq_tagged_entry){0}, 1));
    return yields - before;
}

static void vain_poll_yields_only_when_asked_to(void **state)
{
    (void)state;
    struct fid_cq *plain;
    struct fid_cq *yielding;
    open_domain(FI_MSG);
    ok(fi_cq_open(domain, &(struct fi_cq_attr){0}, &plain, NULL));
    setenv("FI_RAILHEAD_YIELD", "1", 1);
    ok(fi_cq_open(domain, &(struct fi_cq_attr){0}, &yielding, NULL));
    unsetenv("FI_RAILHEAD_YIELD");
    gives(0, yields_of_a_poll(plain));
    gives(1, yields_of_a_poll(yielding));
    ok(fi_close(&plain->fid));
    ok(fi_close(&yielding->fid));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        provider_test(counters_serve_without_a_queue),
        provider_test(threads_wait_for_different_thresholds),
        provider_test(multi_receive_buffers_fill_in_turn),
        provider_test(fence_holds_back_what_follows_for_that_peer),
        provider_test(full_queue_pushes_back_and_loses_nothing),
        provider_test(entry_without_error_data_is_not_written_through),
        provider_test(vain_poll_yields_only_when_asked_to),
    };
    return run_tests_on_provider(tests);
}
