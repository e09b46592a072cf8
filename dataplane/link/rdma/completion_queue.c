#include "dataplane/link/rdma/completion_queue.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>

enum { MEMBERS = 15, BATCH = 16 }; /* adapters round the entries, and one more, up to a power of two */

struct completion_queue {
    struct list node;
    struct rdma_device *device;
    struct poller *poller;
    struct watch watch;
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    bool armed;
    bool visiting;
    uint64_t joins;
    size_t member_count;
    struct completion_member *members[MEMBERS];
    struct list ready;

    /* A spinning caller polls without the driver's lock, and leaves here what it found. */
    pthread_mutex_t lock;
    bool failed;
    _Atomic uint32_t found_count;
    struct ibv_wc found[BATCH];
};

static struct completion_queue *queue_of(struct watch *watch)
{
    return CONTAINER_OF(watch, struct completion_queue, watch);
}

/* A work request's id is the count of joins, the member's place, and a byte of the member's own. */
static size_t place_of(uint64_t work_id)
{
    return (size_t)(work_id >> 8 & UINT8_MAX) % MEMBERS;
}

/* A queue that cannot be polled tells each place once that its work has failed. */
static uint32_t poll_batch(struct completion_queue *queue)
{
    int count = queue->failed ? 0 : ibv_poll_cq(queue->cq, BATCH, queue->found);
    if (count >= 0)
        return (uint32_t)count;
    queue->failed = true;
    for (uint64_t place = 0; place < MEMBERS; place++)
        queue->found[place] = (struct ibv_wc){.wr_id = place << 8, .status = IBV_WC_FATAL_ERR};
    return MEMBERS;
}

static void refresh(struct watch *watch)
{
    struct completion_queue *queue = queue_of(watch);
    pthread_mutex_lock(&queue->lock);
    if (!queue->found_count)
        atomic_store_explicit(&queue->found_count, poll_batch(queue), memory_order_relaxed);
    pthread_mutex_unlock(&queue->lock);
}

void completion_queue_mark_ready(struct completion_member *member)
{
    struct completion_queue *queue = member->queue;
    if (list_empty(&queue->ready) && !queue->visiting)
        poller_mark_ready(queue->poller, &queue->watch);
    list_append_once(&queue->ready, &member->in_ready);
}

/* Some drivers leave a destroyed queue pair's completions in the queue. */
static void hand_out(struct completion_queue *queue, uint32_t count)
{
    for (const struct ibv_wc *completion = queue->found; count--; completion++) {
        struct completion_member *member = queue->members[place_of(completion->wr_id)];
        if (!member || (member->work_id >> 8 != completion->wr_id >> 8 && !queue->failed))
            continue;
        member->completed(member, (uint8_t)completion->wr_id, completion);
        completion_queue_mark_ready(member);
    }
}

void completion_queue_drain(struct completion_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    hand_out(queue, queue->found_count);
    atomic_store_explicit(&queue->found_count, 0, memory_order_relaxed);
    for (uint32_t count = BATCH; count == BATCH;) {
        count = poll_batch(queue);
        hand_out(queue, count);
    }
    pthread_mutex_unlock(&queue->lock);
}

static void take_event(struct completion_queue *queue)
{
    struct ibv_cq *cq;
    void *context;
    if (queue->device->verbs.ibv_get_cq_event(queue->channel, &cq, &context))
        return;
    queue->device->verbs.ibv_ack_cq_events(cq, 1);
    queue->armed = false;
}

/* Members that are still ready afterwards wait for the next look. */
static void visit(struct watch *watch, bool rung)
{
    struct completion_queue *queue = queue_of(watch);
    if (rung)
        take_event(queue);
    watch->words[0].idle_value = 0;
    queue->visiting = true;
    completion_queue_drain(queue);
    struct list due;
    list_init(&due);
    list_splice_after(&due, &queue->ready);
    for (struct completion_member *member; (member = list_pop(&due, struct completion_member, in_ready));)
        member->visit(member);
    queue->visiting = false;
    if (!list_empty(&queue->ready))
        poller_mark_ready(queue->poller, watch);
}

