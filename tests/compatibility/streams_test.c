/* These tests pin the framing on a socket, and the layout of shared memory. */
#include "dataplane/link/shm/ring.h"
#include "oob/sys/system.h"
#include "oob/transport/connection.h"
#include "runtime/own_rails/rail_hello.h"
#include "specimen.h"

#include <event2/event.h>
#include <sys/socket.h>
#include <unistd.h>

static struct event_base *loop;
static int ends[2];

static int open_sockets(void **state)
{
    (void)state;
    loop = event_base_new();
    return !loop || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends);
}

static int close_sockets(void **state)
{
    (void)state;
    event_base_free(loop);
    return close(ends[1]);
}

/* Reads what was written, and writes the stored bytes back. */
static void echo(const char *name)
{
    uint8_t bytes[64];
    ssize_t length = read(ends[1], bytes, sizeof bytes);
    assert_true(length > 0);
    assert_int_equal(write(ends[1], specimen(bytes, (size_t)length, "%s", name), (size_t)length), length);
}

static void take_message(void *taken, const uint8_t *bytes, size_t length)
{
    assert_int_equal(length, 3);
    assert_memory_equal(bytes, "abc", length);
    *(bool *)taken = true;
}

static void a_control_message_is_framed_as_stored(void **state)
{
    (void)state;
    struct platform *platform = platform_new(loop);
    struct timers timers;
    timers_init(&timers, platform);
    struct list all;
    list_init(&all);
    struct socket *socket;
    assert_int_equal(socket_wrap(platform, ends[0], &socket), 0);
    struct connection *connection = tcp_connection_new(&timers, socket, &all);
    bool taken = false;
    connection->received = take_message;
    connection->owner = &taken;

    struct blob *message = blob_copy("abc", 3);
    connection->calls->send(connection, message);
    echo("control");
    event_base_loop(loop, EVLOOP_ONCE);
    assert_true(taken);
    blob_release(message);
    connection->calls->destroy(connection);
    platform->calls->destroy(platform);
}

static void take_preamble(void *heard, int fd, const struct rail_hello_words *ours,
                          const struct rail_hello_words *theirs, const char *failure)
{
    (void)ours;
    assert_null(failure);
    *(struct rail_hello_words *)heard = *theirs;
    close(fd);
}

/* It is from a rank to itself, so that its echo is the right answer. */
static void the_rail_hello_is_as_stored(void **state)
{
    (void)state;
    struct list all;
    list_init(&all);
    struct rail_hello_words said = {0x04030201, 0x04030201, 0x1817161514131211, 0x2827262524232221};
    struct rail_hello_words heard = {0};
    rail_hello_begin(
        &(struct rail_hello_setup){loop, &all, ends[0], said, 60 * SECOND, take_preamble, &heard});
    event_base_loop(loop, EVLOOP_ONCE);
    echo("hello");
    event_base_loop(loop, EVLOOP_ONCE);
    assert_memory_equal(&heard, &said, sizeof said);
}

/* A ring has its host's byte order, so numbers are stored and not their bytes. */
static void store(const char *name, size_t number)
{
    specimen(&(uint32_t){htonl((uint32_t)number)}, sizeof(uint32_t), "ring.%s", name);
}

#define AT(member) offsetof(struct ring_memory, member)

static void a_ring_is_laid_out_as_stored(void **state)
{
    (void)state;
    SPECIMEN_NUMBERS("ring.version", RING_VERSION);
    const size_t offsets[] = {AT(capacity),        AT(pid),           AT(secret),
                              AT(secret_address),  AT(may_use_cma),   AT(recalled),
                              AT(reader_sleeps),   AT(writer_waits),  AT(slots_taken),
                              AT(bytes_taken),     AT(event_seq),     AT(slots[0].generation),
                              AT(slots[0].length), AT(slots[1].bytes)};
    for (size_t i = 0; i < COUNT_OF(offsets); i++)
        specimen(&(uint32_t){htonl((uint32_t)offsets[i])}, sizeof(uint32_t), "ring.offset.%zu", i + 1);
    store("smallest", ring_size(RING_SMALLEST));
    store("largest", ring_size(RING_LARGEST));
}

static void a_ring_is_filled_as_stored(void **state)
{
    (void)state;
    static alignas(RING_APART) uint8_t bytes[2 * RING_SMALLEST];
    struct ring_memory *memory = (void *)bytes;
    struct ring ring;
    ring_attach(&ring, memory, RING_SMALLEST);
    char text[RING_INLINE + 1] = "text";
    const struct iovec pieces[] = {{text, RING_INLINE}, {text, sizeof text}, {text, sizeof text}};
    for (size_t i = 0; i < COUNT_OF(pieces); i++)
        ring_write(&ring, &(struct iov_iter){.next = &pieces[i], .left = pieces[i].iov_len});
    assert_true(ring_write_cma(&ring, pieces[0]));

    assert_string_equal((char *)memory->slots[0].bytes, text);
    assert_string_equal((char *)ring.chunks + 64, text);
    store("data", (size_t)(ring.chunks - bytes));
    store("slot.1", memory->slots[0].generation);
    store("slot.2", memory->slots[0].length);
    store("slot.3", memory->slots[1].length);
    store("slot.4", memory->slots[3].length);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_control_message_is_framed_as_stored, open_sockets, close_sockets),
        cmocka_unit_test_setup_teardown(the_rail_hello_is_as_stored, open_sockets, close_sockets),
        cmocka_unit_test(a_ring_is_laid_out_as_stored),
        cmocka_unit_test(a_ring_is_filled_as_stored),
        cmocka_unit_test(no_stored_specimen_is_left_out),
    };
    specimens_open("streams");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
