/* A remote shell's connection does not survive a reset, or the loss of its wire. So once the ranks run, each
 * agent channel moves to a tunnel: a byte stream between two Railhead contexts, which hold the job's key and
 * belong to no job. The launcher has one context for all its tunnels. Nothing here blocks for long. */
#pragma once

#include "base/clock.h"

#include <railhead.h>
#include <stdbool.h>

struct evbuffer;

struct tunnel {
    rh_context *rh;      /* This is NULL if there is no tunnel. */
    rh_peer peer;        /* This is RH_ANY_PEER until the other end is known. */
    rh_request *request; /* It is the launcher's dial, and then always a receive. */
    bool dialling;
    char *chunk;

    /* These count chunks, whose tags are their numbers. A sender that gives up may leave a gap. */
    uint64_t sent;
    uint64_t received;
    rh_error why; /* This says why the stream has ended. */
};

/* Returns NULL if it cannot open one, and the channels then stay with their remote shells. */
rh_context *tunnel_context_open(void);

/* The agent awaits, and the launcher dials. */
void tunnel_await(struct tunnel *tunnel, rh_context *rh);
void tunnel_dial(struct tunnel *tunnel, rh_context *rh, const char *uri);

/* Tells whether a dial has just succeeded. One that fails closes the tunnel. */
bool tunnel_connects(struct tunnel *tunnel);

/* These move what they can. The first returns false at the end of the stream. */
bool tunnel_read(struct tunnel *tunnel, struct evbuffer *to);
void tunnel_write(struct tunnel *tunnel, struct evbuffer *from);

/* The other end sees the end of the stream. The context stays open. */
void tunnel_close(struct tunnel *tunnel);
