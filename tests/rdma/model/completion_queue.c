/* Completion queues, each with a channel of its own. A queue holds exactly what was asked for, and keeps the
 * completions of queue pairs that have been destroyed. */
#include "state.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct channel {
    struct ibv_comp_channel verbs;
    struct completion_queue *queue;
};

static struct completion_queue *queue_of(struct ibv_cq *cq)
{
    return (struct completion_queue *)cq;
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    lock();
    if (context_of(context)->failed)
        return refuse(EIO);
    struct channel *channel = allocate(sizeof *channel);
    channel->verbs.context = context;
    channel->verbs.fd = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
    context_of(context)->users++;
    unlock();
    return &channel->verbs;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    lock();
    require(!((struct channel *)channel)->queue, "a channel is destroyed after its completion queue");
    context_of(channel->context)->users--;
    unlock();
    close(channel->fd);
    free(channel);
    return 0;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int comp_vector)
{
    lock();
    require(cqe > 0 && comp_vector == 0, "a completion queue has entries and a valid vector");
    require(channel && channel->context == context && !((struct channel *)channel)->queue,
            "a completion queue has a channel of its own");
    if (context_of(context)->failed)
        return refuse(EIO);
    struct completion_queue *queue = allocate(sizeof *queue + (size_t)cqe * sizeof *queue->entries);
    queue->verbs =
        (struct ibv_cq){.context = context, .channel = channel, .cq_context = cq_context, .cqe = cqe};
    ((struct channel *)channel)->queue = queue;
    context_of(context)->users++;
    model.counts.completion_queues++;
    unlock();
    return &queue->verbs;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    lock();
    require(!queue_of(cq)->users, "a completion queue is destroyed after its queue pairs");
    require(!queue_of(cq)->events_unacknowledged, "completion events are acknowledged, or destroying hangs");
    ((struct channel *)cq->channel)->queue = NULL;
    context_of(cq->context)->users--;
    model.counts.completion_queues--;
    unlock();
    free(cq);
    return 0;
}

void completion_add(struct ibv_cq *cq, struct completion completion)
{
    struct completion_queue *queue = queue_of(cq);
    require(queue->count < (size_t)cq->cqe, "a completion queue never overflows");
    queue->entries[(queue->first + queue->count) % (size_t)cq->cqe] = completion;
    queue->count++;
    if (queue->armed)
        eventfd_write(cq->channel->fd, 1);
    queue->armed = false;
}

int completion_poll(struct ibv_cq *cq, int capacity, struct ibv_wc *found)
{
    struct completion_queue *queue = queue_of(cq);
    if (!queue->count) {
        adapter_help();
        return 0;
    }
    int count = 0;
    lock();
    for (; count < capacity && queue->count; queue->count--) {
        const struct completion *completion = &queue->entries[queue->first++ % (size_t)cq->cqe];
        struct queue_pair *pair = queue_pair_find(completion->verbs.qp_num);
        if (pair)
            (completion->is_receive ? &pair->receives : &pair->sends)->polled++;
        found[count++] = completion->verbs;
    }
    unlock();
    return count;
}

/* What the queue holds already gives no event. */
int completion_request_event(struct ibv_cq *cq, int solicited_only)
{
    require(!solicited_only, "events are asked for all completions");
    lock();
    queue_of(cq)->armed = true;
    unlock();
    return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
    if (eventfd_read(channel->fd, &(eventfd_t){0}))
        return -1;
    lock();
    struct completion_queue *queue = ((struct channel *)channel)->queue;
    queue->events_unacknowledged++;
    model.counts.completion_events++;
    *cq = &queue->verbs;
    *cq_context = queue->verbs.cq_context;
    unlock();
    return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
    lock();
    require(nevents <= queue_of(cq)->events_unacknowledged, "a completion event is acknowledged once");
    queue_of(cq)->events_unacknowledged -= nevents;
    unlock();
}

const char *ibv_wc_status_str(enum ibv_wc_status status)
{
    return status == IBV_WC_RETRY_EXC_ERR ? "transport retry counter exceeded" : "another status";
}
