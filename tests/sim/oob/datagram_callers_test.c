/* Callers by UDP that no Railhead would be. */
#include "job.h"
#include "oob/auth/handshake_io.h"
#include "oob/status/state.h"
#include "oob/transport/datagram/demux.h"
#include "oob/transport/datagram/packet.h"

enum { MTU = 1024, CALLS = 600, LINGERING_MAX = 256 };

static const struct datagram_path to_root = {.remote = {.length = 4, .bytes = {10, 0, 0, 1}, .port = 7000}};

static struct datagram_socket *open_carrier(struct platform *process)
{
    struct datagram_socket *datagram_socket = NULL;
    assert_int_equal(
        process->calls->open_udp(process, &(struct address){.length = 4, .port = 1}, MTU, &datagram_socket),
        0);
    return datagram_socket;
}

/* ---- One that has the key ---- */

struct call {
    struct handshake_io io;
    Wire__Hello hello;
    bool begun;
    int outcome;
};

static void go_on(void *owner)
{
    struct call *call = owner;
    int result = call->begun ? handshake_io_read(&call->io) : handshake_io_send_nonce(&call->io);
    call->begun = true;
    call->outcome =
        result == HANDSHAKE_NONCE ? handshake_io_send_proof(&call->io, &call->hello.base) : result;
    if (call->outcome != HANDSHAKE_MORE)
        handshake_io_close(&call->io);
}

static enum call_decision welcome_nobody(void *owner, struct datagram_path *path)
{
    (void)owner;
    (void)path;
    return CALL_REFUSE;
}

/* It speaks in the name of rank 1. */
static bool is_answered(Wire__Purpose purpose)
{
    struct job *job = job_running(1, 3, 2, "control=udp");
    const struct oob *rank = job->ranks[1]->oob;
    struct platform *process = sim_add_process(job->hosts[2], 16);
    struct timers timers;
    struct demux *demux = NULL;
    struct socket *socket = NULL;
    process->stall_timeout = 2 * SECOND;
    timers_init(&timers, process);
    assert_int_equal(
        demux_new(&timers, open_carrier(process), &(struct demux_owner){.decide = welcome_nobody}, &demux),
        0);
    assert_int_equal(demux_connect(demux, &to_root, &socket), 0);

    struct call call = {.hello = WIRE__HELLO__INIT};
    call.hello.purpose = purpose;
    call.hello.job = call.hello.callee_job = "train";
    call.hello.rank = 1;
    call.hello.size = 2;
    call.hello.run = rank->run;
    call.hello.card = rank->listening->card;
    call.hello.id = 101;
    socket->ready = go_on;
    socket->owner = &call;
    handshake_io_begin(&call.io, process, socket, rank->keys, true);
    socket->calls->watch(socket, SOCKET_WRITABLE);
    SIM_AWAIT(job->sim, 5 * SECOND, call.outcome != HANDSHAKE_MORE);

    job_fence(job, RH_OK);
    demux_free(demux);
    process->calls->destroy(process);
    job_free(job);
    return call.outcome == HANDSHAKE_PROVEN;
}

static void datagrams_serve_only_for_control(void **state)
{
    (void)state;
    assert_true(is_answered(WIRE__PURPOSE__CONTROL));
    assert_false(is_answered(WIRE__PURPOSE__RAIL));
    assert_false(is_answered(WIRE__PURPOSE__SOCKET));
    assert_false(is_answered(WIRE__PURPOSE__STATUS));
}

/* ---- One that leaves no room for its refusal, and never acknowledges any of it ---- */

static void ask_for_another_version(struct datagram_socket *datagram_socket, uint64_t number,
                                    const uint8_t *cookie)
{
    static char preamble[] = "RLHD\7\7\20";
    struct packet packet = {
        .header = {PACKET_HANDSHAKE, true, number},
        .slice = {.mtu = MTU, .total = sizeof preamble, .bytes = {preamble, sizeof preamble}}};
    memcpy(packet.slice.cookie, cookie, COOKIE_BYTES);
    uint8_t datagram[MTU];
    struct cursor cursor = cursor_over(datagram, sizeof datagram);
    packet_write(&cursor, &packet);
    datagram_socket->calls->send(datagram_socket, &to_root, datagram, sizeof datagram - cursor.left);
}

static void use_cookies(void *owner)
{
    struct datagram_socket *datagram_socket = owner;
    struct packet packet;
    for (struct datagram datagram; datagram_socket->calls->receive(datagram_socket, &datagram);)
        if (packet_read(datagram.bytes, datagram.length, &packet) && packet.header.kind == PACKET_COOKIE)
            ask_for_another_version(datagram_socket, packet.header.conn, packet.slice.cookie);
}

static void refused_callers_linger_neither_long_nor_in_numbers(void **state)
{
    (void)state;
    static const uint8_t no_cookie[COOKIE_BYTES];
    struct job *job = job_running(1, 2, 1, "control=udp");
    const struct platform *root = job->ranks[0]->process;
    struct platform *process = sim_add_process(job->hosts[1], 16);
    struct datagram_socket *datagram_socket = open_carrier(process);
    datagram_socket->ready = use_cookies;
    datagram_socket->owner = datagram_socket;
    for (uint64_t number = 0; number < CALLS; number++) {
        ask_for_another_version(datagram_socket, number, no_cookie);
        sim_run(job->sim, 500 * MICROSECOND);
    }
    sim_run(job->sim, 200 * MILLISECOND);
    assert_int_equal(sim_conduits(root), LINGERING_MAX);

    ask_for_another_version(datagram_socket, 0, no_cookie);
    sim_run(job->sim, 800 * MILLISECOND);
    assert_int_equal(sim_conduits(root), 0);
    datagram_socket->calls->close(datagram_socket);
    process->calls->destroy(process);
    job_free(job);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(datagrams_serve_only_for_control),
        cmocka_unit_test(refused_callers_linger_neither_long_nor_in_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
