/* These tests pin what the control plane sends over UDP and InfiniBand. */
#include "oob/transport/datagram/seal.h"
#include "specimen.h"

enum { DATAGRAM_MAX = 128 };

#define CONN 0x8877665544332211

static void check_unsealed(enum packet_kind kind, const char *name)
{
    struct packet packet = {.header = {kind, kind == PACKET_HANDSHAKE, CONN}};
    if (kind != PACKET_RESET) {
        packet.slice = (struct slice){1400, {0}, 0xa4a3a2a1, 0x0102, 0x0506, 0x0304, {"abc", 3}};
        memcpy(packet.slice.cookie, "sixteen a cookie", COOKIE_BYTES);
    }
    uint8_t bytes[DATAGRAM_MAX];
    struct cursor cursor = cursor_over(bytes, sizeof bytes);
    packet_write(&cursor, &packet);
    size_t length = sizeof bytes - cursor.left;

    struct packet decoded;
    assert_true(packet_read(specimen(bytes, length, "%s", name), length, &decoded));
    uint8_t again[DATAGRAM_MAX];
    cursor = cursor_over(again, sizeof again);
    packet_write(&cursor, &decoded);
    assert_memory_equal(again, bytes, length);
}

static void unsealed_datagrams_are_as_stored(void **state)
{
    (void)state;
    check_unsealed(PACKET_HANDSHAKE, "packet.1");
    check_unsealed(PACKET_COOKIE, "packet.2");
    check_unsealed(PACKET_RESET, "packet.3");
}

static void check_sealed(bool encrypt, const char *name)
{
    const struct seal_keys keys = {"the key of the dialler", "the key of the callee", encrypt};
    struct seal dialler;
    struct seal callee;
    assert_true(seal_init(&dialler, &keys, true) && seal_init(&callee, &keys, false));
    const struct contents contents = {{0xa4a3a2a1, 0xb8b7b6b5b4b3b2b1, 0x0201},
                                      {CHUNK_MESSAGE, 0xc4c3c2c1, {"abc", 3}}};
    struct packet packet = {.header = {PACKET_SEALED, true, CONN}, .number = 0x030201};
    uint8_t bytes[SEALED_OVERHEAD + 3];
    struct cursor cursor = cursor_over(bytes, sizeof bytes);
    packet_write(&cursor, &packet);
    contents_write(&cursor, &contents);
    assert_true(seal_close(&dialler, packet.number, bytes, sizeof bytes));

    memmove(bytes, specimen(bytes, sizeof bytes, "%s", name), sizeof bytes);
    struct contents decoded = {0};
    assert_true(packet_read(bytes, sizeof bytes, &packet) &&
                seal_open(&callee, packet.number, bytes, sizeof bytes));
    assert_true(
        contents_read(bytes + SEALED_HEAD_BYTES, sizeof bytes - SEALED_HEAD_BYTES - TAG_BYTES, &decoded));
    assert_int_equal(decoded.ack.next, contents.ack.next);
    assert_int_equal(decoded.ack.held, contents.ack.held);
    assert_int_equal(decoded.ack.echo, contents.ack.echo);
    assert_int_equal(decoded.chunk.sequence, contents.chunk.sequence);
    assert_memory_equal(decoded.chunk.bytes.iov_base, "abc", 3);
    seal_free(&dialler);
    seal_free(&callee);
}

static void sealed_datagrams_are_as_stored(void **state)
{
    (void)state;
    check_sealed(false, "packet.auth");
    check_sealed(true, "packet.encrypt");
    SPECIMEN_NUMBERS("type", CHUNK_NONE, CHUNK_ABORT, CHUNK_PING, CHUNK_MESSAGE, CHUNK_REQUEST, CHUNK_CLEAR,
                     CHUNK_SEGMENT, CHUNK_FINISH);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unsealed_datagrams_are_as_stored),
        cmocka_unit_test(sealed_datagrams_are_as_stored),
        cmocka_unit_test(no_stored_specimen_is_left_out),
    };
    specimens_open("datagrams");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
