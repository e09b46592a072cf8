/* Carries out posted work, in steps between which anything may happen. First the later half of the bytes is
 * placed. Then the earlier half is, and the receiver is told. Last the sender is told. */
#include "state.h"

#include <string.h>
#include <time.h>

enum { HELP_EVERY = 4, RETRY_CHECK_NS = 2000000, BILLION = 1000000000 };

/* In rising order of haste. */
enum progress { IDLE, RETRYING, MOVED };

static struct {
    pthread_mutex_t holds_lock;
    size_t holds;
    pthread_t thread;
    pthread_cond_t woken;
    bool stops;
    atomic_bool has_work;
} adapter = {.holds_lock = PTHREAD_MUTEX_INITIALIZER, .woken = PTHREAD_COND_INITIALIZER};

static const struct port *own_port(const struct queue_pair *pair)
{
    return port_of(pair->verbs.context, pair->initial.port_num);
}

static bool is_routed_to(const struct queue_pair *from, const struct queue_pair *to)
{
    const struct ibv_ah_attr *route = &from->receiving.ah_attr;
    union ibv_gid gid = gid_of(own_port(to), to->receiving.ah_attr.grh.sgid_index);
    return from->receiving.dest_qp_num == to->verbs.qp_num &&
           (model.setup.roce ? !memcmp(route->grh.dgid.raw, gid.raw, sizeof gid.raw)
                             : route->dlid == own_port(to)->lid);
}

/* NULL if packets are lost. */
static struct queue_pair *reach_peer(const struct queue_pair *pair)
{
    struct queue_pair *peer = queue_pair_find(pair->receiving.dest_qp_num);
    if (!peer || (peer->verbs.state != IBV_QPS_RTR && peer->verbs.state != IBV_QPS_RTS))
        return NULL;
    require(is_routed_to(pair, peer) && is_routed_to(peer, pair), "two queue pairs name each other");
    require(pair->sending.sq_psn == peer->receiving.rq_psn, "both ends agree on the first sequence number");
    require(pair->receiving.path_mtu == peer->receiving.path_mtu, "both ends agree on the MTU");
    require(pair->sending.max_rd_atomic <= peer->receiving.max_dest_rd_atomic,
            "the peer has room for the reads");
    const struct port *one = own_port(pair);
    const struct port *other = own_port(peer);
    bool is_cabled = one->network == other->network && one->network != BLACK_HOLE;
    return is_cabled && one->active && other->active ? peer : NULL;
}

static enum progress retry(struct queue_pair *pair, struct work *work)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    int64_t now = time.tv_sec * 1000 + time.tv_nsec / 1000000;
    int64_t asked = (INT64_C(4096) << pair->sending.timeout) * (pair->sending.retry_cnt + 1) / 1000000;
    if (!work->lost_at)
        work->lost_at = now;
    if (now - work->lost_at < (model.setup.retry_ms ? model.setup.retry_ms : asked))
        return RETRYING;
    queue_pair_complete_send(pair, IBV_WC_RETRY_EXC_ERR);
    queue_pair_fail(pair);
    return MOVED;
}

static void place_half(const struct work *work, uint8_t *to, const uint8_t *from)
{
    size_t length = work->piece.length;
    if (work->stage == STAGE_POSTED) {
        memcpy(to + length / 2, from + length / 2, length - length / 2);
        return;
    }
    memcpy(to, from, length / 2);
    if (model.watched_bytes && memmem(from, length, model.watched_bytes, model.watched_bytes_length))
        model.counts.sightings++;
}

static uint8_t *remote_memory(const struct queue_pair *peer, const struct work *work, unsigned access)
{
    require(peer->initial.qp_access_flags & access, "the peer's queue pair allows the access");
    struct ibv_sge piece = {work->request.wr.rdma.remote_addr, work->piece.length,
                            work->request.wr.rdma.rkey};
    return memory_at(peer->verbs.pd, piece, access);
}

