/* What the files of the RDMA link share. */
#pragma once

#include "base/error.h"
#include "dataplane/link/rdma/rdma.h"

#include <errno.h>

enum {
    RECORD_OVERHEAD = RECORD_HEADER + RECORD_TRAILER, /* of sealing */
    REFERENCE_BYTES = 16,                             /* address:8 key:4 length:4 */
    REFERENCE_LEAST = 16 << 10, /* below the smallest fragment that a slow rail is given */
    REFERENCES_MAX = 4,         /* so that little of the program's memory is pinned */
};

/* A payload that the peer has been told to read where it is. */
struct reference {
    uint64_t record;
    struct ibv_mr *region;
};

/* The reading of one of the peer's references, a part at a time. */
struct fetch {
    enum { FETCH_IDLE, FETCH_POSTED, FETCH_DONE } state;
    struct remote_memory from;
    size_t left;
    bool copies; /* through the scratch memory, since the destination could not be registered */
    struct iovec to;
    struct ibv_mr *region;
};

struct rdma_link {
    struct link link;
    struct rc_pair pair;
    struct rdma_links *links;
    void *owner;
    int error;       /* an errno value, for good */
    bool is_corrupt; /* so what has arrived is not to be read either */
    bool sealed;
    bool wants_room;

    struct {
        bool sent;
        bool completed;
        bool heard;
    } probe;

    struct record_writer writer;
    struct traffic_key sealing;
    struct reference references[REFERENCES_MAX];
    uint64_t references_made;
    uint64_t references_ended;

    struct record_reader reader;
    struct traffic_key opening;
    struct iovec unread; /* of the front record, or in the scratch memory */
    bool unread_is_in_ring;
    struct fetch fetch;
};

static inline struct rdma_link *rdma_of(struct link *link)
{
    return CONTAINER_OF(link, struct rdma_link, link);
}

/* Only the first failure is kept. An error of 0 is none. Returns the link's, negated. */
static inline int rdma_fail(struct rdma_link *rdma, int error, const char *cause)
{
    if (error && !rdma->error) {
        rdma->error = error;
        rdma->link.failure = cause ? cause : errno_text(error);
        completion_queue_mark_ready(&rdma->pair.member);
    }
    return -rdma->error;
}

static inline int rdma_reject(struct rdma_link *rdma, const char *cause)
{
    rdma->is_corrupt = true;
    return rdma_fail(rdma, EPROTO, cause);
}

/* ---- sender.c ---- */

ssize_t rdma_write(struct link *link, const struct iovec *pieces, size_t count);
bool rdma_prefers_reference(struct link *link, size_t length, size_t piece_length);
ssize_t rdma_write_reference(struct link *link, const struct iovec *pieces, size_t count);
bool rdma_has_room(const struct rdma_link *rdma);
void rdma_send_probe(struct rdma_link *rdma);
void rdma_return_credit(struct rdma_link *rdma);

/* Ends the registrations of the references that lie before this record. */
void rdma_end_references(struct rdma_link *rdma, uint64_t record);

/* Registers the program's memory for one transfer. NULL if it has to be copied instead. */
struct ibv_mr *rdma_register(struct rdma_link *rdma, struct iovec memory, int access);

/* ---- receiver.c ---- */

ssize_t rdma_read(struct link *link, const struct iovec *pieces, size_t count);
bool rdma_has_input(const struct rdma_link *rdma);
