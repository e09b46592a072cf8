/* A seeded simulation of hosts, wires, TCP, datagrams and processes, on which the real protocol code runs
 * unchanged. One seed gives one history, so a failure can be replayed: SIM_SEED=N runs only that seed of a
 * test that has many, SIM_SEEDS=N runs the first N, and SIM_TRACE=1 prints the trace as it happens.
 * SIM_CONTROL=udp runs a test on that control transport, with a tenth of the seeds, and SIM_LOSS=N then
 * loses, doubles and delays so many datagrams in a hundred.
 *
 * Time passes only inside sim_step(). The simulation owns everything that is added to it. */
#pragma once

#include "base/containers/list.h"
#include "oob/core/platform.h"
#include "oob/transport/datagram_socket.h"

/* ---- Time and chance ---- */

struct sim;

/* All zeros but for the last two is an event that is not scheduled. */
struct sim_event {
    size_t place;
    nanos due;
    uint64_t order;
    void (*fire)(void *owner);
    void *owner;
};

struct sim *sim_new(uint64_t seed);

/* Every process must have been destroyed. */
void sim_free(struct sim *sim);

nanos sim_now(const struct sim *sim);
uint64_t sim_random(struct sim *sim, uint64_t bound);

/* In place of any earlier time. */
void sim_schedule(struct sim *sim, struct sim_event *event, nanos delay);
void sim_cancel(struct sim *sim, struct sim_event *event);

/* Runs the next event, or moves on to `until` and gives false. */
bool sim_step(struct sim *sim, nanos until);
void sim_run(struct sim *sim, nanos duration);

void sim_trace(struct sim *sim, const char *format, ...) PRINTF_LIKE(2, 3);

/* Fails the test, after printing the seed and the end of the trace. */
void sim_fail(struct sim *sim, const char *file, int line, const char *condition);

#define SIM_CHECK(sim, condition) ((condition) ? (void)0 : sim_fail(sim, __FILE__, __LINE__, #condition))

/* Runs until the condition holds, which it must within `limit` of simulated time. */
#define SIM_AWAIT(sim, limit, condition)                                                                     \
    do {                                                                                                     \
        nanos until = sim_now(sim) + (limit);                                                                \
        while (!(condition) && sim_step(sim, until))                                                         \
            continue;                                                                                        \
        SIM_CHECK(sim, condition);                                                                           \
    } while (0)

/* Calls `scenario` for so many seeds, or for the one in SIM_SEED. */
void sim_for_seeds(uint64_t count, void (*scenario)(uint64_t seed));

/* What the `control` setting is unless a test says. */
const char *sim_control(void);

/* How much longer a crash may then go unnoticed than on TCP. */
nanos sim_crash_delay(void);

/* A sanitizer makes each seed many times dearer. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SIM_SEEDS_OF(count) ((count) / 10)
#else
#define SIM_SEEDS_OF(count) (count)
#endif

struct sim_counters {
    uint64_t events;
    uint64_t writes;
    uint64_t bytes;
    uint64_t connects;
    uint64_t datagrams;
    uint64_t fabric_datagrams; /* of those */
    uint64_t wakes;            /* of processes */
};

struct sim_counters sim_counters(const struct sim *sim);

/* ---- Hosts and faults ---- */

struct sim_host;

struct sim_host *sim_add_host(struct sim *sim, const char *name);

/* Gives a device an address such as "10.0.0.1/24". Devices with the same `wire` number reach each other. */
void sim_add_address(struct sim_host *host, const char *device, const char *subnet, int wire);

/* Gives the device another in place of its first. Connections from the old one fall silent. */
void sim_change_address(struct sim_host *host, const char *device, const char *subnet);

/* From now on, the host's name resolves to this. */
void sim_set_name(struct sim_host *host, const char *address);

/* These drop packets in silence. A NULL device is all of them. */
void sim_drop(struct sim_host *host, const char *device, bool dropping);
void sim_cut(struct sim_host *one, struct sim_host *other, bool cut);
void sim_drop_new_calls(struct sim_host *host, bool dropping);

/* Drops only what comes in. */
void sim_deafen(struct sim_host *host, const char *device, bool deaf);

/* Drops, in silence, the TCP segments that come in with more than so many bytes. With 0 it drops none. */
void sim_drop_large(struct sim_host *host, const char *device, size_t bytes);

/* Lets so many bytes come in on each connection, and then none. With 0 there is no such bound. */
void sim_drop_long_flows(struct sim_host *host, const char *device, uint64_t bytes);

/* Resets each of the host's connections with this chance in a hundred. */
void sim_reset(struct sim_host *host, unsigned percent);

enum sim_break {
    SIM_RESET,
    SIM_RESET_ONE_END, /* the sending end hears nothing of it */
    SIM_SILENCE,
    SIM_BREAKS
};

/* Lets so many more bytes arrive, on all connections together, and breaks the connection that brings the
 * next. A few tripwires can be laid, and each counts from the one before. */
void sim_lay_tripwire(struct sim *sim, uint64_t bytes, enum sim_break how);

/* Returns how many had not been reached. */
size_t sim_clear_tripwires(struct sim *sim);

/* ---- Datagrams ---- */

/* Chances in a hundred. A reordered one comes up to `delay` late. */
struct sim_weather {
    unsigned lost;
    unsigned doubled;
    unsigned reordered;
    nanos delay;
};

void sim_set_weather(struct sim *sim, struct sim_weather weather);

/* A new host has a fabric port with an MTU of 1,024. With 0 it has none. */
void sim_set_fabric(struct sim_host *host, size_t mtu);

/* Those that come in, in silence, while TCP goes on. */
void sim_drop_datagrams(struct sim_host *host, bool dropping);

/* Sees each as it is sent, and says whether it goes on. */
typedef bool sim_tap_fn(void *owner, const struct datagram_path *from, const struct datagram_path *to,
                        const uint8_t *bytes, size_t length);
void sim_tap(struct sim *sim, sim_tap_fn *tap, void *owner);

/* ---- Processes ---- */

/* A process is its platform, and ends with that platform's `destroy`. */
struct platform *sim_add_process(struct sim_host *host, size_t descriptor_limit);

/* A stopped process gets no callback, while its kernel goes on. */
void sim_stop(struct platform *platform, bool stopped);
bool sim_is_stopped(const struct platform *process);
size_t sim_open_sockets(const struct platform *process);
size_t sim_conduits(const struct platform *process);

/* Before the end of one that crashes: only its kernel tells anyone. */
void sim_mute(struct platform *process);

/* The socket behind a descriptor that was handed over, for use with the process's platform calls. It fails
 * after `stall_timeout` of silence, or with 0 never. */
struct socket *sim_channel(struct platform *process, int fd, nanos stall_timeout);

void sim_set_patience(struct socket *socket, nanos stall_timeout);

/* How much may be on its way or unread, which also sets the connection's speed. */
void sim_set_window(struct socket *socket, size_t bytes);

/* What a kernel knows of the bytes written to a socket. */
struct sim_delivery {
    uint64_t written;
    uint64_t acknowledged;
    nanos silence;
};

struct sim_delivery sim_delivery(struct socket *socket);
