/* One end of a reliable exchange of messages in datagrams that may be lost, repeated and reordered. It does
 * no I/O and reads no clock: the contents of datagrams and the time go in; messages, contents to send and the
 * time to come back come out. Whatever goes in has passed the seal. */
#pragma once

#include "base/containers/list.h"
#include "oob/transport/datagram/window.h"

struct reliable_terms {
    size_t mtu;
    size_t message_max;
    nanos idle;          /* the silence after which it asks for a sign of life */
    nanos stall_timeout; /* and after which it gives up */
};

struct reliable {
    struct reliable_terms terms;
    int error;     /* an errno value once it has failed */
    bool hung_up;  /* the peer has finished, and all its messages are read */
    bool closing;  /* this end is finishing, and takes no more messages */
    bool finished; /* and has said so */
    nanos heard;
    nanos doubt_ends;
    int doubt;

    struct list queue;
    size_t queued; /* bytes that are not in the window yet */
    enum { TRANSFER_NONE, TRANSFER_REQUESTED, TRANSFER_CLEARED } transfer; /* of the first in the queue */
    uint32_t offset;
    uint8_t request[REQUEST_BYTES];
    struct window window;
    uint64_t last_number;

    struct ack ack;
    unsigned unacknowledged; /* datagrams since the last acknowledgement went */
    struct held_chunk {
        enum chunk_kind kind;
        struct blob *bytes;
    } held[ACK_SPAN];

    size_t requested;      /* the length that the peer waits to send, or 0 */
    size_t missing;        /* of the message that it is sending */
    struct blob *incoming; /* that message, unless it is thrown away */
    bool clear_due;
};

void reliable_init(struct reliable *reliable, const struct reliable_terms *terms, nanos now);
void reliable_free(struct reliable *reliable);

/* Takes a reference. */
void reliable_send(struct reliable *reliable, struct blob *message);

/* Whether the peer has yet to acknowledge something, and still may. */
bool reliable_is_busy(const struct reliable *reliable);

/* Answers `requested`. How much memory goes to large messages at once is for the owner to say. */
void reliable_clear_to_send(struct reliable *reliable);

/* After the messages that have been sent, the peer is told that there will be no more. */
void reliable_close(struct reliable *reliable);

/* Something that anyone could have forged says that the peer is gone. It fails with this error unless the
 * peer shortly shows otherwise. */
void reliable_doubt(struct reliable *reliable, int error, nanos now);

/* Whether there is nothing more to send or wait for. */
bool reliable_has_ended(const struct reliable *reliable);

/* After the first, call the second until it gives NULL. The caller releases each message. */
void reliable_take(struct reliable *reliable, uint64_t number, const struct contents *contents, nanos now);
struct blob *reliable_read(struct reliable *reliable);

/* Gives the number and the contents of the next datagram to send, or 0. They last until the next call. */
uint64_t reliable_next(struct reliable *reliable, nanos now, struct contents *contents);

/* The last datagram of one that is cut short. */
uint64_t reliable_abort(struct reliable *reliable, struct contents *contents);

/* When to call reliable_next() again at the latest. */
nanos reliable_due(const struct reliable *reliable);
