#include "dataplane/link/loan.h"

#include "base/clock.h"
#include "dataplane/layout.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SHARED_SHORTEST = 32 << 10, PAGE = 4096 };

/* An old offer may be a dead process's, whose pid is now another's. */
static const nanos OFFER_LIFE = 10 * MILLISECOND;
static const nanos HELPER_PATIENCE = MILLISECOND;
static const nanos HELPER_LIMIT = 10 * SECOND;

/* Stretches of equal length on both sides, with a spare place for cutting one in two. */
struct batch {
    size_t count;
    size_t length;
    struct iovec from[RING_OFFER_PIECES + 1];
    struct iovec to[RING_OFFER_PIECES + 1];
};

static size_t length_of(const struct iovec *pieces, size_t count)
{
    return spread_over(pieces, count).left;
}

/* The secret is read last, and the writer wipes it before it takes its memory back. So finding it shows that
 * the bytes before it were the right process's, and still on loan. */
static int copy_in(const struct lender *lender, const struct batch *batch, size_t first, size_t count)
{
    uint64_t secret = 0;
    struct iovec from[COUNT_OF(batch->from) + 1];
    struct iovec to[COUNT_OF(from)];
    memcpy(from, batch->from + first, count * sizeof *from);
    memcpy(to, batch->to + first, count * sizeof *to);
    from[count] = (struct iovec){layout_pointer(lender->secret_address), sizeof secret};
    to[count] = (struct iovec){&secret, sizeof secret};
    ssize_t copied = process_vm_readv(lender->pid, to, count + 1, from, count + 1, 0);
    if (copied < 0)
        return -errno;
    if ((size_t)copied != length_of(to, count + 1))
        return -EFAULT;
    return secret == lender->secret ? 0 : -ECONNRESET;
}

/* There may be no /proc, or one of another pid namespace, which tells of other threads by these numbers. */
static bool proc_is_ours(void)
{
    char self[16] = "";
    return readlink("/proc/self", self, sizeof self - 1) > 0 && strtol(self, NULL, 10) == getpid();
}

/* Within one user and one pid namespace only: an offer names a thread, and any of the writer's memory. */
void loan_prove(struct lender *lender, struct ring *incoming, int socket)
{
    struct ring_memory *memory = incoming->memory;
    struct ucred peer;
    socklen_t length = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &length) || peer.uid != geteuid() ||
        peer.pid != memory->pid)
        return;
    *lender = (struct lender){peer.pid, memory->secret, memory->secret_address, proc_is_ours()};
    struct batch nothing = {0};
    if (copy_in(lender, &nothing, 0, 0))
        lender->pid = 0;
    else
        atomic_store(&memory->may_lend, 1);
}

/* 'R' for a thread that runs or could, 'D' for one that waits for a page; 0 if it cannot be told. */
static char thread_state(pid_t pid, pid_t thread)
{
    char text[128];
    snprintf(text, sizeof text, "/proc/%d/task/%d/stat", pid, thread);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return syscall(SYS_tgkill, pid, thread, 0) && errno == ESRCH ? 'X' : 0;
    ssize_t length = read(fd, text, sizeof text - 1);
    close(fd);
    text[MAX(length, 0)] = '\0';
    const char *name_end = strrchr(text, ')');
    return name_end && name_end[1] ? name_end[2] : 0;
}

static bool may_be_copying(const struct lender *lender, const struct ring_offer *offer)
{
    char state = thread_state(lender->pid, atomic_load(&offer->thread));
    return atomic_load(&offer->state) == OFFER_TAKEN && (state == 'R' || state == 'D' || state == 0);
}

/* The kernel reads the list of destinations from the ring when the writer's call begins, and stops a thread
 * only between calls. So once the list is empty and the writer has been seen at rest, it can write
 * nothing. */
static void revoke_offer(const struct lender *lender, struct ring_offer *offer)
{
    for (size_t i = 0; i < RING_OFFER_PIECES; i++)
        __atomic_store_n(&offer->to[i].iov_len, 0, __ATOMIC_SEQ_CST);
    for (nanos limit = clock_now() + HELPER_LIMIT; may_be_copying(lender, offer) && clock_now() < limit;)
        sched_yield();
}

