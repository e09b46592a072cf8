/* The stream between the launcher and one agent. Each end queues reports or orders, and moves them when
 * poll() allows. Its end tells either side that the other has gone. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>

enum note_kind {
    /* From the agent, about `rank`. */
    NOTE_OUTPUT,    /* `bytes` were written to the descriptor `value` */
    NOTE_EXITED,    /* with the status `value` */
    NOTE_KILLED,    /* by the signal `value` */
    NOTE_UNSTARTED, /* `bytes` say why, and `value` is the status that a shell would give */

    /* From the launcher, for all ranks. */
    NOTE_SIGNAL, /* pass on the signal `value` */
    NOTE_END,    /* the same, and kill whatever outlives the grace period */
};

enum { NOTE_BYTES_MAX = 64 * 1024 };

struct note {
    enum note_kind kind;
    int rank;
    int value;
    const void *bytes;
    size_t length;
};

struct tether {
    int fd;
    struct evbuffer *incoming;
    struct evbuffer *outgoing;
    size_t taken; /* of `incoming`, by the note last returned */
    bool broken;  /* nothing more will come, though notes may still wait to be taken */
};

/* Takes over a stream socket, also on failure. */
bool tether_open(struct tether *tether, int fd);
void tether_close(struct tether *tether);

/* Never blocks. */
void tether_send(struct tether *tether, const struct note *note);
size_t tether_backlog(const struct tether *tether);

/* What to wait for, and what to do when it has happened. */
struct pollfd tether_interest(const struct tether *tether);
void tether_move(struct tether *tether);

/* Takes the next note, if it is whole. Its bytes last until the next call on this tether. */
bool tether_next(struct tether *tether, struct note *note);
