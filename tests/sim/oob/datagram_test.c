/* What goes over the wire between two hubs, and what a third party can do to it. */
#include "ends.h"
#include "oob/transport/datagram/window.h"

#include <errno.h>
#include <stdlib.h>

enum { SEEN_MAX = 4096, MTU = 1024, ROOM = MTU - SEALED_OVERHEAD, MIB = 1024 * 1024 };

struct seen {
    nanos at;
    struct packet packet;
    struct contents contents; /* unless it is encrypted */
    size_t length;
    uint8_t bytes[MTU];
};

static struct {
    struct ends *ends;
    struct seen seen[SEEN_MAX];
    size_t count;
    bool dropping;
    struct datagram_socket *stranger;
    size_t answers; /* to the stranger */
    size_t answered_bytes;
} wire;

static bool record(void *owner, const struct datagram_path *from, const struct datagram_path *to,
                   const uint8_t *bytes, size_t length)
{
    (void)owner;
    (void)to;
    if (from->remote.bytes[3] == 3)
        return true;
    assert_in_range(length, HEADER_BYTES, MTU);
    struct seen *seen = &wire.seen[wire.count++ % SEEN_MAX];
    *seen = (struct seen){.at = sim_now(wire.ends->sim), .length = length};
    memcpy(seen->bytes, bytes, length);
    assert_true(packet_read(seen->bytes, length, &seen->packet));
    if (seen->packet.header.kind == PACKET_SEALED && !wire.ends->info.encrypt)
        assert_true(contents_read(seen->bytes + SEALED_HEAD_BYTES, length - SEALED_HEAD_BYTES - TAG_BYTES,
                                  &seen->contents));
    return !wire.dropping;
}

static void on_answer(void *owner)
{
    (void)owner;
    for (struct datagram datagram; wire.stranger->calls->receive(wire.stranger, &datagram); wire.answers++)
        wire.answered_bytes += datagram.length;
}

static struct platform *stranger_process;

static struct ends *watched(struct ends_plan info)
{
    info.transport = CONTROL_UDP;
    memset(&wire, 0, sizeof wire);
    wire.ends = ends_new(1, &info);
    sim_tap(wire.ends->sim, record, NULL);
    struct sim_host *host = sim_add_host(wire.ends->sim, "stranger");
    sim_add_address(host, "e0", "10.0.0.3/24", 0);
    stranger_process = sim_add_process(host, 16);
    stranger_process->calls->open_udp(stranger_process, &(struct address){.length = 4, .port = 1}, MTU,
                                      &wire.stranger);
    wire.stranger->ready = on_answer;
    return wire.ends;
}

static struct ends *connected(bool encrypt)
{
    struct ends *ends = ends_connect(watched((struct ends_plan){.encrypt = encrypt}));
    sim_run(ends->sim, MILLISECOND);
    wire.count = 0;
    return ends;
}

static int end_all(void **state)
{
    (void)state;
    wire.stranger->calls->close(wire.stranger);
    stranger_process->calls->destroy(stranger_process);
    ends_free(wire.ends);
    return 0;
}

/* Checks that it draws at most one answer, and no larger. */
static void inject(const struct end *end, const uint8_t *bytes, size_t length)
{
    wire.answers = 0;
    wire.answered_bytes = 0;
    wire.stranger->calls->send(wire.stranger, &end->path, bytes, length);
    sim_run(wire.ends->sim, 100 * MICROSECOND);
    assert_in_range(wire.answers, 0, 1);
    assert_in_range(wire.answered_bytes, 0, length);
}

static size_t count_pieces(enum chunk_kind kind)
{
    size_t count = 0;
    for (size_t i = 0; i < wire.count; i++)
        count += wire.seen[i].contents.chunk.kind == kind;
    return count;
}

/* ---- The protocol ---- */

static void a_message_that_fits_goes_at_once_in_one_datagram(void **state)
{
    (void)state;
    struct ends *ends = connected(false);
    end_send(&ends->dialler, ROOM);
    assert_int_equal(wire.count, 1);
    assert_int_equal(wire.seen[0].length, MTU);
    sim_run(ends->sim, SECOND);
    ends_settle(ends, 0);
    assert_int_equal(wire.count, 2);
}

