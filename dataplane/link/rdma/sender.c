/* The writing side of the RDMA link. */
#include "dataplane/link/rdma/state.h"

#include "base/cursor.h"

#include <openssl/ssl3.h>

enum {
    PROBE_BYTES = 4096, /* the largest MTU, so that a path that drops full packets fails */
    REFERENCE_PIECE_LEAST = 128 << 10,
};

static size_t room_of(const struct rdma_link *rdma)
{
    return rc_pair_can_post(&rdma->pair) && !rdma->error ? record_writer_room(&rdma->writer) : 0;
}

static bool may_make_reference(const struct rdma_link *rdma)
{
    return rdma->references_made - rdma->references_ended < REFERENCES_MAX;
}

bool rdma_has_room(const struct rdma_link *rdma)
{
    return room_of(rdma) && may_make_reference(rdma);
}

static uint8_t *next_record(const struct rdma_link *rdma)
{
    return rdma->pair.outgoing + record_writer_offset(&rdma->writer);
}

static void post(struct rdma_link *rdma, enum record_kind kind, size_t length)
{
    struct record_header header = {(uint8_t)kind, record_reader_give_credit(&rdma->reader), (uint16_t)length};
    rdma_fail(rdma, rc_pair_write(&rdma->pair, record_writer_offset(&rdma->writer), header), NULL);
    if (kind == RECORD_BYTES || kind == RECORD_REFERENCE)
        record_writer_add(&rdma->writer, length);
}

/* It lands where the first record will, which is written after it. */
void rdma_send_probe(struct rdma_link *rdma)
{
    rdma->probe.sent = true;
    post(rdma, RECORD_PROBE, PROBE_BYTES);
}

void rdma_return_credit(struct rdma_link *rdma)
{
    if (record_reader_owes_credit(&rdma->reader) && rc_pair_can_post(&rdma->pair) && !rdma->error)
        post(rdma, RECORD_CREDIT, 0);
}

static void write_plain(struct rdma_link *rdma, struct iov_iter *from, size_t room)
{
    size_t length = MIN(from->left, room);
    iov_iter_read(from, next_record(rdma), length);
    post(rdma, RECORD_BYTES, length);
}

static void write_sealed(struct rdma_link *rdma, struct iov_iter *from, size_t room)
{
    struct content content = {SSL3_RT_APPLICATION_DATA, MIN(from->left, room - RECORD_OVERHEAD)};
    if (traffic_key_renew_if_due(&rdma->sealing) &&
        traffic_key_seal(&rdma->sealing, next_record(rdma), content, from))
        post(rdma, RECORD_BYTES, content.length + RECORD_OVERHEAD);
    else
        rdma_fail(rdma, ENOMEM, NULL);
}

static ssize_t outcome(const struct rdma_link *rdma, size_t written)
{
    return rdma->error ? -rdma->error : written ? (ssize_t)written : -EAGAIN;
}

ssize_t rdma_write(struct link *link, const struct iovec *pieces, size_t count)
{
    struct rdma_link *rdma = rdma_of(link);
    struct iov_iter from = iov_iter_over(pieces, count);
    size_t length = from.left;
    for (size_t room; from.left && (room = room_of(rdma));)
        (rdma->sealed ? write_sealed : write_plain)(rdma, &from, room);
    return outcome(rdma, length - from.left);
}

/* ---- Payloads that the peer reads where they are ---- */

bool rdma_prefers_reference(struct link *link, size_t length, size_t piece_length)
{
    const struct rdma_link *rdma = rdma_of(link);
    return length >= REFERENCE_LEAST && piece_length >= REFERENCE_PIECE_LEAST && !rdma->sealed &&
           !rdma->links->avoids_references;
}

/* No registration is cached. Only hooks on the program's allocator could tell when its pages have changed.
 * Some memory, such as a file's, may be refused, which says nothing about the next. */
struct ibv_mr *rdma_register(struct rdma_link *rdma, struct iovec memory, int access)
{
    struct rdma_links *links = rdma->links;
    if (links->avoids_references)
        return NULL;
    struct ibv_mr *region = rc_pair_register(&rdma->pair, memory, access);
    if (!region && errno == ENOMEM) {
        links->avoids_references = true;
        links->started_copying(links);
    }
    return region;
}

static bool make_reference(struct rdma_link *rdma, struct iovec piece)
{
    struct ibv_mr *region =
        piece.iov_len >= REFERENCE_LEAST ? rdma_register(rdma, piece, IBV_ACCESS_REMOTE_READ) : NULL;
    if (!region)
        return false;
    rdma->references[rdma->references_made++ % REFERENCES_MAX] =
        (struct reference){rdma->writer.written, region};
    struct cursor out = cursor_over(next_record(rdma), REFERENCE_BYTES);
    cursor_put(&out, (uintptr_t)piece.iov_base, 8);
    cursor_put(&out, region->rkey, 4);
    cursor_put(&out, piece.iov_len, 4);
    post(rdma, RECORD_REFERENCE, REFERENCE_BYTES);
    return true;
}

ssize_t rdma_write_reference(struct link *link, const struct iovec *pieces, size_t count)
{
    struct rdma_link *rdma = rdma_of(link);
    size_t written = 0;
    for (size_t i = 0; i < count && rdma_has_room(rdma); i++) {
        ssize_t step =
            make_reference(rdma, pieces[i]) ? (ssize_t)pieces[i].iov_len : rdma_write(link, &pieces[i], 1);
        written += (size_t)MAX(step, 0);
        if (step != (ssize_t)pieces[i].iov_len)
            break;
    }
    return outcome(rdma, written);
}

void rdma_end_references(struct rdma_link *rdma, uint64_t record)
{
    for (; rdma->references_ended < rdma->references_made; rdma->references_ended++) {
        struct reference *oldest = &rdma->references[rdma->references_ended % REFERENCES_MAX];
        if (oldest->record >= record)
            return;
        rc_pair_deregister(&rdma->pair, &oldest->region);
    }
}
