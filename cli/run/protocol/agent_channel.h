/* An agent channel is the stream between the launcher and one agent. Each end queues messages, and sends them
 * when poll() allows. The end of the stream tells either side that the other has gone. A host that loses
 * power ends no stream, so across hosts both sides send heartbeats. There they also encrypt, and the
 * stream moves from the remote shell to a tunnel. */
#pragma once

#include "base/clock.h"
#include "cli/run/protocol/cipher.h"
#include "cli/run/protocol/tunnel.h"

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>

/* A remote agent's first line is this text, the version, a space and its public key in hexadecimal. Anything
 * before it comes from login scripts. The launcher answers with the bytes of its own public key. */
#define AGENT_BANNER "railhead agent, protocol "
enum { AGENT_PROTOCOL = 2 };

enum agent_message_kind {
    AGENT_MSG_HEARTBEAT,

    /* The agent sends these, about `rank`. */
    AGENT_MSG_OUTPUT,        /* `bytes` were written to the descriptor `value`. */
    AGENT_MSG_EXITED,        /* The rank exited with the status `value`. */
    AGENT_MSG_KILLED,        /* The rank died of the signal `value`. */
    AGENT_MSG_START_FAILED,  /* `bytes` say why, and `value` is the status that a shell would give. */
    AGENT_MSG_WARNING,       /* `bytes` are a warning. */
    AGENT_MSG_READY,         /* The agent is ready to start. From rank 0's agent, `bytes` are the root. */
    AGENT_MSG_INPUT_REQUEST, /* The agent wants one more AGENT_MSG_INPUT. */

    /* The launcher sends these, for all ranks. */
    AGENT_MSG_SIGNAL, /* Pass on the signal `value`. */
    AGENT_MSG_END,    /* Do the same, and kill whatever outlives the grace period. */
    AGENT_MSG_START,  /* `bytes` are the root. */
    AGENT_MSG_INPUT,  /* `bytes` are for rank 0 to read. An empty message ends the input. */

    /* The launcher sends these to set up a remote agent. */
    AGENT_MSG_ARGUMENT,
    AGENT_MSG_VARIABLE,
    AGENT_MSG_DIRECTORY,  /* `value` says whether the user asked for it. */
    AGENT_MSG_SETTINGS,   /* `bytes` are the YAML file. */
    AGENT_MSG_PARAMETERS, /* This comes last: start `value` ranks from `rank` on. */

    AGENT_MSG_LISTENING, /* The agent reports that `rank` listens on the port `value`. */
    AGENT_MSG_KEYS,      /* During setup, `bytes` are the key file. */
    AGENT_MSG_LAYOUT,    /* During setup, the next `rank` agents have `value` ranks each. */

    /* The agent sends these for MPI. A fence's `value` is its protocol. */
    AGENT_MSG_MPI_INIT,
    AGENT_MSG_MPI_FINALIZE, /* Any `bytes` say why the rank has not used the provider. */
    AGENT_MSG_MPI_ABORT,    /* End the job with the status `value`. Any `bytes` are the agent's own reason. */
    AGENT_MSG_MPI_ENDPOINT, /* `bytes` are the URI of the rank's endpoint. */
    AGENT_MSG_FENCE,        /* All its ranks are at a fence, and `bytes` are what they have published. */

    /* The launcher ends a fence with these. */
    AGENT_MSG_FENCE_DATA,
    AGENT_MSG_FENCE_END,

    AGENT_MSG_TUNNEL,  /* The launcher asks for one, and the agent answers with its URI in `bytes`. */
    AGENT_MSG_SWITCH,  /* The rest of this direction comes through the tunnel. */
    AGENT_MSG_GOODBYE, /* The agent has sent all, and waits for the launcher to close the tunnel. */
};

enum mpi_protocol { MPI_PROTOCOL_PMI, MPI_PROTOCOL_PMIX, MPI_PROTOCOLS };

/* This is enough for any file of settings. */
enum { AGENT_MESSAGE_MAX = 16 * 1024 * 1024 };

/* One message carries at most this much of a rank's input or output. */
enum { AGENT_CHUNK_MAX = 64 * 1024 };

struct agent_message {
    enum agent_message_kind kind;
    int rank;
    int value;
    const void *bytes;
    size_t length;
};

struct agent_channel {
    int in;
    int out;
    struct evbuffer *incoming;
    struct evbuffer *outgoing;
    size_t taken; /* The message last returned occupies so much of `incoming`. */
    bool broken;  /* Nothing more will arrive, though messages may still be queued. */
    bool corrupt; /* It broke because what arrived is not what was sent. */

    struct cipher *cipher;       /* This is NULL before the banner, and in a fork of the launcher. */
    struct evbuffer *to_encrypt; /* A message passes through here to `outgoing`. */
    struct evbuffer *to_decrypt; /* Part of a record waits here for the rest. */

    struct tunnel tunnel;
    bool owns_context; /* An agent's channel polls and closes its tunnel's context. */
    bool reads_tunnel;
    bool writes_tunnel;
    size_t before_switch; /* So much of `outgoing` must still go through the remote shell. */

    nanos silence; /* This is the heartbeat timeout. It starts as NEVER, which turns heartbeats off. */
    nanos received_at;
    nanos heartbeat_sent_at;
    bool peer_suspended; /* The timeout does not apply for now. */
};

enum { AGENT_CHANNEL_WATCHES = 3 };

/* Takes over the descriptors, even on failure. They may be the same socket. */
bool agent_channel_open(struct agent_channel *channel, int in, int out);
void agent_channel_close(struct agent_channel *channel);

/* The agent calls this. It blocks until the launcher has answered or gone. */
bool agent_channel_send_banner(struct agent_channel *channel);

/* The launcher calls this with the banner's public key. It fails if the key is invalid, or memory ran out. */
bool agent_channel_answer_banner(struct agent_channel *channel, const char *hexadecimal);

/* The agent calls this at AGENT_MSG_TUNNEL, and the launcher the second at the answer. */
void agent_channel_offer_tunnel(struct agent_channel *channel, int rank);
void agent_channel_dial_tunnel(struct agent_channel *channel, rh_context *rh,
                               const struct agent_message *offer);

/* Queues a message, and never blocks. */
void agent_channel_send(struct agent_channel *channel, const struct agent_message *message);
size_t agent_channel_backlog(const struct agent_channel *channel);

/* Call the first before poll(), and the second after it. The second returns whether anything arrived. */
void agent_channel_watch(const struct agent_channel *channel, struct pollfd watched[AGENT_CHANNEL_WATCHES]);
bool agent_channel_progress(struct agent_channel *channel);

/* Takes the next message, if it is complete. Its bytes are valid until the next call on this channel. */
bool agent_channel_next(struct agent_channel *channel, struct agent_message *message);

/* Takes the next complete line before the banner, or returns NULL. The caller frees it. */
char *agent_channel_next_line(struct agent_channel *channel);

/* Sends a heartbeat if one is due, and returns when the next is. */
nanos agent_channel_heartbeat(struct agent_channel *channel, nanos now);

/* Returns the time at which the other side will have been silent for too long. */
nanos agent_channel_deadline(const struct agent_channel *channel);

/* Breaks the channel if that time had come before the last poll(). Returns whether it is still alive. */
bool agent_channel_check_alive(struct agent_channel *channel, nanos polled_at);

/* These block, and give up when the launcher has gone. They are for an agent with nothing else to watch. */
bool agent_channel_await(struct agent_channel *channel, struct agent_message *message);
void agent_channel_flush(struct agent_channel *channel);
