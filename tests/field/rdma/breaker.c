/* Moves queue pairs that are in use to the error state, until as many as $BREAKS says were rails on both
 * sides, and prints that count. The linker sends the library's look-ups in libibverbs through here. It serves
 * a rank with one RDMA rail, whose calls the context's lock puts in order. */
#include "../ranks/rank.h"

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* The first post is the probe. The spread is prime, so that the errors fall on all kinds of work. */
enum { POSTS_LEAST = 2, POSTS_SPREAD = 41 };

__typeof__(dlsym) __real_dlsym, __wrap_dlsym;

static __typeof__(ibv_create_qp) *real_create_qp;
static __typeof__(ibv_modify_qp) *real_modify_qp;
static __typeof__(ibv_post_send) *real_post_send;
static __typeof__(ibv_poll_cq) *real_poll_cq;

static long breaks;
static long rails_broken;
static long posts_left;

/* Of the newest queue pair. A waiter polls without the context's lock. */
static _Atomic uint32_t pair_number;
static atomic_long records_received;

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *found)
{
    int count = real_poll_cq(cq, most, found);
    for (int i = 0; i < count; i++)
        if (found[i].status == IBV_WC_SUCCESS && found[i].opcode == IBV_WC_RECV_RDMA_WITH_IMM &&
            found[i].qp_num == pair_number)
            records_received++;
    return count;
}

/* The peer may attach its end later than this rank, and has surely done so once more than its probe has come.
 */
static void break_pair(struct ibv_qp *qp)
{
    EXPECT(!real_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE));
    breaks++;
    if (records_received > 1)
        say("broke rail %ld", ++rails_broken);
}

/* Mostly the error comes just before the last request, and sometimes just after it. Soft-RoCE flushes no
 * receives, so then it may take the peer's retries, half a second, for anyone to notice. */
static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
    bool is_last = posts_left && !--posts_left;
    bool breaks_first = breaks % 5;
    if (is_last && breaks_first)
        break_pair(qp);
    int error = real_post_send(qp, request, refused);
    if (is_last && !breaks_first)
        break_pair(qp);
    return error;
}

static struct ibv_qp *create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *attributes)
{
    const char *wanted = getenv("BREAKS");
    posts_left =
        wanted && rails_broken < strtol(wanted, NULL, 10) ? POSTS_LEAST + breaks * 7 % POSTS_SPREAD : 0;
    if (domain->context->ops.post_send != post_send) {
        real_post_send = domain->context->ops.post_send;
        domain->context->ops.post_send = post_send;
        real_poll_cq = domain->context->ops.poll_cq;
        domain->context->ops.poll_cq = poll_cq;
    }
    struct ibv_qp *qp = real_create_qp(domain, attributes);
    pair_number = qp ? qp->qp_num : 0;
    records_received = 0;
    return qp;
}

void *__wrap_dlsym(void *restrict library, const char *restrict name)
{
    void *found = __real_dlsym(library, name);
    if (!strcmp(name, "ibv_modify_qp"))
        memcpy(&real_modify_qp, &found, sizeof found);
    if (!found || strcmp(name, "ibv_create_qp") != 0)
        return found;
    __typeof__(ibv_create_qp) *replacement = create_qp;
    memcpy(&real_create_qp, &found, sizeof found);
    memcpy(&found, &replacement, sizeof found);
    return found;
}
