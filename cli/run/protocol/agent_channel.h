/* The stream between the launcher and one agent. Each end queues reports or orders, and moves them when
 * poll() allows. Its end tells either side that the other has gone. A host that loses power ends no stream,
 * so across hosts both sides also send a pulse. There the stream is encrypted too, from the greeting on. */
#pragma once

#include "base/clock.h"
#include "cli/run/protocol/cipher.h"

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>

/* A remote agent's first line, and then the number, a space and its public key in hexadecimal. What comes
 * before it is a login script's chatter. The launcher answers with the bytes of its own public key. */
#define AGENT_BANNER "railhead agent, protocol "
enum { AGENT_PROTOCOL = 2 };

enum agent_message_kind {
    AGENT_MSG_HEARTBEAT,

    /* From the agent, about `rank`. */
    AGENT_MSG_OUTPUT,        /* `bytes` were written to the descriptor `value` */
    AGENT_MSG_EXITED,        /* with the status `value` */
    AGENT_MSG_KILLED,        /* by the signal `value` */
    AGENT_MSG_START_FAILED,  /* `bytes` say why, and `value` is the status that a shell would give */
    AGENT_MSG_WARNING,       /* `bytes` are a warning */
    AGENT_MSG_READY,         /* to start; from rank 0's agent, `bytes` are the root */
    AGENT_MSG_INPUT_REQUEST, /* for one more AGENT_MSG_INPUT */

    /* From the launcher, for all ranks. */
    AGENT_MSG_SIGNAL, /* pass on the signal `value` */
    AGENT_MSG_END,    /* the same, and kill whatever outlives the grace period */
    AGENT_MSG_START,  /* `bytes` are the root */
    AGENT_MSG_INPUT,  /* `bytes` are for rank 0 to read; none is the end */

    /* The briefing of a remote agent. */
    AGENT_MSG_ARGUMENT,
    AGENT_MSG_VARIABLE,
    AGENT_MSG_DIRECTORY,  /* `value` is whether the user asked for it */
    AGENT_MSG_SETTINGS,   /* `bytes` are the YAML file */
    AGENT_MSG_PARAMETERS, /* the last: `value` ranks from `rank` on, and the rest of the plan */

    AGENT_MSG_LISTENING, /* from the agent: `rank` listens on the port `value` */
    AGENT_MSG_KEYS,      /* of the briefing: `bytes` are those of the key file */
};

/* The most of a rank's input or output in one note. */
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
    size_t taken; /* of `incoming`, by the note last returned */
    bool broken;  /* nothing more will come, though notes may still wait to be taken */
    bool corrupt; /* it broke because what came is not what was sent */

    struct cipher *cipher;       /* NULL before the greeting, and for a fork of the launcher */
    struct evbuffer *to_encrypt; /* a note on its way to `outgoing` */
    struct evbuffer *to_decrypt; /* part of a record on its way to `incoming` */

    nanos silence; /* how long the other side may say nothing; at first NEVER, and then there is no pulse */
    nanos received_at;
    nanos heartbeat_sent_at;
    bool peer_suspended; /* from that, for now */
};

enum { AGENT_CHANNEL_WATCHES = 2 };

/* Takes over the descriptors, also on failure. A socket may be both. */
bool agent_channel_open(struct agent_channel *channel, int in, int out);
void agent_channel_close(struct agent_channel *channel);

/* The agent's greeting, which blocks until the launcher has answered or gone. */
bool agent_channel_send_banner(struct agent_channel *channel);

/* The launcher's answer to the public key in a greeting. False if that is none, or memory ran out. */
bool agent_channel_answer_banner(struct agent_channel *channel, const char *hexadecimal);

/* Never blocks. */
void agent_channel_send(struct agent_channel *channel, const struct agent_message *message);
size_t agent_channel_backlog(const struct agent_channel *channel);

/* What to wait for, and what to do when it has happened. The second returns whether anything came. */
void agent_channel_watch(const struct agent_channel *channel, struct pollfd watched[AGENT_CHANNEL_WATCHES]);
bool agent_channel_progress(struct agent_channel *channel);

/* Takes the next note, if it is whole. Its bytes last until the next call on this tether. */
bool agent_channel_next(struct agent_channel *channel, struct agent_message *message);

/* Before the greeting: takes the next line, if it is whole. The caller frees it. */
char *agent_channel_next_line(struct agent_channel *channel);

/* Sends a pulse if one is due, and returns when the next is. */
nanos agent_channel_heartbeat(struct agent_channel *channel, nanos now);

/* When the other side will have been silent for too long. */
nanos agent_channel_deadline(const struct agent_channel *channel);

/* Breaks it if that time had come before the last poll(). Returns whether it is whole. */
bool agent_channel_check_alive(struct agent_channel *channel, nanos polled_at);

/* For an agent with nothing else to watch. They block, and give up when the launcher has gone. */
bool agent_channel_await(struct agent_channel *channel, struct agent_message *message);
void agent_channel_flush(struct agent_channel *channel);