static void place_read(const struct queue_pair *pair, const struct queue_pair *peer, const struct work *work)
{
    place_half(work, memory_at(pair->verbs.pd, work->piece, IBV_ACCESS_LOCAL_WRITE),
               remote_memory(peer, work, IBV_ACCESS_REMOTE_READ));
    if (work->stage == STAGE_HALF_PLACED)
        model.counts.bytes_read += work->piece.length;
}

static void place_write(const struct queue_pair *pair, const struct queue_pair *peer, const struct work *work)
{
    bool is_inline = work->request.send_flags & IBV_SEND_INLINE;
    uint8_t *to = remote_memory(peer, work, IBV_ACCESS_REMOTE_WRITE);
    place_half(work, to, is_inline ? work->inline_bytes : memory_at(pair->verbs.pd, work->piece, 0));
    if (work->stage != STAGE_HALF_PLACED)
        return;
    model.counts.bytes_written += work->piece.length;
    if (model.alters_from && work->piece.length >= model.alters_from) {
        to[work->piece.length / 2] ^= 1;
        model.alters_from = 0;
    }
}

static void tell_receiver(struct queue_pair *peer, const struct work *work)
{
    require(peer->receives.completed < peer->receives.posted, "a write finds a posted receive");
    queue_pair_complete_receive(peer, work);
    model.counts.writes++;
}

static enum progress step(struct queue_pair *pair)
{
    if (pair->sends.completed == pair->sends.posted)
        return IDLE;
    struct work *work = &pair->works[pair->sends.completed % DEPTH_MAX];
    bool is_read = work->request.opcode == IBV_WR_RDMA_READ;
    if (is_read && model.holds_reads && work->stage == STAGE_HALF_PLACED)
        return IDLE;
    struct queue_pair *peer = reach_peer(pair);
    if (!peer)
        return retry(pair, work);
    work->lost_at = 0;
    if (work->stage == STAGE_PLACED) {
        queue_pair_complete_send(pair, IBV_WC_SUCCESS);
        return MOVED;
    }
    if (work->piece.length)
        (is_read ? place_read : place_write)(pair, peer, work);
    if (++work->stage == STAGE_PLACED && !is_read)
        tell_receiver(peer, work);
    return MOVED;
}

static enum progress step_all(void)
{
    enum progress most = IDLE;
    struct queue_pair *pair;
    LIST_FOREACH (pair, &model.queue_pairs, node) {
        enum progress progress = step(pair);
        most = progress > most ? progress : most;
    }
    adapter.has_work = most == MOVED;
    return most;
}

static void pause_between_retries(void)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + RETRY_CHECK_NS) / BILLION;
    until.tv_nsec = (until.tv_nsec + RETRY_CHECK_NS) % BILLION;
    pthread_cond_timedwait(&adapter.woken, &model.lock, &until);
}

static void *run(void *unused)
{
    lock();
    while (!adapter.stops) {
        enum progress progress = step_all();
        if (progress == IDLE) {
            pthread_cond_wait(&adapter.woken, &model.lock);
        } else if (progress == RETRYING) {
            pause_between_retries();
        } else {
            unlock();
            lock();
        }
    }
    adapter.stops = false;
    unlock();
    return unused;
}

void adapter_wake(void)
{
    adapter.has_work = true;
    pthread_cond_signal(&adapter.woken);
}

void adapter_help(void)
{
    static _Thread_local unsigned calls;
    if (!adapter.has_work || ++calls % HELP_EVERY)
        return;
    lock();
    step_all();
    unlock();
}

void adapter_hold(void)
{
    pthread_mutex_lock(&adapter.holds_lock);
    if (!adapter.holds++)
        require(!pthread_create(&adapter.thread, NULL, run, NULL), "its thread can start");
    pthread_mutex_unlock(&adapter.holds_lock);
}

void adapter_release(void)
{
    pthread_mutex_lock(&adapter.holds_lock);
    if (!--adapter.holds) {
        lock();
        adapter.stops = true;
        adapter_wake();
        unlock();
        pthread_join(adapter.thread, NULL);
    }
    pthread_mutex_unlock(&adapter.holds_lock);
}