static void a_larger_one_goes_by_request_clearance_and_segments(void **state)
{
    (void)state;
    struct ends *ends = connected(false);
    end_send(&ends->dialler, ROOM + 1);
    ends_settle(ends, MILLISECOND);
    static const enum chunk_kind kinds[] = {CHUNK_REQUEST, CHUNK_CLEAR, CHUNK_SEGMENT, CHUNK_SEGMENT};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        assert_int_equal(wire.seen[i].contents.chunk.kind, kinds[i]);
        assert_int_equal(wire.seen[i].packet.header.from_dialler, kinds[i] != CHUNK_CLEAR);
    }
}

static void both_ends_keep_to_the_smaller_mtu(void **state)
{
    for (int small = 0; small < 2; small++) {
        struct ends_plan info = {.mtus = {4096, 4096}, .greeting_bytes = 2000};
        info.mtus[small] = 300;
        struct ends *ends = ends_connect(watched(info));
        end_send(&ends->dialler, 5000);
        end_send(&ends->callee, 5000);
        ends_settle(ends, 10 * MILLISECOND);
        size_t longest = 0;
        for (size_t i = 0; i < wire.count; i++)
            longest = MAX(longest, wire.seen[i].length);
        assert_int_equal(longest, 300);
        end_all(state);
    }
}

static void repeats_back_off(void **state)
{
    (void)state;
    struct ends *ends = connected(false);
    end_send(&ends->dialler, 1);
    sim_run(ends->sim, MILLISECOND);
    wire.count = 0;
    wire.dropping = true;
    end_send(&ends->dialler, 1);
    sim_run(ends->sim, 200 * MILLISECOND);
    assert_in_range(wire.count, 5, 6);
    for (size_t i = 2; i < wire.count; i++)
        assert_true(wire.seen[i].at - wire.seen[i - 1].at >
                    19 * (wire.seen[i - 1].at - wire.seen[i - 2].at) / 10);
}

/* The most segments that left within less than a round trip, lately. */
static size_t largest_burst(void)
{
    size_t largest = 0;
    for (size_t last = wire.count / 2; last < wire.count; last++) {
        size_t burst = 0;
        for (size_t i = last; wire.seen[i].at > wire.seen[last].at - 70 * MICROSECOND; i--)
            burst += wire.seen[i].contents.chunk.kind == CHUNK_SEGMENT;
        largest = MAX(largest, burst);
    }
    return largest;
}

static size_t burst_in(struct ends *ends, unsigned loss)
{
    sim_set_weather(ends->sim, (struct sim_weather){.lost = loss});
    end_send(&ends->dialler, 2 * MIB);
    ends_settle(ends, 10 * SECOND);
    wire.count = 0;
    end_send(&ends->dialler, MIB / 2);
    ends_settle(ends, 10 * SECOND);
    return largest_burst();
}

static void the_window_yields_under_loss_and_opens_again(void **state)
{
    (void)state;
    struct ends *ends = connected(false);
    assert_int_equal(burst_in(ends, 0), WINDOW_MOST);
    assert_in_range(burst_in(ends, 10), 1, 2 * WINDOW_LEAST);
    assert_int_equal(burst_in(ends, 0), WINDOW_MOST);
}

static void note_length(void *owner, const uint8_t *bytes, size_t length)
{
    (void)bytes;
    *(size_t *)owner += length;
}

static void a_request_waits_while_others_hold_the_receivers_memory(void **state)
{
    (void)state;
    struct ends *ends = connected(false);
    sim_tap(ends->sim, NULL, NULL);
    struct connection *first = ends->dialler.connection;
    size_t received = 0;
    ends->callee.connection->received = note_length;
    ends->callee.connection->owner = &received;
    for (struct end *end = &ends->dialler; end <= &ends->callee; end++) {
        end->connection = NULL;
        end->has_greeted = false;
        end->greeted = 0;
    }
    ends_connect(ends);

    struct blob *large = blob_new(32 * MIB);
    memset(large->bytes, 0, large->length);
    first->calls->send(first, large);
    blob_release(large);
    end_send(&ends->dialler, 1);
    end_send(&ends->dialler, 2 * MTU);
    sim_run(ends->sim, 10 * MILLISECOND);
    assert_true(!received && ends->callee.received == 1);
    ends_settle(ends, SECOND);
    assert_int_equal(received, 32 * MIB);
}

/* ---- A third party ---- */

