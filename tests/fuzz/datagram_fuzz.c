/* The input is a series of datagrams, each after two bytes: its length, and what time passes and which
 * message is sent before it. They are parsed and fed to both ends of an opening. A sealed one goes to an
 * exchange as if its tag were good, as from a peer that holds the key. */
#include "fuzz.h"

#include "oob/transport/datagram/initial.h"
#include "oob/transport/datagram/reliable.h"

enum { MESSAGE_MAX = 64 * 1024, BURST_MAX = 2 * WINDOW_MOST + 2 };

struct ends {
    nanos now;
    struct initial dialler;
    struct initial callee;
    struct reliable reliable;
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
    struct initial *initial = packet->header.from_dialler ? &ends->callee : &ends->dialler;
    struct slice reply;
    if (packet->header.from_dialler) {
        initial_take_slice(initial, &packet->slice);
        initial_answer(initial, length, &reply);
    } else {
        (packet->header.kind == PACKET_COOKIE ? initial_take_cookie : initial_take_answer)(initial,
                                                                                           &packet->slice);
        initial_ask(initial, ends->now, &reply);
        length = MTU_LEAST;
    }
    require_fit(PACKET_HANDSHAKE, &reply, length);
    uint8_t echo[MTU_LEAST];
    ssize_t moved = initial_read(initial, echo, sizeof echo);
    if (moved > 0)
        initial_write(initial, echo, (size_t)moved);
}

static void take_sealed(struct ends *ends, uint64_t number, const uint8_t *bytes, size_t length)
{
    struct contents contents;
    if (!contents_read(bytes + SEALED_HEAD_BYTES, length - SEALED_HEAD_BYTES - TAG_BYTES, &contents))
        return;
    reliable_take(&ends->reliable, number, &contents, ends->now);
    for (struct blob *message; (message = reliable_read(&ends->reliable)); blob_release(message))
        REQUIRE(message->length <= MESSAGE_MAX);
    if (ends->reliable.requested)
        reliable_clear_to_send(&ends->reliable);
}

/* What it sends is bounded and well-formed, and it then rests. */
static void drain(struct ends *ends)
{
    struct contents contents;
    for (int count = 0; reliable_next(&ends->reliable, ends->now, &contents); count++) {
        uint8_t bytes[MTU_LEAST - SEALED_HEAD_BYTES - TAG_BYTES];
        struct cursor cursor = cursor_over(bytes, sizeof bytes);
        contents_write(&cursor, &contents);
        REQUIRE(count < BURST_MAX && !cursor.failed &&
                contents_read(bytes, sizeof bytes - cursor.left, &contents));
    }
    REQUIRE(reliable_due(&ends->reliable) > ends->now);
}

static void act(struct ends *ends, unsigned action)
{
    ends->now += MICROSECOND << (action & 15) * 3 / 2;
    unsigned size = action >> 4;
    if (size == 15) {
        reliable_close(&ends->reliable);
    } else if (size && !ends->reliable.closing) {
        static const uint8_t zeros[1 << 14];
        struct blob *message = blob_copy(zeros, ((size_t)1 << size) - 2);
        reliable_send(&ends->reliable, message);
        blob_release(message);
    }
    drain(ends);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct ends ends = {.now = SECOND};
    initial_init(&ends.dialler, MTU_LEAST, 0);
    initial_init(&ends.callee, MTU_LEAST, 1);
    reliable_init(&ends.reliable, &(struct reliable_terms){MTU_LEAST, MESSAGE_MAX, 2 * SECOND, 4 * SECOND},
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
            reliable_doubt(&ends.reliable, 1, ends.now);
        else if (sound)
            take_slice(&ends, &packet, size);
        blob_release(datagram);
        drain(&ends);
    }
    initial_free(&ends.dialler);
    initial_free(&ends.callee);
    reliable_free(&ends.reliable);
    return 0;
}