/* Whether the writer has copied its part. */
static bool settle_offer(const struct lender *lender, struct ring_offer *offer)
{
    uint32_t state = OFFER_MADE;
    if (atomic_compare_exchange_strong(&offer->state, &state, OFFER_NONE))
        return false;
    for (nanos limit = clock_now() + HELPER_PATIENCE; state == OFFER_TAKEN && clock_now() < limit;)
        state = atomic_load(&offer->state);
    if (state == OFFER_TAKEN)
        revoke_offer(lender, offer);
    return state == OFFER_DONE;
}

static void cut(struct iovec *pieces, size_t count, size_t index, size_t at)
{
    memmove(pieces + index + 1, pieces + index, (count - index) * sizeof *pieces);
    pieces[index].iov_len = at;
    pieces[index + 1].iov_base = (char *)pieces[index + 1].iov_base + at;
    pieces[index + 1].iov_len -= at;
}

/* Returns how many stretches make up the first half. */
static size_t halve(struct batch *batch)
{
    size_t index = 0;
    size_t before = batch->length / 2 / PAGE * PAGE;
    for (; index + 1 < batch->count && before >= batch->to[index].iov_len; index++)
        before -= batch->to[index].iov_len;
    if (before == 0)
        return index;
    cut(batch->from, batch->count, index, before);
    cut(batch->to, batch->count, index, before);
    batch->count++;
    return index + 1;
}

static int copy_together(const struct lender *lender, struct ring_memory *memory, struct batch *batch)
{
    struct ring_offer *offer = &memory->offer;
    size_t own = halve(batch);
    size_t offered = batch->count - own;
    memcpy(offer->from, batch->from + own, offered * sizeof *offer->from);
    memcpy(offer->to, batch->to + own, offered * sizeof *offer->to);
    atomic_store_explicit(&offer->count, (uint32_t)offered, memory_order_relaxed);
    atomic_store_explicit(&offer->expires, clock_now() + OFFER_LIFE, memory_order_relaxed);
    atomic_store_explicit(&offer->state, OFFER_MADE, memory_order_release);
    atomic_fetch_add(&memory->stirs, 1);

    int error = copy_in(lender, batch, 0, own);
    bool helped = settle_offer(lender, offer);
    return error || helped ? error : copy_in(lender, batch, own, offered);
}

int loan_fetch(const struct lender *lender, struct ring *incoming, struct spread *to, bool may_offer)
{
    struct ring_memory *memory = incoming->memory;
    if (!lender->pid)
        return -EPROTO;
    if (atomic_load(&memory->recalled))
        return -ECONNRESET;
    struct batch batch;
    batch.count = 0;
    batch.length = 0;
    for (; to->left && batch.count < RING_OFFER_PIECES && ring_front(incoming) == RING_LOAN; batch.count++) {
        struct iovec piece = spread_take(to, incoming->open.left);
        batch.to[batch.count] = piece;
        batch.from[batch.count] = (struct iovec){layout_pointer(incoming->open.address), piece.iov_len};
        batch.length += piece.iov_len;
        ring_consume(incoming, piece.iov_len);
    }
    if (may_offer && lender->may_help && batch.length >= SHARED_SHORTEST &&
        atomic_load(&memory->offer.state) != OFFER_TAKEN)
        return copy_together(lender, memory, &batch);
    return copy_in(lender, &batch, 0, batch.count);
}

void loan_help(const struct lender *reader, struct ring *outgoing)
{
    struct ring_offer *offer = &outgoing->memory->offer;
    uint32_t state = OFFER_MADE;
    if (!reader->pid || atomic_load(&offer->state) != state)
        return;
    atomic_store(&offer->thread, gettid());
    if (!atomic_compare_exchange_strong(&offer->state, &state, OFFER_TAKEN))
        return;
    size_t count = atomic_load(&offer->count);
    bool done = count <= RING_OFFER_PIECES && clock_now() < atomic_load(&offer->expires) &&
                process_vm_writev(reader->pid, offer->from, count, offer->to, count, 0) ==
                    (ssize_t)length_of(offer->from, count);
    atomic_store(&offer->state, done ? OFFER_DONE : OFFER_NONE);
}
