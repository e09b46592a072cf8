#include "core/cq.h"

#include "core/operation.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

/* Programs give sizes that suit their steady state, and do not expect to be held back in a burst. */
enum { CAPACITY_MIN = 16384 };

static struct cq *cq_of(struct fid_cq *fid)
{
    return container_of(fid, struct cq, fid);
}

void cq_write(struct cq *cq, struct operation *operation)
{
    TAILQ_INSERT_TAIL(&cq->done, operation, node);
    cq->count++;
    waitset_wake(&cq->waitset);
}

/* ---- Reading ---- */

static void pop(struct cq *cq, struct operation *first)
{
    TAILQ_REMOVE(&cq->done, first, node);
    operation_recycle(cq->domain, first);
    if (cq->count-- == cq->capacity)
        waitset_wake(&cq->domain->progress.waitset);
}

/* Each format of entry is the start of the next. */
static ssize_t pop_entries(struct cq *cq, char *entries, size_t capacity, fi_addr_t *sources)
{
    size_t count = 0;
    domain_lock(cq->domain);
    struct operation *first;
    for (; (first = TAILQ_FIRST(&cq->done)) && first->status == RH_OK && count < capacity; count++) {
        memcpy(entries + count * cq->entry_size, &first->entry, cq->entry_size);
        if (sources)
            sources[count] = first->source;
        pop(cq, first);
    }
    ssize_t otherwise = !first ? -FI_EAGAIN : first->status == RH_OK ? 0 : -FI_EAVAIL;
    domain_unlock(cq->domain);
    return count ? (ssize_t)count : otherwise;
}

static ssize_t cq_readfrom(struct fid_cq *fid, void *entries, size_t capacity, fi_addr_t *sources)
{
    struct cq *cq = cq_of(fid);
    ssize_t count = pop_entries(cq, entries, capacity, sources);
    if (count > 0)
        return count;
    domain_progress(cq->domain);
    count = pop_entries(cq, entries, capacity, sources);
    if (count == -FI_EAGAIN && cq->yields)
        sched_yield();
    return count;
}

static ssize_t cq_read(struct fid_cq *fid, void *entries, size_t capacity)
{
    return cq_readfrom(fid, entries, capacity, NULL);
}

/* Programs leave these fields unset where libfabric's own providers have nothing to say, as after a peek. */
static void set_err_data(struct cq *cq, struct fi_cq_err_entry *error)
{
    bool has_size = !domain_has_short_structs(cq->domain);
    if (cq->diagnosis && has_size && error->err_data_size && error->err_data) {
        snprintf(error->err_data, error->err_data_size, "%s", cq->diagnosis);
        error->err_data_size = strlen(error->err_data) + 1;
        return;
    }
    error->err_data = cq->diagnosis;
    if (has_size)
        error->err_data_size = 0; /* Otherwise a reused entry would seem to have a buffer. */
}

static ssize_t cq_readerr(struct fid_cq *fid, struct fi_cq_err_entry *error, uint64_t flags)
{
    (void)flags;
    struct cq *cq = cq_of(fid);
    domain_lock(cq->domain);
    struct operation *first = TAILQ_FIRST(&cq->done);
    bool failed = first && first->status != RH_OK;
    if (failed) {
        memcpy(error, &first->entry, sizeof first->entry);
        error->olen = first->overflow;
        error->err = provider_errno(first->status);
        error->prov_errno = (int)first->status;
        free(cq->diagnosis);
        cq->diagnosis = first->diagnosis;
        first->diagnosis = NULL;
        set_err_data(cq, error);
        pop(cq, first);
    }
    domain_unlock(cq->domain);
    return failed ? 1 : -FI_EAGAIN;
}

static const char *cq_strerror(struct fid_cq *fid, int status, const void *diagnosis, char *buffer,
                               size_t capacity)
{
    (void)fid;
    return provider_strerror(status, diagnosis, buffer, capacity);
}

/* ---- Sleeping ---- */

/* Returns -FI_EINTR after a signal, and -FI_EAGAIN if there is something to read. */
static int arm(struct cq *cq)
{
    domain_lock(cq->domain);
    int error = cq->signalled ? -FI_EINTR : TAILQ_EMPTY(&cq->done) ? waitset_arm(&cq->waitset) : -FI_EAGAIN;
    domain_unlock(cq->domain);
    return error;
}

/* A signal stays set until every waiter has seen it. If there is no waiter, the next one gets it. */
static void count_waiter(struct cq *cq, int change)
{
    domain_lock(cq->domain);
    cq->waiters += change;
    cq->signalled &= cq->waiters > 0;
    domain_unlock(cq->domain);
}

