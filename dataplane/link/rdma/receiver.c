/* The reading side of the RDMA link. The steps here return 0 to go on, or a negated errno. */
#include "dataplane/link/rdma/state.h"

#include "base/cursor.h"

#include <openssl/err.h>

enum { DIRECT_LEAST = 1024 }; /* a shorter record is opened in place, and copied */

bool rdma_has_input(const struct rdma_link *rdma)
{
    const struct fetch *fetch = &rdma->fetch;
    if (rdma->error || rdma->unread.iov_len)
        return true;
    if (!fetch->left)
        return record_reader_front(&rdma->reader);
    return fetch->state == FETCH_DONE || (fetch->state == FETCH_IDLE && rc_pair_can_post(&rdma->pair));
}

static struct iovec next_piece(struct iov_iter to)
{
    return iov_iter_next(&to);
}

static int give_unread(struct rdma_link *rdma, struct iov_iter *to)
{
    size_t length = MIN(rdma->unread.iov_len, to->left);
    iov_iter_write(to, rdma->unread.iov_base, length);
    rdma->unread = (struct iovec){iov_offset(rdma->unread.iov_base, length), rdma->unread.iov_len - length};
    if (!rdma->unread.iov_len && rdma->unread_is_in_ring) {
        rdma->unread_is_in_ring = false;
        record_reader_consume(&rdma->reader);
    }
    return 0;
}

/* Whoever is on the fabric might write to the ring, so a record leaves it before it is checked. */
static int open_record(struct rdma_link *rdma, const uint8_t *bytes, size_t length, struct iov_iter *to)
{
    uint8_t *record = memcpy(rdma->pair.scratch, bytes, length);
    record_reader_consume(&rdma->reader);
    struct iovec piece = next_piece(*to);
    bool direct =
        length >= DIRECT_LEAST && piece.iov_len >= length - RECORD_OVERHEAD && !rdma->link.reads_into_region;
    uint8_t *plain = direct ? piece.iov_base : record + RECORD_HEADER;
    struct content content;
    if (!traffic_key_renew_if_due(&rdma->opening) ||
        !traffic_key_open(&rdma->opening, record, length, plain, &content)) {
        ERR_clear_error(); /* this may be the application's thread */
        return rdma_reject(rdma, "a record was altered on its way");
    }
    if (direct)
        iov_iter_take(to, content.length);
    else
        rdma->unread = (struct iovec){plain, content.length};
    return 0;
}

/* ---- References ---- */

static int begin_fetch(struct rdma_link *rdma, const uint8_t *bytes, size_t length)
{
    struct cursor in = cursor_over(bytes, length);
    struct fetch fetch = {.from.address = cursor_get(&in, 8)};
    fetch.from.key = (uint32_t)cursor_get(&in, 4);
    fetch.left = cursor_get(&in, 4);
    if (rdma->sealed || length != REFERENCE_BYTES || !fetch.left)
        return rdma_reject(rdma, "a malformed reference");
    rdma->fetch = fetch;
    return 0;
}

static int post_read(struct rdma_link *rdma, struct iovec piece)
{
    struct fetch *fetch = &rdma->fetch;
    if (!rc_pair_can_post(&rdma->pair))
        return -EAGAIN;
    fetch->to = (struct iovec){piece.iov_base, MIN(piece.iov_len, fetch->left)};
    if (rdma->link.may_read_later && !fetch->copies && fetch->to.iov_len >= REFERENCE_LEAST) {
        fetch->region = rdma_register(rdma, fetch->to, IBV_ACCESS_LOCAL_WRITE);
        fetch->copies = !fetch->region;
    }
    if (!fetch->region)
        fetch->to = (struct iovec){rdma->pair.scratch, MIN(fetch->left, RECORD_LENGTH_MAX)};
    rdma->link.is_reading = fetch->region;
    fetch->state = FETCH_POSTED;
    return rdma_fail(rdma, rc_pair_read(&rdma->pair, fetch->from, fetch->to, fetch->region), NULL);
}

static int finish_read(struct rdma_link *rdma, struct iov_iter *to)
{
    struct fetch *fetch = &rdma->fetch;
    if (fetch->region) {
        struct iovec filled = iov_iter_take(to, fetch->to.iov_len);
        if (filled.iov_base != fetch->to.iov_base || filled.iov_len != fetch->to.iov_len) {
            to->left += filled.iov_len;
            return rdma_reject(rdma, "a payload's destination changed while it was being read");
        }
        rc_pair_deregister(&rdma->pair, &fetch->region);
        rdma->link.is_reading = false;
    } else {
        rdma->unread = fetch->to;
    }
    fetch->state = FETCH_IDLE;
    fetch->from.address += fetch->to.iov_len;
    fetch->left -= fetch->to.iov_len;
    if (!fetch->left)
        record_reader_consume(&rdma->reader);
    return 0;
}

/* A read ends before a fetch starts, so that the caller can say where the payload belongs. */
static int fetch_step(struct rdma_link *rdma, struct iov_iter *to, bool is_first)
{
    if (rdma->error)
        return -rdma->error;
    if (rdma->fetch.state == FETCH_DONE)
        return finish_read(rdma, to);
    if (rdma->fetch.state == FETCH_POSTED)
        return -EINPROGRESS;
    return is_first ? post_read(rdma, next_piece(*to)) : -EAGAIN;
}

/* ---- The stream ---- */

static int step(struct rdma_link *rdma, struct iov_iter *to, bool is_first)
{
    if (rdma->is_corrupt)
        return -rdma->error;
    if (rdma->unread.iov_len)
        return give_unread(rdma, to);
    if (rdma->fetch.left)
        return fetch_step(rdma, to, is_first);
    const struct record_header *front = record_reader_front(&rdma->reader);
    if (!front)
        return rdma->error ? -rdma->error : -EAGAIN;
    uint8_t *bytes = rdma->pair.incoming + record_reader_offset(&rdma->reader);
    if (front->kind == RECORD_REFERENCE)
        return begin_fetch(rdma, bytes, front->length);
    if (rdma->sealed)
        return open_record(rdma, bytes, front->length, to);
    rdma->unread = (struct iovec){bytes, front->length};
    rdma->unread_is_in_ring = true;
    return 0;
}

ssize_t rdma_read(struct link *link, const struct iovec *pieces, size_t count)
{
    struct rdma_link *rdma = rdma_of(link);
    if (!rdma_has_input(rdma))
        completion_queue_drain(rdma->pair.member.queue);
    struct iov_iter to = iov_iter_over(pieces, count);
    size_t capacity = to.left;
    int error = 0;
    while (to.left && !error)
        error = step(rdma, &to, to.left == capacity);
    rdma_return_credit(rdma);
    return to.left < capacity ? (ssize_t)(capacity - to.left) : error;
}
