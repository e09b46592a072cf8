/* Reliable queue pairs: their states, and the work that is posted to them. */
#include "state.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { POISON = 0xa5, SEQUENCE_END = 1 << 24, TIMER_END = 32, RETRIES_END = 8 };

static struct queue_pair *pair_of(struct ibv_qp *qp)
{
    return (struct queue_pair *)qp;
}

struct queue_pair *queue_pair_find(uint32_t number)
{
    struct queue_pair *pair;
    LIST_FOREACH (pair, &model.queue_pairs, node)
        if (pair->verbs.qp_num == number)
            return pair;
    return NULL;
}

static void count_uses(struct ibv_qp *qp, size_t change)
{
    ((struct domain *)qp->pd)->users += change;
    ((struct completion_queue *)qp->send_cq)->users += change;
    ((struct completion_queue *)qp->recv_cq)->users += change;
    model.counts.queue_pairs += change;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    const struct ibv_qp_init_attr *asked = qp_init_attr;
    const struct ibv_qp_cap *limits = &asked->cap;
    lock();
    require(asked->qp_type == IBV_QPT_RC && !asked->srq, "a queue pair is reliable, with its own receives");
    require(asked->send_cq->context == pd->context && asked->recv_cq->context == pd->context,
            "a queue pair and its completion queues are on one device");
    if (context_of(pd->context)->failed)
        return refuse(EIO);
    if (limits->max_inline_data > INLINE_MAX || limits->max_send_wr > DEPTH_MAX ||
        limits->max_recv_wr > DEPTH_MAX || limits->max_send_sge > 1 || limits->max_recv_sge > 1)
        return refuse(EINVAL);
    struct queue_pair *pair = allocate(sizeof *pair);
    pair->verbs = (struct ibv_qp){.context = pd->context,
                                  .pd = pd,
                                  .send_cq = asked->send_cq,
                                  .recv_cq = asked->recv_cq,
                                  .qp_num = ++model.last_number,
                                  .qp_type = IBV_QPT_RC};
    pair->limits = *limits;
    LIST_INSERT_HEAD(&model.queue_pairs, pair, node);
    count_uses(&pair->verbs, 1);
    unlock();
    return &pair->verbs;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    lock();
    LIST_REMOVE(pair_of(qp), node);
    event_forget(pair_of(qp));
    count_uses(qp, (size_t)-1);
    unlock();
    free(qp);
    return 0;
}

/* ---- Completing ---- */

/* Only these fields of a failure are defined. */
static struct completion blank(const struct queue_pair *pair, uint64_t id, enum ibv_wc_status status)
{
    struct completion completion = {0};
    memset(&completion.verbs, POISON, sizeof completion.verbs);
    completion.verbs.wr_id = id;
    completion.verbs.status = status;
    completion.verbs.qp_num = pair->verbs.qp_num;
    return completion;
}

void queue_pair_complete_send(struct queue_pair *pair, enum ibv_wc_status status)
{
    const struct ibv_send_wr *request = &pair->works[pair->sends.completed++ % DEPTH_MAX].request;
    struct completion completion = blank(pair, request->wr_id, status);
    if (status == IBV_WC_SUCCESS)
        completion.verbs.opcode = request->opcode == IBV_WR_RDMA_READ ? IBV_WC_RDMA_READ : IBV_WC_RDMA_WRITE;
    completion_add(pair->verbs.send_cq, completion);
}

/* Without a write it is flushed. */
void queue_pair_complete_receive(struct queue_pair *pair, const struct work *write)
{
    uint64_t id = pair->receive_ids[pair->receives.completed++ % DEPTH_MAX];
    struct completion completion = blank(pair, id, write ? IBV_WC_SUCCESS : IBV_WC_WR_FLUSH_ERR);
    completion.is_receive = true;
    if (write) {
        completion.verbs.opcode = IBV_WC_RECV_RDMA_WITH_IMM;
        completion.verbs.wc_flags = IBV_WC_WITH_IMM;
        completion.verbs.imm_data = write->request.imm_data;
        completion.verbs.byte_len = write->piece.length;
    }
    completion_add(pair->verbs.recv_cq, completion);
}

void queue_pair_fail(struct queue_pair *pair)
{
    pair->verbs.state = IBV_QPS_ERR;
    while (pair->sends.completed < pair->sends.posted)
        queue_pair_complete_send(pair, IBV_WC_WR_FLUSH_ERR);
    while (pair->receives.completed < pair->receives.posted)
        queue_pair_complete_receive(pair, NULL);
}

/* ---- States ---- */

