/* A link is the byte stream under one rail, and all the I/O that the data plane does. Whoever made the link
 * watches it, and calls dataplane_readable() and dataplane_writable(). The data plane owns it from
 * dataplane_attach() until it calls close. Nothing here blocks. */
#pragma once

#include "base/channel.h"
#include "base/clock.h"
#include "base/text.h"

struct link;

/* What the layer below knows about delivery, which shows a dead path even when the peer is stopped. */
struct link_health {
    uint64_t delivered; /* grows while the peer's host takes bytes */
    bool outstanding;   /* it has room for bytes that it has not taken */
    bool idle;          /* it has taken everything */
    nanos silence;      /* since anything came from it */
    nanos round_trip;   /* the best seen */
    uint64_t retransmits;
};

/* Whole frames that lie in a link's own buffer. */
struct link_frames {
    struct iovec bytes;
    uint64_t end; /* the rail's count of frames given, after the last of them */
};

/* For a link whose buffer both sides can reach. Frames are written and read there, and need no other copy. */
struct link_in_place {
    /* Room for at least so many bytes, or nothing. Only commit() may follow, for that many or more. */
    struct iovec (*reserve)(struct link *link, size_t least);
    void (*commit)(struct link *link, size_t length, uint64_t end);

    /* Gives out, oldest first and each once, all that was committed and that the peer may not have taken. */
    bool (*next_unread)(struct link *link, struct link_frames *frames);

    /* The length of the frames that come next, which stay until consume(); or a negated errno; or 0, and only
     * then may read() be called. */
    ssize_t (*peek)(struct link *link, const uint8_t **frames);
    void (*consume)(struct link *link);
};

struct link_kind {
    const char *name;
    size_t full_burst; /* the bytes that are worth holding back for one write; 0 for the usual */

    /* As channel_read() and channel_write(). A read may also give -EINPROGRESS, while bytes are fetched. */
    ssize_t (*read)(struct link *link, const struct iovec *pieces, size_t count);
    ssize_t (*write)(struct link *link, const struct iovec *pieces, size_t count);

    /* Optional: whether a payload in such pieces should go by reference, and a write that passes only their
     * addresses. The peer then reads them where they are, by cross-memory attach or by RDMA, at any time
     * until it acknowledges them or the link is closed. Unless closing revokes them at once, the peer finds
     * out only after its copy, and leaves zeros where the bytes were to go. */
    bool (*prefers_reference)(struct link *link, size_t length, size_t piece_length);
    ssize_t (*write_reference)(struct link *link, const struct iovec *pieces, size_t count);
    bool revokes_references;

    const struct link_in_place *in_place; /* optional */

    /* Optional: passes a file of shared memory to the peer, who may never get it. False if it cannot now. */
    bool (*share)(struct link *link, int fd);

    /* Whether dataplane_writable() is wanted. It is asked for anew each time that it has come. */
    void (*await_room)(struct link *link, bool wanted);

    struct link_health (*health)(struct link *link);

    /* Optional: from now on the layer below probes the path while it is idle, and fails if that is silent. */
    void (*keep_alive)(struct link *link);

    /* Appends its actual options. */
    void (*describe)(struct link *link, struct text *text);

    void (*close)(struct link *link);
};

struct link {
    const struct link_kind *kind;
    struct path path;
    struct rail *rail;
    const char *failure; /* optional: says more than the errno of a failed read */

    /* The caller sets these for the next read. */
    bool reads_into_region; /* so the program may see each byte as soon as it is written */
    bool may_read_later;    /* into the first piece, which it then passes again until that is done */

    bool is_reading; /* into such a piece, which only closing the link stops */
};
