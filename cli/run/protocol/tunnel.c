#include "cli/run/protocol/tunnel.h"

#include "base/error.h"
#include "base/hex.h"
#include "base/random.h"
#include "cli/ui/command.h"
#include "oob/oob.h"

#include <event2/buffer.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_MAX = 16384, CHUNKS_AT_ONCE = 16, NAME_BYTES = 8 };

/* The ports in the settings are counted out for the ranks. A small budget keeps a slow reader's back
 * pressure. */
rh_context *tunnel_context_open(void)
{
    unsigned char random[NAME_BYTES];
    char job[sizeof "job=" TOOL_JOB_PREFIX + 2 * sizeof random];
    if (!random_fill(random, sizeof random))
        return NULL;
    hex_encode(random, sizeof random, stpcpy(job, "job=" TOOL_JOB_PREFIX));
    const char *const settings[] = {
        job,
        "network.ports=any",
        "network.advertise=[]",
        "server=[]",
        "metrics.ports=none",
        "links=tcp",
        "control=tcp",
        "log.level=off",
        "data.eager_limit=16KiB",
        "data.fragment_size=16KiB",
        "data.receive_budget=1MiB",
        "data.replay_budget=1MiB",
        "data.spin=0",
        NULL,
    };
    rh_context *rh;
    return rh_init(&(rh_options){.flags = RH_NO_JOB, .settings = settings}, &rh, NULL) == RH_OK ? rh : NULL;
}

static void receive(struct tunnel *tunnel)
{
    tunnel->request = NULL;
    if (rh_recv(tunnel->rh, tunnel->peer, 0, RH_ANY_TAG, tunnel->chunk, CHUNK_MAX, &tunnel->request) !=
            RH_OK &&
        rh_peer_status(tunnel->rh, tunnel->peer, &tunnel->why) == RH_OK)
        error_set(&tunnel->why, RH_NO_MEMORY, "out of memory");
}

void tunnel_await(struct tunnel *tunnel, rh_context *rh)
{
    *tunnel = (struct tunnel){rh, RH_ANY_PEER, .chunk = command_allocate(CHUNK_MAX, 1)};
    receive(tunnel);
}

void tunnel_dial(struct tunnel *tunnel, rh_context *rh, const char *uri)
{
    *tunnel = (struct tunnel){rh, RH_ANY_PEER, .dialling = true};
    if (rh_peer_add(rh, uri, NULL, &tunnel->request) != RH_OK)
        *tunnel = (struct tunnel){0};
}

bool tunnel_connects(struct tunnel *tunnel)
{
    rh_result result;
    rh_status status = tunnel->dialling ? rh_test(tunnel->rh, tunnel->request, &result) : RH_TIMEOUT;
    if (status == RH_OK) {
        *tunnel = (struct tunnel){tunnel->rh, result.peer, .chunk = command_allocate(CHUNK_MAX, 1)};
        receive(tunnel);
    } else if (status != RH_TIMEOUT) {
        *tunnel = (struct tunnel){0};
    }
    return status == RH_OK;
}

/* A receive that completes as it is posted leaves the context's descriptor readable. */
bool tunnel_read(struct tunnel *tunnel, struct evbuffer *to)
{
    for (int i = 0; i < CHUNKS_AT_ONCE && tunnel->request; i++) {
        rh_result result;
        rh_status status = rh_test(tunnel->rh, tunnel->request, &result);
        if (status == RH_TIMEOUT)
            break;
        if (status == RH_OK && result.tag != tunnel->received++) {
            tunnel->request = NULL;
            error_set(&tunnel->why, RH_PEER_LEFT, "its agent ended before it had sent everything");
        } else if (status != RH_OK || evbuffer_add(to, tunnel->chunk, result.length) != 0) {
            tunnel->request = NULL;
            error_set(&tunnel->why, status == RH_OK ? RH_NO_MEMORY : status, "%s", result.message);
        } else {
            tunnel->peer = result.peer;
            receive(tunnel);
        }
    }
    return tunnel->request;
}

/* A failure is left for the reading side to find. */
void tunnel_write(struct tunnel *tunnel, struct evbuffer *from)
{
    rh_limits limits;
    rh_context_limits(tunnel->rh, &limits);
    for (size_t length; (length = MIN(evbuffer_get_length(from), MIN(limits.copy_limit, CHUNK_MAX)));) {
        if (rh_send(tunnel->rh, tunnel->peer, tunnel->sent, evbuffer_pullup(from, (ssize_t)length), length,
                    NULL) == RH_BUSY)
            return;
        tunnel->sent++;
        evbuffer_drain(from, length);
    }
}

void tunnel_close(struct tunnel *tunnel)
{
    if (tunnel->rh && tunnel->peer != RH_ANY_PEER)
        rh_peer_remove(tunnel->rh, tunnel->peer);
    if (tunnel->request && !tunnel->dialling) {
        rh_cancel(tunnel->rh, tunnel->request);
        rh_wait(tunnel->rh, tunnel->request, RH_FOREVER, NULL);
    }
    free(tunnel->chunk);
    *tunnel = (struct tunnel){0};
}