static void enter_initial(struct queue_pair *pair, const struct ibv_qp_attr *attr, int mask)
{
    require(mask == (IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
            "the way to INIT has exactly its attributes");
    require(port_of(pair->verbs.context, attr->port_num) && !attr->pkey_index,
            "the port and partition exist");
    pair->initial = *attr;
}

static void enter_receiving(struct queue_pair *pair, const struct ibv_qp_attr *attr, int mask)
{
    const struct ibv_ah_attr *route = &attr->ah_attr;
    bool roce = model.setup.roce;
    require(mask == (IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                     IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
            "the way to RTR has exactly its attributes");
    require(route->port_num == pair->initial.port_num, "a route starts at the queue pair's port");
    require(roce ? route->is_global && route->grh.hop_limit && route->grh.sgid_index < GIDS : route->dlid,
            "a route has a GID on RoCE, and a LID on InfiniBand");
    require(attr->path_mtu >= IBV_MTU_256 && attr->path_mtu <= (roce ? IBV_MTU_1024 : IBV_MTU_4096),
            "the path's MTU fits the port");
    require(attr->rq_psn < SEQUENCE_END && attr->min_rnr_timer < TIMER_END &&
                attr->max_dest_rd_atomic <= READS_MAX,
            "the attributes for RTR are within bounds");
    pair->receiving = *attr;
}

static void enter_sending(struct queue_pair *pair, const struct ibv_qp_attr *attr, int mask)
{
    require(mask == (IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                     IBV_QP_MAX_QP_RD_ATOMIC),
            "the way to RTS has exactly its attributes");
    require(attr->sq_psn < SEQUENCE_END && attr->timeout < TIMER_END && attr->retry_cnt < RETRIES_END &&
                attr->rnr_retry < RETRIES_END && attr->max_rd_atomic <= READS_MAX,
            "the attributes for RTS are within bounds");
    pair->sending = *attr;
}

static int modify(struct queue_pair *pair, const struct ibv_qp_attr *attr, int mask)
{
    if (context_of(pair->verbs.context)->failed)
        return EIO;
    if (attr->qp_state == IBV_QPS_ERR) {
        require(mask == IBV_QP_STATE, "the way to the error state has no attributes");
        queue_pair_fail(pair);
        return 0;
    }
    if (pair->verbs.state == IBV_QPS_ERR)
        return EINVAL;
    require(attr->qp_state == pair->verbs.state + 1 && attr->qp_state <= IBV_QPS_RTS,
            "a queue pair goes through INIT and RTR to RTS");
    if (attr->qp_state == IBV_QPS_INIT)
        enter_initial(pair, attr, mask);
    else if (attr->qp_state == IBV_QPS_RTR)
        enter_receiving(pair, attr, mask);
    else
        enter_sending(pair, attr, mask);
    pair->verbs.state = attr->qp_state;
    adapter_wake();
    return 0;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    lock();
    int error = modify(pair_of(qp), attr, attr_mask);
    unlock();
    return error;
}

/* ---- Posting ---- */

static void check_send(const struct queue_pair *pair, const struct ibv_send_wr *request)
{
    bool is_read = request->opcode == IBV_WR_RDMA_READ;
    require(pair->verbs.state >= IBV_QPS_RTS, "nothing is sent before RTS");
    require(pair->sends.posted - pair->sends.polled < pair->limits.max_send_wr,
            "a send queue never overflows");
    require(is_read || request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM, "work is a read, or a write with data");
    require(request->send_flags & IBV_SEND_SIGNALED, "all work is signalled");
    require((uint32_t)request->num_sge <= pair->limits.max_send_sge, "a list fits the queue pair");
    require(!request->num_sge || request->sg_list->length, "no entry of a list is empty, which means 2 GiB");
    require(!is_read || pair->sending.max_rd_atomic, "max_rd_atomic allows a read");
    require(!(request->send_flags & IBV_SEND_INLINE) ||
                (!is_read && request->num_sge && request->sg_list->length <= pair->limits.max_inline_data),
            "inline data is written, and fits the queue pair");
}

int queue_pair_post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
    (void)refused;
    struct queue_pair *pair = pair_of(qp);
    lock();
    for (; request; request = request->next) {
        check_send(pair, request);
        struct work *work = &pair->works[pair->sends.posted++ % DEPTH_MAX];
        *work = (struct work){.request = *request};
        if (request->num_sge)
            work->piece = *request->sg_list;
        if (request->send_flags & IBV_SEND_INLINE) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
            memcpy(work->inline_bytes, (const void *)(uintptr_t)work->piece.addr, work->piece.length);
    }
    if (qp->state == IBV_QPS_ERR)
        queue_pair_fail(pair);
    adapter_wake();
    unlock();
    return 0;
}

int queue_pair_post_receive(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **refused)
{
    (void)refused;
    struct queue_pair *pair = pair_of(qp);
    lock();
    require(qp->state != IBV_QPS_RESET, "no receive is posted before INIT");
    for (; request; request = request->next) {
        require(pair->receives.posted - pair->receives.polled < pair->limits.max_recv_wr,
                "a receive queue never overflows");
        pair->receive_ids[pair->receives.posted++ % DEPTH_MAX] = request->wr_id;
    }
    if (qp->state == IBV_QPS_ERR)
        queue_pair_fail(pair);
    unlock();
    return 0;
}
