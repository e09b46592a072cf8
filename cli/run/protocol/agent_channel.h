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
#define TETHER_GREETING "railhead agent, protocol "
enum { TETHER_PROTOCOL = 2 };

enum note_kind {
    NOTE_PULSE,

    /* From the agent, about `rank`. */
    NOTE_OUTPUT,    /* `bytes` were written to the descriptor `value` */
    NOTE_EXITED,    /* with the status `value` */
    NOTE_KILLED,    /* by the signal `value` */
    NOTE_UNSTARTED, /* `bytes` say why, and `value` is the status that a shell would give */
    NOTE_REMARK,    /* `bytes` are a warning */
    NOTE_READY,     /* to start; from rank 0's agent, `bytes` are the root */
    NOTE_HUNGRY,    /* for one more NOTE_INPUT */

    /* From the launcher, for all ranks. */
    NOTE_SIGNAL, /* pass on the signal `value` */
    NOTE_END,    /* the same, and kill whatever outlives the grace period */
    NOTE_START,  /* `bytes` are the root */
    NOTE_INPUT,  /* `bytes` are for rank 0 to read; none is the end */

    /* The briefing of a remote agent. */
    NOTE_ARGUMENT,
    NOTE_VARIABLE,
    NOTE_DIRECTORY, /* `value` is whether the user asked for it */
    NOTE_SETTINGS,  /* `bytes` are the YAML file */
    NOTE_TERMS,     /* the last: `value` ranks from `rank` on, and the rest of the plan */

    NOTE_LISTENING, /* from the agent: `rank` listens on the port `value` */
    NOTE_KEYS,      /* of the briefing: `bytes` are those of the key file */
};

/* The most of a rank's input or output in one note. */
enum { NOTE_CHUNK = 64 * 1024 };

struct note {
    enum note_kind kind;
    int rank;
    int value;
    const void *bytes;
    size_t length;
};

struct tether {
    int in;
    int out;
    struct evbuffer *incoming;
    struct evbuffer *outgoing;
    size_t taken; /* of `incoming`, by the note last returned */
    bool broken;  /* nothing more will come, though notes may still wait to be taken */
    bool garbled; /* it broke because what came is not what was sent */

    struct cipher *cipher;     /* NULL before the greeting, and for a fork of the launcher */
    struct evbuffer *unsealed; /* a note on its way to `outgoing` */
    struct evbuffer *unopened; /* part of a record on its way to `incoming` */

    nanos silence; /* how long the other side may say nothing; at first NEVER, and then there is no pulse */
    nanos heard_at;
    nanos pulsed_at;
    bool excused; /* from that, for now */
};

enum { TETHER_WATCHES = 2 };

/* Takes over the descriptors, also on failure. A socket may be both. */
bool tether_open(struct tether *tether, int in, int out);
void tether_close(struct tether *tether);

/* The agent's greeting, which blocks until the launcher has answered or gone. */
bool tether_greet(struct tether *tether);

/* The launcher's answer to the public key in a greeting. False if that is none, or memory ran out. */
bool tether_answer(struct tether *tether, const char *hexadecimal);

/* Never blocks. */
void tether_send(struct tether *tether, const struct note *note);
size_t tether_backlog(const struct tether *tether);

/* What to wait for, and what to do when it has happened. The second returns whether anything came. */
void tether_watch(const struct tether *tether, struct pollfd watched[TETHER_WATCHES]);
bool tether_move(struct tether *tether);

/* Takes the next note, if it is whole. Its bytes last until the next call on this tether. */
bool tether_next(struct tether *tether, struct note *note);

/* Before the greeting: takes the next line, if it is whole. The caller frees it. */
char *tether_next_line(struct tether *tether);

/* Sends a pulse if one is due, and returns when the next is. */
nanos tether_pulse(struct tether *tether, nanos now);

/* When the other side will have been silent for too long. */
nanos tether_deadline(const struct tether *tether);

/* Breaks it if that time had come before the last poll(). Returns whether it is whole. */
bool tether_holds(struct tether *tether, nanos polled_at);

/* For an agent with nothing else to watch. They block, and give up when the launcher has gone. */
bool tether_await(struct tether *tether, struct note *note);
void tether_flush(struct tether *tether);