int cq_trywait(struct cq *cq)
{
    count_waiter(cq, 1);
    domain_progress(cq->domain);
    int error = arm(cq);
    count_waiter(cq, -1);
    return error == -FI_EINTR ? -FI_EAGAIN : error;
}

/* Returns 0 if the caller should read again. */
static int sleep_once(struct cq *cq, int64_t deadline)
{
    if (waitset_has_passed(deadline))
        return -FI_EAGAIN;
    int error = arm(cq);
    if (!error)
        error = waitset_sleep(&cq->waitset, deadline);
    return error == -FI_EINTR ? -FI_EAGAIN : error == -FI_EAGAIN ? 0 : error;
}

static ssize_t cq_sreadfrom(struct fid_cq *fid, void *entries, size_t capacity, fi_addr_t *sources,
                            const void *condition, int timeout_ms)
{
    (void)condition; /* A threshold is only a hint. */
    struct cq *cq = cq_of(fid);
    int64_t deadline = waitset_deadline(timeout_ms);
    ssize_t count;
    int error = 0;
    count_waiter(cq, 1);
    while (!error && (count = cq_readfrom(fid, entries, capacity, sources)) == -FI_EAGAIN)
        error = sleep_once(cq, deadline);
    count_waiter(cq, -1);
    return error ? error : count;
}

static ssize_t cq_sread(struct fid_cq *fid, void *entries, size_t capacity, const void *condition,
                        int timeout_ms)
{
    return cq_sreadfrom(fid, entries, capacity, NULL, condition, timeout_ms);
}

static int cq_signal(struct fid_cq *fid)
{
    struct cq *cq = cq_of(fid);
    domain_lock(cq->domain);
    cq->signalled = true;
    waitset_wake(&cq->waitset);
    domain_unlock(cq->domain);
    return 0;
}

/* ---- The object ---- */

static int cq_control(struct fid *fid, int command, void *argument)
{
    struct cq *cq = container_of(fid, struct cq, fid.fid);
    domain_lock(cq->domain);
    int error = waitset_control(&cq->waitset, command, argument);
    domain_unlock(cq->domain);
    return error;
}

static int cq_close(struct fid *fid)
{
    struct cq *cq = container_of(fid, struct cq, fid.fid);
    if (cq->refcount)
        return -FI_EBUSY;
    domain_lock(cq->domain);
    operation_recycle_all(cq->domain, &cq->done);
    waitset_close(&cq->waitset);
    domain_unlock(cq->domain);
    cq->domain->refcount--;
    free(cq->diagnosis);
    free(cq);
    return 0;
}

static struct fi_ops fid_ops = FID_OPS(cq_close, UNSUPPORTED, cq_control);

static struct fi_ops_cq cq_ops = {
    .size = sizeof cq_ops,
    .read = cq_read,
    .readfrom = cq_readfrom,
    .readerr = cq_readerr,
    .sread = cq_sread,
    .sreadfrom = cq_sreadfrom,
    .signal = cq_signal,
    .strerror = cq_strerror,
};

int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **fid, void *context)
{
    static const size_t entry_sizes[] = {
        [FI_CQ_FORMAT_UNSPEC] = sizeof(struct fi_cq_entry),
        [FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
        [FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
        [FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
        [FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
    };
    if ((size_t)attr->format >= count_of(entry_sizes) || attr->flags & ~FI_AFFINITY ||
        !waitset_offers(attr->wait_obj))
        return -FI_ENOSYS;
    struct cq *cq = malloc(sizeof *cq);
    if (!cq)
        return -FI_ENOMEM;
    int yields = 0;
    fi_param_get_bool(&provider, "yield", &yields);
    *cq = (struct cq){
        .fid = {{FI_CLASS_CQ, context, &fid_ops}, &cq_ops},
        .domain = container_of(domain, struct domain, fid),
        .entry_size = entry_sizes[attr->format],
        .done = TAILQ_HEAD_INITIALIZER(cq->done),
        .capacity = MAX(attr->size, CAPACITY_MIN),
        .yields = yields,
    };
    cq->waitset = waitset_make(cq->domain, attr->wait_obj);
    cq->domain->refcount++;
    if (attr->format == FI_CQ_FORMAT_UNSPEC)
        attr->format = FI_CQ_FORMAT_CONTEXT;
    *fid = &cq->fid;
    return 0;
}