/* A request cannot be taken back, so a queue that becomes busy-polled gives one more event. */
static void want_doorbell(struct watch *watch, bool wanted)
{
    struct completion_queue *queue = queue_of(watch);
    if (wanted && !queue->armed)
        queue->armed = !ibv_req_notify_cq(queue->cq, 0);
}

static void release(struct watch *watch)
{
    struct completion_queue *queue = queue_of(watch);
    const struct verbs *verbs = &queue->device->verbs;
    if (queue->cq)
        verbs->ibv_destroy_cq(queue->cq);
    if (queue->channel)
        verbs->ibv_destroy_comp_channel(queue->channel);
    rdma_device_release(queue->device);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}

static const struct watch_calls watch_calls = {
    .visit = visit, .want_doorbell = want_doorbell, .release = release, .refresh = refresh};

static int set_up(struct completion_queue *queue)
{
    const struct verbs *verbs = &queue->device->verbs;
    struct ibv_context *context = queue->device->context;
    queue->channel = verbs->ibv_create_comp_channel(context);
    if (!queue->channel || fcntl(queue->channel->fd, F_SETFL, O_NONBLOCK))
        return errno;
    queue->cq = verbs->ibv_create_cq(context, MEMBERS * MEMBER_COMPLETIONS, NULL, queue->channel, 0);
    if (!queue->cq)
        return errno;
    struct poll_word word = {.word = &queue->found_count};
    queue->watch = (struct watch){.fd = queue->channel->fd, .calls = &watch_calls, .words = {word, word}};
    int error = ibv_req_notify_cq(queue->cq, 0);
    queue->armed = true;
    return error ? error : poller_add(queue->poller, &queue->watch) ? 0 : errno;
}

static int add_queue(struct rdma_device *device, struct poller *poller, struct completion_queue **added)
{
    struct completion_queue *queue = malloc(sizeof *queue);
    if (!queue)
        return ENOMEM;
    *queue = (struct completion_queue){.device = device, .poller = poller, .lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&queue->ready);
    device->holds++;
    int error = set_up(queue);
    if (error) {
        release(&queue->watch);
        return error;
    }
    list_append(&device->completion_queues, &queue->node);
    *added = queue;
    return 0;
}

static bool has_failed(struct completion_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    bool failed = queue->failed;
    pthread_mutex_unlock(&queue->lock);
    return failed;
}

static struct completion_queue *queue_with_room(const struct rdma_device *device)
{
    list_for_each (queue, &device->completion_queues, struct completion_queue, node)
        if (queue->member_count < MEMBERS && !has_failed(queue))
            return queue;
    return NULL;
}

int completion_queue_join(struct rdma_device *device, struct poller *poller, struct completion_member *member)
{
    struct completion_queue *queue = queue_with_room(device);
    int error = queue ? 0 : add_queue(device, poller, &queue);
    if (!queue)
        return error;
    uint64_t place = 0;
    while (queue->members[place])
        place++;
    queue->members[place] = member;
    queue->member_count++;
    member->queue = queue;
    member->cq = queue->cq;
    member->work_id = ++queue->joins << 16 | place << 8;
    list_init(&member->in_ready);
    return 0;
}

static void end_if_unused(struct completion_queue *queue)
{
    if (queue->member_count || !(queue->device->retired || has_failed(queue)))
        return;
    list_remove(&queue->node);
    poller_remove(queue->poller, &queue->watch);
}

/* Draining frees the entries that the next member will count on. */
void completion_queue_leave(struct completion_member *member)
{
    struct completion_queue *queue = member->queue;
    queue->members[place_of(member->work_id)] = NULL;
    queue->member_count--;
    list_remove(&member->in_ready);
    completion_queue_drain(queue);
    end_if_unused(queue);
}

void completion_queues_retire(struct rdma_device *device)
{
    device->retired = true;
    list_for_each (queue, &device->completion_queues, struct completion_queue, node)
        end_if_unused(queue);
    rdma_device_release(device);
}
