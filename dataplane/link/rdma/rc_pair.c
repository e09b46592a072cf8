#include "dataplane/link/rdma/rc_pair.h"

#include "base/random.h"

#include <arpa/inet.h>
#include <errno.h>
#include <sys/mman.h>

enum {
    INLINE_WISH = 192,
    SEQUENCE_MASK = (1 << 24) - 1,
    HOP_LIMIT = 64,
    ACK_TIMEOUT = 14,   /* 4.096 us times two to this power: 67 ms */
    RETRIES = 7,        /* the most there can be; for "receiver not ready" it means no limit */
    NOT_READY_WAIT = 12 /* 0.64 ms */
};

static size_t mapped_size(const struct rc_pair *pair)
{
    return 2 * pair->ring_size + RECORD_LENGTH_MAX;
}

/* A forked child does not get it, so that no page is ever copied from under the adapter. */
static int make_memory(struct rc_pair *pair)
{
    void *memory = mmap(NULL, mapped_size(pair), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return errno;
    pair->incoming = memory;
    pair->outgoing = pair->incoming + pair->ring_size;
    pair->scratch = pair->outgoing + pair->ring_size;
    if (madvise(memory, mapped_size(pair), MADV_DONTFORK))
        return errno;
    pair->incoming_region = rc_pair_register(pair, (struct iovec){pair->incoming, pair->ring_size},
                                             IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    if (!pair->incoming_region)
        return errno;
    pair->own.ring = (struct remote_memory){(uintptr_t)pair->incoming, pair->incoming_region->rkey};
    pair->own_region = rc_pair_register(
        pair, (struct iovec){pair->outgoing, pair->ring_size + RECORD_LENGTH_MAX}, IBV_ACCESS_LOCAL_WRITE);
    return pair->own_region ? 0 : errno;
}

/* No query tells how much a device can send inline, and it refuses a queue pair that asks for more. */
static int make_queue_pair(struct rc_pair *pair)
{
    for (uint32_t wish = INLINE_WISH;; wish = wish > 32 ? wish / 2 : 0) {
        struct ibv_qp_init_attr attributes = {
            .qp_type = IBV_QPT_RC,
            .send_cq = pair->member.cq,
            .recv_cq = pair->member.cq,
            .cap = {.max_send_wr = RC_SENDS,
                    .max_recv_wr = RC_RECEIVES,
                    .max_send_sge = 1,
                    .max_recv_sge = 1,
                    .max_inline_data = wish},
        };
        pair->qp = pair->device->verbs.ibv_create_qp(pair->domain, &attributes);
        pair->inline_max = attributes.cap.max_inline_data;
        if (pair->qp || !wish)
            return pair->qp ? 0 : errno;
    }
}

static int modify(struct rc_pair *pair, struct ibv_qp_attr attributes, int fields)
{
    return pair->device->verbs.ibv_modify_qp(pair->qp, &attributes, IBV_QP_STATE | fields);
}

static int prepare(struct rc_pair *pair, bool may_be_read)
{
    if (!random_fill(&pair->own.first_sequence, sizeof pair->own.first_sequence))
        return errno;
    pair->own.first_sequence &= SEQUENCE_MASK;
    pair->own.number = pair->qp->qp_num;
    struct ibv_qp_attr attributes = {
        .qp_state = IBV_QPS_INIT,
        .port_num = pair->port.number,
        .qp_access_flags = IBV_ACCESS_REMOTE_WRITE | (may_be_read ? IBV_ACCESS_REMOTE_READ : 0),
    };
    int error = modify(pair, attributes, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    for (int i = 0; i < RC_RECEIVES && !error; i++)
        error = rc_pair_receive(pair);
    return error;
}

int rc_pair_open(struct rc_pair *pair, const struct rc_setup *setup)
{
    pair->device = setup->device;
    pair->port = *setup->port;
    pair->ring_size = setup->ring_size;
    int error = completion_queue_join(setup->device, setup->poller, &pair->member);
    if (error)
        return error;
    pair->domain = pair->device->verbs.ibv_alloc_pd(setup->device->context);
    error = pair->domain ? make_memory(pair) : errno;
    if (!error)
        error = make_queue_pair(pair);
    return error ? error : prepare(pair, setup->may_be_read);
}

static struct ibv_ah_attr route_to(const struct rdma_port *own, const struct rdma_port *theirs,
                                   const struct settings *settings)
{
    struct ibv_ah_attr route = {
        .dlid = theirs->lid, .sl = (uint8_t)settings->rdma.service_level, .port_num = own->number};
    if (!own->needs_gid && !theirs->needs_gid)
        return route;
    route.is_global = 1;
    route.grh = (struct ibv_global_route){.sgid_index = own->gid_index,
                                          .hop_limit = HOP_LIMIT,
                                          .traffic_class = (uint8_t)settings->rdma.traffic_class};
    memcpy(route.grh.dgid.raw, &theirs->gid, sizeof theirs->gid);
    return route;
}

/* One read at a time is what every device can do, and all that the link asks for. */
int rc_pair_connect(struct rc_pair *pair, const struct rdma_port *their_port, const struct rc_address *theirs,
                    const struct settings *settings)
{
    struct ibv_qp_attr to_receive = {
        .qp_state = IBV_QPS_RTR,
        .ah_attr = route_to(&pair->port, their_port, settings),
        .path_mtu = MIN(pair->port.mtu, their_port->mtu),
        .dest_qp_num = theirs->number,
        .rq_psn = theirs->first_sequence & SEQUENCE_MASK,
        .max_dest_rd_atomic = 1,
        .min_rnr_timer = NOT_READY_WAIT,
    };
    struct ibv_qp_attr to_send = {
        .qp_state = IBV_QPS_RTS,
        .sq_psn = pair->own.first_sequence,
        .timeout = ACK_TIMEOUT,
        .retry_cnt = RETRIES,
        .rnr_retry = RETRIES,
        .max_rd_atomic = 1,
    };
    int error = modify(pair, to_receive,
                       IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    if (error)
        return error;
    return modify(pair, to_send,
                  IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                      IBV_QP_MAX_QP_RD_ATOMIC);
}

void rc_pair_stop(struct rc_pair *pair)
{
    if (!pair->qp)
        return;
    modify(pair, (struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, 0);
    pair->device->verbs.ibv_destroy_qp(pair->qp);
    pair->qp = NULL;
}

void rc_pair_close(struct rc_pair *pair)
{
    rc_pair_stop(pair);
    rc_pair_deregister(pair, &pair->incoming_region);
    rc_pair_deregister(pair, &pair->own_region);
    if (pair->incoming)
        munmap(pair->incoming, mapped_size(pair));
    if (pair->domain)
        pair->device->verbs.ibv_dealloc_pd(pair->domain);
    if (pair->member.queue)
        completion_queue_leave(&pair->member);
}

struct ibv_mr *rc_pair_register(struct rc_pair *pair, struct iovec memory, int access)
{
    return pair->device->verbs.ibv_reg_mr(pair->domain, memory.iov_base, memory.iov_len, access);
}

void rc_pair_deregister(struct rc_pair *pair, struct ibv_mr **region)
{
    if (*region)
        pair->device->verbs.ibv_dereg_mr(*region);
    *region = NULL;
}

/* Each is signalled, which makes the count of what is outstanding exact. An empty one has no list, since
 * some adapters take an entry's length of 0 for 2 GiB. */
static int post(struct rc_pair *pair, struct ibv_send_wr *request, struct ibv_sge piece)
{
    struct ibv_send_wr *refused;
    request->wr_id |= pair->member.work_id;
    request->send_flags |= IBV_SEND_SIGNALED;
    request->sg_list = &piece;
    request->num_sge = piece.length != 0;
    int error = ibv_post_send(pair->qp, request, &refused);
    request->sg_list = NULL;
    pair->posted += !error;
    return error;
}

int rc_pair_write(struct rc_pair *pair, size_t offset, struct record_header header)
{
    struct ibv_send_wr request = {
        .wr_id = header.kind,
        .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
        .send_flags = header.length && header.length <= pair->inline_max ? IBV_SEND_INLINE : 0,
        .imm_data = htonl(record_header_pack(header)),
        .wr.rdma = {pair->their_ring.address + offset, pair->their_ring.key},
    };
    return post(pair, &request,
                (struct ibv_sge){(uintptr_t)pair->outgoing + offset, header.length, pair->own_region->lkey});
}

int rc_pair_read(struct rc_pair *pair, struct remote_memory from, struct iovec to,
                 const struct ibv_mr *region)
{
    struct ibv_send_wr request = {
        .wr_id = WORK_READ, .opcode = IBV_WR_RDMA_READ, .wr.rdma = {from.address, from.key}};
    uint32_t key = (region ? region : pair->own_region)->lkey;
    return post(pair, &request, (struct ibv_sge){(uintptr_t)to.iov_base, (uint32_t)to.iov_len, key});
}

int rc_pair_receive(struct rc_pair *pair)
{
    struct ibv_recv_wr *refused;
    return ibv_post_recv(pair->qp, &(struct ibv_recv_wr){.wr_id = pair->member.work_id | WORK_RECEIVE},
                         &refused);
}
