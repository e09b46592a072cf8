#include "fixture.h"

#include <pthread.h>
#include <rdma/fi_atomic.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* ---- What is offered ---- */

static int offer_for(struct fi_info *hints, struct fi_info *copy)
{
    struct fi_info *offer = NULL;
    int error = fi_getinfo(VERSION, NULL, NULL, 0, hints, &offer);
    if (!error) {
        assert_null(offer->next);
        *copy = *offer;
    }
    fi_freeinfo(offer);
    fi_freeinfo(hints);
    return error;
}

#define is_refused(change)                                                                                   \
    do {                                                                                                     \
        struct fi_info *hints = hints_for(0);                                                                \
        hints->change;                                                                                       \
        gives(-FI_ENODATA, offer_for(hints, &(struct fi_info){0}));                                          \
    } while (0)

static void only_what_works_is_offered(void **state)
{
    (void)state;
    struct fi_info offer = {0};
    ok(offer_for(NULL, &offer));
    assert_true(offer.mode == 0 && offer.caps & FI_RMA);
    ok(offer_for(hints_for(FI_TAGGED), &offer));
    assert_int_equal(offer.caps, FI_TAGGED | FI_SEND | FI_RECV | FI_LOCAL_COMM | FI_REMOTE_COMM);
    is_refused(caps = FI_COLLECTIVE);
    is_refused(caps = FI_RMA | FI_RMA_EVENT);
    is_refused(addr_format = FI_SOCKADDR_IB);
    is_refused(ep_attr->type = FI_EP_MSG);
    is_refused(ep_attr->mem_tag_format = UINT64_MAX);
    is_refused(tx_attr->msg_order = FI_ORDER_WAW);
    is_refused(tx_attr->op_flags = FI_COMMIT_COMPLETE);
    is_refused(domain_attr->cq_data_size = 8);
}

static void objects_are_set_up_and_closed_in_order(void **state)
{
    (void)state;
    open_nodes(1);
    struct fid_ep *ep;
    size_t length = 0;
    ok(fi_endpoint(domain, info, &ep, NULL));
    gives(-FI_EOPBADSTATE, fi_inject(ep, "", 0, 0));
    gives(-FI_ENOAV, fi_enable(ep));
    ok(fi_ep_bind(ep, &av->fid, 0));
    gives(-FI_ENOCQ, fi_enable(ep));
    ok(fi_ep_bind(ep, &node[0].tx->fid, FI_TRANSMIT));
    ok(fi_enable(ep));
    gives(-FI_ENOCQ, fi_recv(ep, NULL, 0, NULL, 0, NULL));
    gives(-FI_ENOSYS, fi_connect(ep, node[0].name, NULL, 0));
    gives(-FI_ETOOSMALL, fi_getname(&ep->fid, NULL, &length));
    assert_int_equal(length, FI_NAME_MAX);
    struct fid *busy[] = {&node[0].tx->fid, &av->fid, &domain->fid, &fabric->fid};
    for (size_t i = 0; i < count_of(busy); i++)
        gives(-FI_EBUSY, fi_close(busy[i]));
    ok(fi_close(&ep->fid));
}

static void key_comes_from_the_settings_and_not_from_a_variable_of_mpirun(void **state)
{
    (void)state;
    open_nodes(1);
    struct fid_ep *ep;
    setenv("OMPI_MCA_orte_precondition_transports", "0123456789abcdef-0123456789abcdef", 1);
    unsetenv("RAILHEAD_KEY");
    setenv("OMPI_COMM_WORLD_SIZE", "2", 1);
    int error = fi_endpoint(domain, info, &ep, NULL);
    setenv("RAILHEAD_KEY", "quite another key than that", 1);
    open_node(1, 0);
    find_provider(NULL);
    open_node(2, 0);
    unsetenv("OMPI_COMM_WORLD_SIZE");
    gives(-FI_ENOKEY, error);
    ok(fi_recv(node[0].ep, NULL, 0, NULL, insert(1), NULL));
    fails_with(FI_EKEYREJECTED, node[0].rx, NULL);
    exchange(0, (int)insert(2));
}

