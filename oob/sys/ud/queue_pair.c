#include "oob/sys/ud/queue_pair.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define LAST_WORDS_TIME (100 * MILLISECOND)

/* Every receive begins with room for a routing header, whether one came or not. */
enum { GRH_BYTES = 40, GRH_SOURCE_AT = 8, IPV4_SOURCE_AT = 32, STRIDE_EXTRA = 64, COLLECTED_AT_ONCE = 16 };

static uint8_t *buffer_at(const struct queue_pair *pair, uint64_t index)
{
    return pair->buffers + index * pair->stride;
}

static size_t buffer_bytes(const struct queue_pair *pair)
{
    return 2 * (size_t)pair->depth * pair->stride;
}

static int post_receive(struct queue_pair *pair, uint64_t index)
{
    struct ibv_sge room = {(uintptr_t)buffer_at(pair, index), (uint32_t)pair->stride, pair->region->lkey};
    struct ibv_recv_wr *refused = NULL;
    return ibv_post_recv(pair->qp, &(struct ibv_recv_wr){.wr_id = index, .sg_list = &room, .num_sge = 1},
                         &refused);
}

static void complete_send(struct queue_pair *pair)
{
    handles_release(pair->handles, pair->in_use[pair->completed++ % pair->depth]);
}

/* ---- Starting, and starting again. These return 0 or an errno value. ---- */

static int enter(struct queue_pair *pair, enum ibv_qp_state state, int fields)
{
    struct ibv_qp_attr attributes = {
        .qp_state = state, .qkey = pair->address.qkey, .port_num = pair->address.port};
    return pair->adapter->verbs.ibv_modify_qp(pair->qp, &attributes, IBV_QP_STATE | fields);
}

