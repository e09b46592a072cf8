/* The two ends of one control connection on any transport, with nothing above it. In place of the handshake,
 * some bytes go each way. */
#pragma once

#include "oob/transport/datagram/demux.h"
#include "sim.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define ENDS_PATIENCE (4 * SECOND)

struct end {
    struct ends *ends;
    struct sim_host *host;
    struct platform *process; /* NULL once it has ended */
    struct timers timers;
    struct list connections;
    struct demux *demux;
    struct datagram_path path; /* to it */

    struct socket *socket; /* until there is a connection */
    size_t greeted;        /* bytes read from it */
    bool has_greeted;
    struct connection *connection;

    uint64_t sent;
    uint64_t received;
    uint64_t
        lengths; /* a hash of those of the messages, in order: sent by this end, and received by the other */
    uint64_t lengths_received;
    bool ended;
    int error;
};

struct ends_plan {
    enum control_transport transport;
    size_t mtus[2];        /* 0 for 1,024 */
    size_t greeting_bytes; /* 0 for 100 */
    bool encrypt;
    struct sim_weather weather;
};

struct ends {
    struct sim *sim;
    struct ends_plan info;
    struct socket *listener;
    struct end dialler;
    struct end callee;
};

/* The first only makes the processes. The second waits until both have the connection. */
struct ends *ends_new(uint64_t seed, const struct ends_plan *info);
struct ends *ends_connect(struct ends *ends);
void ends_free(struct ends *ends);

/* A message whose bytes follow from its number, which the other end checks. */
void end_send(struct end *end, size_t length);

/* Waits until each end has had all that the other sent. */
void ends_settle(struct ends *ends, nanos limit);

void end_close(struct end *end);

/* Ends the process: in good order, or as a crash would. */
void end_exit(struct end *end, bool crash);
