/* One end of a reliable exchange of messages in datagrams that may be lost, repeated and reordered. It does
 * no I/O and reads no clock: the contents of datagrams and the time go in; messages, contents to send and the
 * time to come back come out. Whatever goes in has passed the seal. */
#pragma once

#include "base/containers/list.h"
#include "oob/transport/datagram/window.h"

struct exchange_terms {
    size_t mtu;
    size_t message_max;
    nanos idle;     /* the silence after which it asks for a sign of life */
    nanos patience; /* and after which it gives up */
};

struct exchange {
    struct exchange_terms terms;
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

    struct receipt receipt;
    unsigned unacknowledged; /* datagrams since the last receipt went */
    struct held_piece {
        enum piece_kind kind;
        struct blob *bytes;
    } held[RECEIPT_SPAN];

    size_t requested;     /* the length that the peer waits to send, or 0 */
    size_t missing;       /* of the message that it is sending */
    struct blob *arrival; /* that message, unless it is thrown away */
    bool clear_due;
};

void exchange_init(struct exchange *exchange, const struct exchange_terms *terms, nanos now);
void exchange_free(struct exchange *exchange);

/* Takes a reference. */
void exchange_send(struct exchange *exchange, struct blob *message);

/* Whether the peer has yet to acknowledge something, and still may. */
bool exchange_is_busy(const struct exchange *exchange);

/* Answers `requested`. How much memory goes to large messages at once is for the owner to say. */
void exchange_clear_to_send(struct exchange *exchange);

/* After the messages that have been sent, the peer is told that there will be no more. */
void exchange_close(struct exchange *exchange);

/* Something that anyone could have forged says that the peer is gone. It fails with this error unless the
 * peer shortly shows otherwise. */
void exchange_doubt(struct exchange *exchange, int error, nanos now);

/* Whether there is nothing more to send or wait for. */
bool exchange_has_ended(const struct exchange *exchange);

/* After the first, call the second until it gives NULL. The caller releases each message. */
void exchange_take(struct exchange *exchange, uint64_t number, const struct contents *contents, nanos now);
struct blob *exchange_read(struct exchange *exchange);

/* Gives the number and the contents of the next datagram to send, or 0. They last until the next call. */
uint64_t exchange_next(struct exchange *exchange, nanos now, struct contents *contents);

/* The last datagram of one that is cut short. */
uint64_t exchange_abort(struct exchange *exchange, struct contents *contents);

/* When to call exchange_next() again at the latest. */
nanos exchange_due(const struct exchange *exchange);