static int start(struct queue_pair *pair)
{
    int error = enter(pair, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    for (uint32_t index = 0; index < pair->depth && !error; index++)
        error = post_receive(pair, index);
    if (!error)
        error = enter(pair, IBV_QPS_RTR, 0);
    if (!error)
        error = enter(pair, IBV_QPS_RTS, IBV_QP_SQ_PSN);
    return error ? error : ibv_req_notify_cq(pair->receive_cq, 0);
}

/* One failed request stops a queue pair, as when its link is down. It keeps its number through a reset, and
 * what was on its way counts as lost. */
void queue_pair_restart(struct queue_pair *pair)
{
    if (enter(pair, IBV_QPS_RESET, 0))
        return;
    struct ibv_wc completion;
    while (ibv_poll_cq(pair->receive_cq, 1, &completion) > 0 ||
           ibv_poll_cq(pair->send_cq, 1, &completion) > 0)
        continue;
    while (pair->completed < pair->posted)
        complete_send(pair);
    pair->lent = -1;
    pair->broken = start(pair) != 0;
}

/* ---- Sending ---- */

static void collect_sends(struct queue_pair *pair)
{
    struct ibv_wc completions[COLLECTED_AT_ONCE];
    int count = ibv_poll_cq(pair->send_cq, COLLECTED_AT_ONCE, completions);
    for (int i = 0; i < count && pair->completed < pair->posted; i++) {
        pair->broken |= completions[i].status != IBV_WC_SUCCESS;
        complete_send(pair);
    }
}

/* A completion tells the sender's address but for its qkey, so that goes as immediate data. */
int queue_pair_send(struct queue_pair *pair, const struct ib_address *to, const uint8_t *bytes, size_t length)
{
    collect_sends(pair);
    if (pair->broken && pair->lent < 0)
        queue_pair_restart(pair);
    if (pair->broken || pair->posted - pair->completed == pair->depth)
        return 0;
    struct handle *handle = NULL;
    int error = handles_hold(pair->handles, to, &handle);
    if (error)
        return error;

    uint8_t *buffer = memcpy(buffer_at(pair, pair->depth + pair->posted % pair->depth), bytes, length);
    struct ibv_send_wr request = {
        .sg_list = &(struct ibv_sge){(uintptr_t)buffer, (uint32_t)length, pair->region->lkey},
        .num_sge = 1,
        .opcode = IBV_WR_SEND_WITH_IMM,
        .imm_data = htobe32(pair->address.qkey),
        .wr.ud = {handle->ah, to->queue_pair, to->qkey}};
    struct ibv_send_wr *refused = NULL;
    pair->in_use[pair->posted++ % pair->depth] = handle;
    pair->broken = ibv_post_send(pair->qp, &request, &refused) != 0;
    return 0;
}

/* ---- Receiving ---- */

static struct ib_address sender_of(const struct queue_pair *pair, const struct ibv_wc *completion)
{
    const uint8_t *header = buffer_at(pair, completion->wr_id);
    struct ib_address from = {.queue_pair = completion->src_qp,
                              .qkey = be32toh(completion->imm_data),
                              .lid = pair->address.lid ? completion->slid : 0};
    if (pair->adapter->over_ipv4) {
        memset(from.gid + 10, 0xff, 2);
        memcpy(from.gid + 12, header + IPV4_SOURCE_AT, 4);
    } else if (completion->wc_flags & IBV_WC_GRH) {
        memcpy(from.gid, header + GRH_SOURCE_AT, GID_BYTES);
    }
    return from;
}

/* One that is not Railhead's comes out empty. */
bool queue_pair_receive(struct queue_pair *pair, struct datagram *datagram)
{
    if (pair->lent >= 0)
        pair->broken |= post_receive(pair, (uint64_t)pair->lent) != 0;
    pair->lent = -1;
    struct ibv_wc completion;
    bool came = ibv_poll_cq(pair->receive_cq, 1, &completion) > 0;
    pair->broken |= came && completion.status != IBV_WC_SUCCESS;
    if (pair->broken) {
        queue_pair_restart(pair);
        return false;
    }
    if (!came)
        return false;
    pair->lent = (int64_t)completion.wr_id;
    bool ours = completion.wc_flags & IBV_WC_WITH_IMM && completion.byte_len >= GRH_BYTES;
    *datagram = (struct datagram){.path.ib = sender_of(pair, &completion),
                                  .bytes = buffer_at(pair, completion.wr_id) + GRH_BYTES,
                                  .length = ours ? completion.byte_len - GRH_BYTES : 0};
    return true;
}

void queue_pair_rearm(struct queue_pair *pair)
{
    const struct verbs *verbs = &pair->adapter->verbs;
    struct ibv_cq *queue = NULL;
    void *context = NULL;
    if (verbs->ibv_get_cq_event(pair->channel, &queue, &context))
        return;
    verbs->ibv_ack_cq_events(queue, 1);
    pair->broken |= ibv_req_notify_cq(queue, 0) != 0;
}

/* ---- Opening and closing. The first two are false, with errno, on failure. ---- */

/* A forked child gets none of the pages, so that this process keeps the very ones that the device writes
 * to. */
static bool make_buffers(struct queue_pair *pair)
{
    void *memory = mmap(NULL, buffer_bytes(pair), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return false;
    pair->buffers = memory;
    pair->in_use = calloc(pair->depth, sizeof *pair->in_use);
    if (!pair->in_use || madvise(memory, buffer_bytes(pair), MADV_DONTFORK))
        return false;
    pair->region = pair->adapter->verbs.ibv_reg_mr(pair->adapter->domain, memory, buffer_bytes(pair),
                                                   IBV_ACCESS_LOCAL_WRITE);
    return pair->region;
}

static bool make_queues(struct queue_pair *pair)
{
    const struct adapter *adapter = pair->adapter;
    const struct verbs *verbs = &adapter->verbs;
    pair->channel = verbs->ibv_create_comp_channel(adapter->context);
    if (!pair->channel || fcntl(pair->channel->fd, F_SETFL, O_NONBLOCK))
        return false;
    pair->receive_cq = verbs->ibv_create_cq(adapter->context, (int)pair->depth, NULL, pair->channel, 0);
    if (!pair->receive_cq)
        return false;
    pair->send_cq = verbs->ibv_create_cq(adapter->context, (int)pair->depth, NULL, NULL, 0);
    if (!pair->send_cq)
        return false;
    struct ibv_qp_init_attr attributes = {
        .send_cq = pair->send_cq,
        .recv_cq = pair->receive_cq,
        .cap = {.max_send_wr = pair->depth, .max_recv_wr = pair->depth, .max_send_sge = 1, .max_recv_sge = 1},
        .qp_type = IBV_QPT_UD,
        .sq_sig_all = 1};
    pair->qp = verbs->ibv_create_qp(adapter->domain, &attributes);
    return pair->qp;
}

/* Buffers and queues both count as locked memory. The kernel says EPERM if the limit is 0. */
static rh_status explain(const struct queue_pair *pair, int error, rh_error *why)
{
    struct rlimit limit;
    if ((error != ENOMEM && error != EPERM) || getrlimit(RLIMIT_MEMLOCK, &limit) ||
        limit.rlim_cur == RLIM_INFINITY)
        return error_set_errno(why, error, "cannot make a queue pair on %s", pair->adapter->name);
    return error_set(
        why, RH_LIMIT,
        "the limit on locked memory, %ju KiB, is too low: the buffers on %s alone take %zu KiB; raise "
        "it (ulimit -l), or lower ud.buffers",
        (uintmax_t)limit.rlim_cur / 1024, pair->adapter->name, buffer_bytes(pair) / 1024);
}

rh_status queue_pair_open(struct queue_pair *pair, struct handles *handles, const struct settings *settings,
                          rh_error *why)
{
    struct adapter *adapter = handles->adapter;
    *pair = (struct queue_pair){.adapter = adapter,
                                .handles = handles,
                                .address = adapter->address,
                                .depth = (uint32_t)settings->ud.buffers,
                                .stride = adapter->mtu + STRIDE_EXTRA,
                                .lent = -1};
    pair->address.qkey = (uint32_t)settings->ud.qkey;
    if (!make_buffers(pair) || !make_queues(pair))
        return explain(pair, errno, why);
    pair->address.queue_pair = pair->qp->qp_num;
    int error = start(pair);
    return error ? error_set_errno(why, error, "cannot start a queue pair on %s", adapter->name) : RH_OK;
}

void queue_pair_close(struct queue_pair *pair)
{
    if (!pair->adapter)
        return;
    const struct verbs *verbs = &pair->adapter->verbs;
    nanos deadline = clock_now() + LAST_WORDS_TIME;
    for (; pair->completed < pair->posted && !pair->broken && clock_now() < deadline; sched_yield())
        collect_sends(pair);
    if (pair->qp)
        verbs->ibv_destroy_qp(pair->qp);
    while (pair->completed < pair->posted)
        complete_send(pair);
    if (pair->send_cq)
        verbs->ibv_destroy_cq(pair->send_cq);
    if (pair->receive_cq)
        verbs->ibv_destroy_cq(pair->receive_cq);
    if (pair->channel)
        verbs->ibv_destroy_comp_channel(pair->channel);
    if (pair->region)
        verbs->ibv_dereg_mr(pair->region);
    if (pair->buffers)
        munmap(pair->buffers, buffer_bytes(pair));
    free(pair->in_use);
}
