/* The input is a series of datagrams, each after two bytes: its length, and what time passes and which
 * message is sent before it. They are parsed and fed to both ends of an opening. A sealed one goes to an
 * exchange as if its tag were good, as from a peer that holds the key. */
#include "fuzz.h"

#include "oob/transport/datagram/initial.h"
#include "oob/transport/datagram/reliable.h"

enum { MESSAGE_MAX = 64 * 1024, BURST_MAX = 2 * WINDOW_MOST + 2 };

struct ends {
    nanos now;
    struct opening dialler;
    struct opening callee;
    struct exchange exchange;
};

static void require_fit(enum packet_kind kind, const struct slice *slice, size_t most)
{
    uint8_t bytes[MTU_LEAST];
    struct cursor cursor = cursor_over(bytes, most);
    packet_write(&cursor, &(struct packet){.header.kind = kind, .slice = *slice});
    struct packet again;
    REQUIRE(!cursor.failed && packet_read(bytes, most - cursor.left, &again));
}

static void take_slice(struct ends *ends, const struct packet *packet, size_t length)
{
    struct opening *opening = packet->header.from_dialler ? &ends->callee : &ends->dialler;
    struct slice reply;
    if (packet->header.from_dialler) {
        opening_take_question(opening, &packet->slice);
        opening_answer(opening, length, &reply);
    } else {
        (packet->header.kind == PACKET_COOKIE ? opening_take_cookie : opening_take_answer)(opening,
                                                                                           &packet->slice);
        opening_ask(opening, ends->now, &reply);
        length = MTU_LEAST;
    }
    require_fit(PACKET_GREETING, &reply, length);
    uint8_t echo[MTU_LEAST];
    ssize_t moved = opening_read(opening, echo, sizeof echo);
    if (moved > 0)
        opening_write(opening, echo, (size_t)moved);
}

static void take_sealed(struct ends *ends, uint64_t number, const uint8_t *bytes, size_t length)
{
    struct contents contents;
    if (!contents_read(bytes + SEALED_HEAD_BYTES, length - SEALED_HEAD_BYTES - TAG_BYTES, &contents))
        return;
    exchange_take(&ends->exchange, number, &contents, ends->now);
    for (struct blob *message; (message = exchange_read(&ends->exchange)); blob_release(message))
        REQUIRE(message->length <= MESSAGE_MAX);
    if (ends->exchange.requested)
        exchange_clear_to_send(&ends->exchange);
}

/* What it sends is bounded and well-formed, and it then rests. */
static void drain(struct ends *ends)
{
    struct contents contents;
    for (int count = 0; exchange_next(&ends->exchange, ends->now, &contents); count++) {
        uint8_t bytes[MTU_LEAST - SEALED_HEAD_BYTES - TAG_BYTES];
        struct cursor cursor = cursor_over(bytes, sizeof bytes);
        contents_write(&cursor, &contents);
        REQUIRE(count < BURST_MAX && !cursor.failed &&
                contents_read(bytes, sizeof bytes - cursor.left, &contents));
    }
    REQUIRE(exchange_due(&ends->exchange) > ends->now);
}

static void act(struct ends *ends, unsigned action)
{
    ends->now += MICROSECOND << (action & 15) * 3 / 2;
    unsigned size = action >> 4;
    if (size == 15) {
        exchange_close(&ends->exchange);
    } else if (size && !ends->exchange.closing) {
        static const uint8_t zeros[1 << 14];
        struct blob *message = blob_copy(zeros, ((size_t)1 << size) - 2);
        exchange_send(&ends->exchange, message);
        blob_release(message);
    }
    drain(ends);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct ends ends = {.now = SECOND};
    opening_init(&ends.dialler, MTU_LEAST, 0);
    opening_init(&ends.callee, MTU_LEAST, 1);
    exchange_init(&ends.exchange, &(struct exchange_terms){MTU_LEAST, MESSAGE_MAX, 2 * SECOND, 4 * SECOND},
                  ends.now);
    for (struct cursor input = cursor_over(bytes, length); input.left >= 2;) {
        size_t size = cursor_get(&input, 1);
        act(&ends, (unsigned)cursor_get(&input, 1));
        size = MIN(size, input.left);
        struct blob *datagram =
            blob_copy(cursor_skip(&input, size), size); /* so that reading past it shows */
        struct packet packet;
        bool sound = packet_read(datagram->bytes, size, &packet);
        if (sound && packet.header.kind == PACKET_SEALED)
            take_sealed(&ends, packet.number, datagram->bytes, size);
        else if (sound && packet.header.kind == PACKET_RESET)
            exchange_doubt(&ends.exchange, 1, ends.now);
        else if (sound)
            take_slice(&ends, &packet, size);
        blob_release(datagram);
        drain(&ends);
    }
    opening_free(&ends.dialler);
    opening_free(&ends.callee);
    exchange_free(&ends.exchange);
    return 0;
}