static void a_datagram_that_is_altered_replayed_or_reflected_is_refused(void **state)
{
    for (int encrypt = 0; encrypt < 2; encrypt++) {
        struct ends *ends = connected(encrypt);
        sim_stop(ends->dialler.process, true);
        wire.dropping = true;
        end_send(&ends->dialler, 40);
        wire.dropping = false;
        struct seen message = wire.seen[0];
        for (size_t bit = 0; bit < 8 * message.length; bit++) {
            message.bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
            inject(&ends->callee, message.bytes, message.length);
            message.bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
        }
        for (size_t length = 0; length < message.length; length++)
            inject(&ends->callee, message.bytes, length);
        assert_int_equal(ends->callee.received, 0);

        inject(&ends->callee, message.bytes, message.length);
        assert_int_equal(ends->callee.received, 1);
        size_t before = wire.count;
        inject(&ends->callee, message.bytes, message.length);
        assert_int_equal(wire.count, before); /* not even an acknowledgement */

        sim_stop(ends->dialler.process, false);
        message.bytes[2] ^= 0x80;
        inject(&ends->dialler, message.bytes, message.length);
        sim_run(ends->sim, 10 * SECOND);
        ends_settle(ends, 0);
        assert_false(ends->dialler.ended || ends->callee.ended);
        end_all(state);
    }
}

static void encryption_hides_a_message(void **state)
{
    for (int encrypt = 0; encrypt < 2; encrypt++) {
        struct ends *ends = connected(encrypt);
        end_send(&ends->dialler, 100);
        ends_settle(ends, MILLISECOND);
        assert_int_equal(!memmem(wire.seen[0].bytes, wire.seen[0].length, "ABCDEFGH", 8), encrypt);
        end_all(state);
    }
}

static void a_forged_reset_does_not_end_a_connection(void **state)
{
    (void)state;
    struct ends *ends = connected(false);
    end_send(&ends->dialler, 1);
    uint8_t reset[HEADER_BYTES];
    struct cursor cursor = cursor_over(reset, sizeof reset);
    packet_write(&cursor, &(struct packet){.header = {PACKET_RESET, true, wire.seen[0].packet.header.conn}});
    sim_run(ends->sim, MILLISECOND);
    inject(&ends->callee, reset, sizeof reset);
    sim_run(ends->sim, SECOND);
    assert_int_equal(count_pieces(CHUNK_PING), 1);
    assert_false(ends->callee.ended);
}

/* Its cookie is for another address. */
static void a_recorded_opening_leaves_no_state_whatever_is_done_to_it(void **state)
{
    (void)state;
    struct ends *ends = ends_connect(watched((struct ends_plan){0}));
    end_send(&ends->dialler, 10);
    end_close(&ends->dialler);
    sim_run(ends->sim, SECOND);
    ends->callee.has_greeted = false;
    sim_tap(ends->sim, NULL, NULL);
    for (size_t round = 0; round < 5000; round++) {
        struct seen copy = wire.seen[round % wire.count];
        for (uint64_t changes = sim_random(ends->sim, 4); changes > 0; changes--)
            copy.bytes[sim_random(ends->sim, HANDSHAKE_HEAD_BYTES)] = (uint8_t)sim_random(ends->sim, 256);
        inject(&ends->callee, copy.bytes, round % 3 ? copy.length : sim_random(ends->sim, MTU));
        assert_int_equal(sim_conduits(ends->callee.process), 0);
    }
}

static void a_callee_never_says_more_than_it_was_asked(void **state)
{
    (void)state;
    ends_connect(watched((struct ends_plan){.greeting_bytes = 9000, .weather = {.lost = 20}}));
    size_t credit = 0;
    for (size_t i = 0; i < wire.count; i++) {
        const struct seen *seen = &wire.seen[i];
        if (!seen->packet.header.from_dialler)
            assert_in_range(seen->length, 1, credit);
        credit = seen->packet.header.from_dialler ? seen->length : 0;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_message_that_fits_goes_at_once_in_one_datagram, end_all),
        cmocka_unit_test_teardown(a_larger_one_goes_by_request_clearance_and_segments, end_all),
        cmocka_unit_test(both_ends_keep_to_the_smaller_mtu),
        cmocka_unit_test_teardown(repeats_back_off, end_all),
        cmocka_unit_test_teardown(the_window_yields_under_loss_and_opens_again, end_all),
        cmocka_unit_test_teardown(a_request_waits_while_others_hold_the_receivers_memory, end_all),
        cmocka_unit_test(a_datagram_that_is_altered_replayed_or_reflected_is_refused),
        cmocka_unit_test(encryption_hides_a_message),
        cmocka_unit_test_teardown(a_forged_reset_does_not_end_a_connection, end_all),
        cmocka_unit_test_teardown(a_recorded_opening_leaves_no_state_whatever_is_done_to_it, end_all),
        cmocka_unit_test_teardown(a_callee_never_says_more_than_it_was_asked, end_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