/* ---- Addresses and peers ---- */

static void vector_fills_its_lowest_place_and_refuses_what_is_no_name(void **state)
{
    (void)state;
    open_nodes(2);
    open_node(2, 0);
    exchange(0, 1);
    ok(fi_av_remove(av, &(fi_addr_t){1}, 1, 0));
    gives(-FI_EINVAL, fi_inject(node[0].ep, "", 0, 1));
    char names[2][FI_NAME_MAX] = {"not a name"};
    memcpy(names[1], node[2].name, FI_NAME_MAX);
    fi_addr_t addresses[2];
    int errors[2];
    gives(1, fi_av_insert(av, names, 2, addresses, FI_SYNC_ERR, errors));
    assert_true(addresses[0] == FI_ADDR_NOTAVAIL && errors[0] && addresses[1] == 1 && !errors[1]);
    ok(fi_av_lookup(av, 1, names[0], &(size_t){FI_NAME_MAX}));
    assert_memory_equal(names[0], node[2].name, FI_NAME_MAX);
    ok(fi_inject(node[0].ep, "", 0, 1));
    ok(fi_recv(node[2].ep, NULL, 0, NULL, 0, NULL));
    completes(node[2].rx, NULL);

    char text[600];
    for (unsigned seed = 1; seed < 20000; seed++) {
        unsigned state_of_dice = seed;
        memcpy(names[0], node[0].name, FI_NAME_MAX);
        for (size_t at = 12 + seed % 8; at < FI_NAME_MAX; at++)
            names[0][at] = (char)(rand_r(&state_of_dice) & (seed % 2 ? 0xc5 : 0xff));
        assert_true(strlen(fi_av_straddr(av, names[0], text, &(size_t){sizeof text})) < 512);
    }
}

static void name_holds_the_addresses_that_fit(void **state)
{
    (void)state;
    setenv("RAILHEAD_NETWORK_ADVERTISE",
           "[2001:db8::1]:7 a.invalid:7 too-long-for-the-room-that-is-left.invalid:8 192.0.2.1:9", 1);
    open_nodes(1);
    unsetenv("RAILHEAD_NETWORK_ADVERTISE");
    char text[200];
    size_t length = sizeof text;
    fi_av_straddr(av, node[0].name, text, &length);
    assert_non_null(strstr(text, ".0@tcp://[2001:db8::1]:7,tcp://a.invalid:7,tcp://192.0.2.1:9"));
    assert_int_equal(length, strlen(text) + 1);
}

static void stranger_is_heard_even_after_it_has_closed(void **state)
{
    (void)state;
    open_nodes(1);
    open_node(1, 0);
    for (int i = 0; i < 3; i++)
        ok(fi_inject(node[1].ep, "", 0, 0));
    ok(fi_tsend(node[1].ep, pattern(LARGE, 1), LARGE, NULL, 0, TAG, NULL));
    close_node(1);
    ok(fi_recv(node[0].ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
    assert_int_equal(completes(node[0].rx, NULL).source, FI_ADDR_NOTAVAIL);
    fi_addr_t stranger = insert(1);
    ok(fi_recv(node[0].ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
    assert_int_equal(completes(node[0].rx, NULL).source, stranger);
    ok(fi_recv(node[0].ep, NULL, 0, NULL, stranger, NULL));
    completes(node[0].rx, NULL);
}

static void peer_that_is_gone_fails_every_operation_by_name(void **state)
{
    (void)state;
    open_nodes(2);
    struct fid_ep *ep = node[0].ep;
    exchange(0, 1);
    ok(fi_recv(ep, NULL, 0, NULL, 1, ep));
    ok(fi_send(ep, pattern(LARGE, 1), LARGE, NULL, 1, ep));
    close_node(1);
    fails_with(FI_ESHUTDOWN, node[0].tx, ep);
    struct fi_cq_err_entry error = fails_with(FI_ESHUTDOWN, node[0].rx, ep).entry;
    assert_non_null(
        strstr(fi_cq_strerror(node[0].rx, error.prov_errno, error.err_data, NULL, 0), "endpoint-"));

    ok(fi_tsend(ep, "", 0, NULL, 1, TAG, av));
    ok(fi_read(ep, NULL, 0, NULL, 1, 0, 0, domain));
    ok(fi_trecvmsg(ep, &(struct fi_msg_tagged){.addr = 1, .context = av}, FI_PEEK));
    fails_with(FI_ESHUTDOWN, node[0].tx, av);
    fails_with(FI_ESHUTDOWN, node[0].tx, domain);
    fails_with(FI_ESHUTDOWN, node[0].rx, av);
    gives(-FI_ESHUTDOWN, fi_inject(ep, "", 0, 1));
}

static _Noreturn void be_victim(int to_parent)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    open_nodes(1);
    while (write(to_parent, node[0].name, FI_NAME_MAX) > 0)
        pause();
    _exit(1);
}

/* Its name is that of node 1. */
static pid_t start_victim(void)
{
    int ends[2];
    ok(pipe(ends));
    pid_t child = fork();
    if (child == 0)
        be_victim(ends[1]);
    close(ends[1]);
    gives(FI_NAME_MAX, read(ends[0], node[1].name, FI_NAME_MAX));
    close(ends[0]);
    return child;
}

static void killed_peer_ends_a_flood_that_was_told_to_try_again(void **state)
{
    (void)state;
    pid_t child = start_victim();
    open_nodes(1);
    struct fid_ep *ep = node[0].ep;
    ok(fi_sendmsg(ep, &(struct fi_msg){.addr = insert(1)}, FI_DELIVERY_COMPLETE));
    completes(node[0].tx, NULL);
    ok(fi_recv(ep, NULL, 0, NULL, 1, ep));

    char *data = pattern(info->tx_attr->inject_size, 1);
    ssize_t error;
    while (!(error = fi_inject(ep, data, info->tx_attr->inject_size, 1)))
        continue;
    gives(-FI_EAGAIN, error);
    ok(kill(child, SIGKILL));
    gives(child, waitpid(child, NULL, 0));
    while (!error || error == -FI_EAGAIN)
        error = fi_inject(ep, data, info->tx_attr->inject_size, 1);
    gives(-FI_ECONNRESET, error);
    fails_with(FI_ECONNRESET, node[0].rx, ep);
    fails_with(FI_ECONNRESET, node[0].tx, NULL);
}

static void messages_that_are_lost_with_their_peer_give_an_error_entry(void **state)
{
    (void)state;
    pid_t child = start_victim();
    open_nodes(1);
    struct fid_ep *ep = node[0].ep;
    ok(fi_sendmsg(ep, &(struct fi_msg){.addr = insert(1)}, FI_DELIVERY_COMPLETE));
    completes(node[0].tx, NULL);
    ok(kill(child, SIGSTOP));
    gives(child, waitpid(child, NULL, WUNTRACED));
    ok(fi_tinject(ep, "x", 1, 1, TAG));
    ok(fi_tsend(ep, "x", 1, NULL, 1, TAG, ep));
    completes(node[0].tx, ep);
    ok(kill(child, SIGKILL));
    gives(child, waitpid(child, NULL, 0));
    struct fi_cq_err_entry error = fails_with(FI_ECONNRESET, node[0].tx, NULL).entry;
    assert_non_null(
        strstr(fi_cq_strerror(node[0].tx, error.prov_errno, error.err_data, NULL, 0), "2 messages"));
    stays_empty(node[0].tx);
}

static void *close_second_node(void *unused)
{
    close_node(1);
    return unused;
}

static void inject_that_waits_for_its_receive_outlasts_a_close(void **state)
{
    (void)state;
    enum { LENGTH = 8192 };
    setenv("RAILHEAD_DATA_EAGER_LIMIT", "1024", 1);
    open_nodes(2);
    unsetenv("RAILHEAD_DATA_EAGER_LIMIT");
    char *data = pattern(LENGTH, 1);
    char *buffer = pattern(LENGTH, 0);
    pthread_t closer;
    ok(fi_inject(node[1].ep, data, LENGTH, 0));
    ok(pthread_create(&closer, NULL, close_second_node, NULL));
    stays_empty(node[0].rx);
    ok(fi_recv(node[0].ep, buffer, LENGTH, NULL, 1, NULL));
    completes(node[0].rx, NULL);
    assert_memory_equal(buffer, data, LENGTH);
    ok(pthread_join(closer, NULL));
}

/* ---- Regions ---- */

static struct fid_mr *offer(void *memory, size_t length, uint64_t access, uint64_t key)
{
    struct fid_mr *region;
    ok(fi_mr_reg(domain, memory, length, access, 0, key, 0, &region, NULL));
    assert_int_equal(fi_mr_key(region), key);
    return region;
}

static void region_is_read_and_written_through_any_endpoint_of_its_domain(void **state)
{
    (void)state;
    open_nodes(2);
    char *memory = pattern(LARGE, 0);
    char *data = pattern(LARGE, 1);
    char *buffer = pattern(LARGE, 0);
    struct fid_mr *region = offer(memory, LARGE, FI_REMOTE_READ | FI_REMOTE_WRITE, 0);
    open_node(2, 0);
    struct fid_ep *ep = node[0].ep;
    ok(fi_write(ep, data + 8, LARGE - 8, NULL, 1, 8, 0, data));
    assert_int_equal(completes(node[0].tx, data).entry.flags, FI_RMA | FI_WRITE);
    ok(fi_inject_writedata(ep, data, 8, 42, 1, 0, 0));
    struct completion written = completes(node[1].rx, NULL);
    assert_int_equal(written.entry.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
    assert_true(written.entry.data == 42 && written.source == 0);
    exchange(0, (int)insert(2));

    struct iovec pieces[] = {{buffer, 5}, {buffer + 5, LARGE - 5}};
    ok(fi_readmsg(
        ep, &(struct fi_msg_rma){pieces, NULL, 2, 2, &(struct fi_rma_iov){0, LARGE, 0}, 1, buffer, 0}, 0));
    assert_int_equal(completes(node[0].tx, buffer).entry.flags, FI_RMA | FI_READ);
    assert_memory_equal(buffer, data, LARGE);
    close_node(1);
    ok(fi_close(&region->fid));
}

static void bad_access_is_an_error_entry_and_keys_are_unique(void **state)
{
    (void)state;
    char memory[8] = "";
    struct fid_mr *twin;
    open_domain(0);
    struct fid_mr *region = offer(memory, sizeof memory, FI_REMOTE_READ, 5);
    gives(-FI_ENOKEY, fi_mr_reg(domain, memory, 1, FI_REMOTE_READ, 0, 5, 0, &twin, NULL));
    open_node(0, 0);
    gives(-FI_ENOKEY, fi_mr_reg(domain, memory, 1, FI_REMOTE_READ, 0, 5, 0, &twin, NULL));
    ok(fi_close(&offer(memory, 1, FI_SEND, 5)->fid));

    char buffer[8];
    ok(fi_write(node[0].ep, "x", 1, NULL, insert(0), 0, 5, NULL));
    ok(fi_inject_write(node[0].ep, "x", 1, 0, 0, 5));
    ok(fi_read(node[0].ep, buffer, 8, NULL, 0, 1, 5, NULL));
    ok(fi_read(node[0].ep, buffer, 8, NULL, 0, 0, 6, NULL));
    for (int i = 0; i < 4; i++)
        fails_with(FI_EACCES, node[0].tx, NULL);
    ok(fi_close(&region->fid));
    ok(fi_read(node[0].ep, buffer, 8, NULL, 0, 0, 5, NULL));
    fails_with(FI_EACCES, node[0].tx, NULL);
    assert_string_equal(memory, "");
}

static void atomics_change_one_integer(void **state)
{
    (void)state;
    open_nodes(2);
    struct {
        uint64_t wide;
        int32_t narrow[2];
    } words = {12, {-1, 0}};
    struct fid_mr *region = offer(&words, sizeof words, FI_REMOTE_READ | FI_REMOTE_WRITE, 1);
    struct fid_ep *ep = node[0].ep;
    const struct {
        enum fi_op op;
        uint64_t before;
    } steps[] = {{FI_SUM, 12}, {FI_BXOR, 22}, {FI_BAND, 28}, {FI_BOR, 8}, {FI_ATOMIC_WRITE, 10}};
    for (size_t i = 0; i < count_of(steps); i++) {
        uint64_t old;
        ok(fi_fetch_atomic(ep, &(uint64_t){10}, 1, NULL, &old, NULL, 1, 0, 1, FI_UINT64, steps[i].op, ep));
        assert_int_equal(completes(node[0].tx, ep).entry.flags, FI_ATOMIC | FI_READ);
        assert_int_equal(old, steps[i].before);
    }
    int32_t old;
    size_t count;
    ok(fi_atomic(ep, &(int32_t){3}, 1, NULL, 1, 8, 1, FI_INT32, FI_SUM, ep));
    completes(node[0].tx, ep);
    ok(fi_compare_atomic(ep, &(int32_t){-7}, 1, NULL, &(int32_t){2}, NULL, &old, NULL, 1, 8, 1, FI_INT32,
                         FI_CSWAP, ep));
    completes(node[0].tx, ep);
    ok(fi_inject_atomic(ep, &old, 1, 1, 2, 1, FI_INT32, FI_SUM));
    fails_with(FI_EACCES, node[0].tx, NULL);
    ok(fi_compare_atomicvalid(ep, FI_INT64, FI_CSWAP, &count));
    gives(-FI_EOPNOTSUPP, fi_atomicvalid(ep, FI_INT64, FI_CSWAP, &count));
    gives(-FI_EOPNOTSUPP, fi_atomicvalid(ep, FI_DOUBLE, FI_BOR, &count));
    gives(-FI_EOPNOTSUPP, fi_atomic(ep, &old, 1, NULL, 1, 8, 1, FI_FLOAT_COMPLEX, FI_SUM, NULL));
    gives(-FI_EINVAL, fi_atomic(ep, words.narrow, 0, NULL, 1, 8, 1, FI_INT32, FI_SUM, NULL));
    ok(fi_close(&region->fid));
    assert_true(old == 2 && words.wide == 10 && words.narrow[0] == -7 && words.narrow[1] == 0);
}

/* ---- Waiting ---- */

static void each_format_of_entry_has_its_own_size(void **state)
{
    (void)state;
    open_nodes(1);
    const size_t sizes[] = {0, sizeof(struct fi_cq_entry), sizeof(struct fi_cq_msg_entry),
                            sizeof(struct fi_cq_data_entry)};
    for (enum fi_cq_format format = FI_CQ_FORMAT_CONTEXT; format < FI_CQ_FORMAT_TAGGED; format++) {
        struct fid_cq *cq;
        struct fid_ep *ep;
        ok(fi_cq_open(domain, &(struct fi_cq_attr){.format = format}, &cq, NULL));
        ok(fi_endpoint(domain, info, &ep, NULL));
        ok(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT) || fi_ep_bind(ep, &av->fid, 0) || fi_enable(ep));
        ok(fi_send(ep, "", 0, NULL, 0, ep) || fi_send(ep, "", 0, NULL, 0, cq));
        void **entries = (void **)pattern(2 * sizes[format], 0);
        gives(2, fi_cq_read(cq, entries, 2));
        assert_true(entries[0] == ep && entries[sizes[format] / sizeof(void *)] == cq);
        ok(fi_close(&ep->fid) || fi_close(&cq->fid));
    }
}

static void descriptor_wakes_a_loop_and_then_rests(void **state)
{
    (void)state;
    open_nodes(2);
    struct pollfd wait = {.events = POLLIN};
    struct fid *fid = &node[1].rx->fid;
    ok(fi_control(fid, FI_GETWAIT, &wait.fd));
    for (int round = 0; round < 100; round++) {
        ok(fi_recv(node[1].ep, NULL, 0, NULL, 0, NULL));
        ok(fi_trywait(fabric, &fid, 1));
        ok(fi_inject(node[0].ep, "", 0, 1));
        do
            gives(1, poll(&wait, 1, PATIENCE));
        while (!fi_trywait(fabric, &fid, 1));
        gives(1, fi_cq_read(node[1].rx, &(struct fi_cq_tagged_entry){0}, 1));
    }
    for (int wakes = 0; !fi_trywait(fabric, &fid, 1) && poll(&wait, 1, A_WHILE);)
        assert_true(++wakes < 100);
}

enum { ROUNDS = 300 };

/* Returns NULL if all went well. */
static void *answer(void *argument)
{
    struct node *own = argument;
    fi_addr_t other = own == node;
    struct fi_cq_tagged_entry entry;
    for (int round = 0, got; round < ROUNDS; round++)
        if (fi_recv(own->ep, &got, sizeof got, NULL, other, NULL) ||
            fi_send(own->ep, &round, sizeof round, NULL, other, NULL) ||
            fi_cq_sread(own->tx, &entry, 1, NULL, -1) != 1 ||
            fi_cq_sread(own->rx, &entry, 1, NULL, -1) != 1 || got != round)
            return own;
    return NULL;
}

static void *sleep_until_signalled(void *cq)
{
    return fi_cq_sread(cq, &(struct fi_cq_tagged_entry){0}, 1, NULL, -1) == -FI_EAGAIN ? NULL : cq;
}

static void threads_sleep_on_their_own_queues_while_endpoints_come_and_go(void **state)
{
    (void)state;
    open_nodes(2);
    struct fid_cq *idle;
    pthread_t threads[3];
    ok(fi_cq_open(domain, &(struct fi_cq_attr){.wait_obj = FI_WAIT_UNSPEC}, &idle, NULL));
    ok(pthread_create(&threads[0], NULL, answer, &node[0]));
    ok(pthread_create(&threads[1], NULL, answer, &node[1]));
    ok(pthread_create(&threads[2], NULL, sleep_until_signalled, idle));
    open_node(2, 0);
    close_node(2);
    for (size_t i = 0; i < count_of(threads); i++) {
        void *failure;
        ok(i == 2 ? fi_cq_signal(idle) : 0);
        ok(pthread_join(threads[i], &failure));
        assert_null(failure);
    }
    ok(fi_close(&idle->fid));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        provider_test(only_what_works_is_offered),
        provider_test(objects_are_set_up_and_closed_in_order),
        provider_test(key_comes_from_the_settings_and_not_from_a_variable_of_mpirun),
        provider_test(vector_fills_its_lowest_place_and_refuses_what_is_no_name),
        provider_test(name_holds_the_addresses_that_fit),
        provider_test(stranger_is_heard_even_after_it_has_closed),
        provider_test(peer_that_is_gone_fails_every_operation_by_name),
        provider_test(killed_peer_ends_a_flood_that_was_told_to_try_again),
        provider_test(messages_that_are_lost_with_their_peer_give_an_error_entry),
        provider_test(inject_that_waits_for_its_receive_outlasts_a_close),
        provider_test(region_is_read_and_written_through_any_endpoint_of_its_domain),
        provider_test(bad_access_is_an_error_entry_and_keys_are_unique),
        provider_test(atomics_change_one_integer),
        provider_test(each_format_of_entry_has_its_own_size),
        provider_test(descriptor_wakes_a_loop_and_then_rests),
        provider_test(threads_sleep_on_their_own_queues_while_endpoints_come_and_go),
    };
    return run_tests_on_provider(tests);
}
