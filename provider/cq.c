#include "cq.h"

#include "ep.h"
#include "transfer.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

static struct cq *cq_of(struct fid_cq *fid)
{
    return container_of(fid, struct cq, fid);
}

static void wake_waiters(struct cq *cq)
{
    if (cq->armed)
        eventfd_write(cq->wakeup_fd, 1);
    cq->armed = false;
}

void cq_write(struct cq *cq, struct operation *operation)
{
    TAILQ_INSERT_TAIL(&cq->done, operation, node);
    wake_waiters(cq);
}

/* ---- Reading ---- */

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
        TAILQ_REMOVE(&cq->done, first, node);
        operation_recycle(cq->domain, first);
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
    return pop_entries(cq, entries, capacity, sources);
}

static ssize_t cq_read(struct fid_cq *fid, void *entries, size_t capacity)
{
    return cq_readfrom(fid, entries, capacity, NULL);
}

static void set_err_data(struct cq *cq, struct fi_cq_err_entry *error)
{
    if (error->err_data_size && error->err_data) {
        snprintf(error->err_data, error->err_data_size, "%s",
                 provider_strerror(error->prov_errno, cq->diagnosis, NULL, 0));
        error->err_data_size = strlen(error->err_data) + 1;
        return;
    }
    error->err_data = cq->diagnosis;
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
        TAILQ_REMOVE(&cq->done, first, node);
        operation_recycle(cq->domain, first);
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

static int watch(const struct cq *cq, int fd)
{
    return epoll_ctl(cq->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) ? -errno : 0;
}

int cq_watch_ep(struct ep *ep)
{
    int error = 0;
    struct cq *cq;
    LIST_FOREACH (cq, &ep->domain->waitable_cqs, node)
        error = error ? error : watch(cq, rh_descriptor(ep->rh));
    return error;
}

void cq_unwatch_ep(struct ep *ep)
{
    struct cq *cq;
    LIST_FOREACH (cq, &ep->domain->waitable_cqs, node)
        epoll_ctl(cq->epoll, EPOLL_CTL_DEL, rh_descriptor(ep->rh), NULL);
}

static void close_epoll(struct cq *cq)
{
    if (cq->wakeup_fd >= 0)
        close(cq->wakeup_fd);
    close(cq->epoll);
    cq->epoll = -1;
}

/* Descriptors 0 to 2 are the program's to print to and to replace, even if it has closed them. */
static int above_standard(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved;
}

static int open_epoll(struct cq *cq)
{
    if (cq->wait_object == FI_WAIT_NONE)
        return -FI_ENOSYS;
    if (cq->epoll >= 0)
        return 0;
    cq->epoll = above_standard(epoll_create1(EPOLL_CLOEXEC));
    if (cq->epoll < 0)
        return -errno;
    cq->wakeup_fd = above_standard(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    int error = cq->wakeup_fd < 0 ? -errno : watch(cq, cq->wakeup_fd);
    struct ep *ep;
    LIST_FOREACH (ep, &cq->domain->eps, node)
        error = error ? error : watch(cq, rh_descriptor(ep->rh));
    if (error)
        close_epoll(cq);
    else
        LIST_INSERT_HEAD(&cq->domain->waitable_cqs, cq, node);
    cq->domain->has_waitable_cq |= !error;
    return error;
}

/* Returns -FI_EINTR after a signal, and -FI_EAGAIN if there is something to read. */
static int arm(struct cq *cq)
{
    domain_lock(cq->domain);
    int error = cq->signalled ? -FI_EINTR : TAILQ_EMPTY(&cq->done) ? open_epoll(cq) : -FI_EAGAIN;
    if (!error && !cq->armed) {
        eventfd_read(cq->wakeup_fd, &(eventfd_t){0});
        cq->armed = true;
    }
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

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000) + now.tv_nsec / 1000000;
}

/* Returns 0 if the caller should read again. */
static int sleep_once(struct cq *cq, int timeout_ms, int64_t began)
{
    int64_t left = timeout_ms < 0 ? -1 : timeout_ms - (now_ms() - began);
    if (timeout_ms == 0 || (timeout_ms > 0 && left < 0))
        return -FI_EAGAIN;
    int error = arm(cq);
    if (!error && epoll_wait(cq->epoll, &(struct epoll_event){0}, 1, left ? (int)left : 1) < 0)
        error = -errno;
    return error == -FI_EINTR ? -FI_EAGAIN : error == -FI_EAGAIN ? 0 : error;
}

static ssize_t cq_sreadfrom(struct fid_cq *fid, void *entries, size_t capacity, fi_addr_t *sources,
                            const void *condition, int timeout_ms)
{
    (void)condition; /* A threshold is only a hint. */
    struct cq *cq = cq_of(fid);
    int64_t began = now_ms();
    ssize_t count;
    int error = 0;
    count_waiter(cq, 1);
    while (!error && (count = cq_readfrom(fid, entries, capacity, sources)) == -FI_EAGAIN)
        error = sleep_once(cq, timeout_ms, began);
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
    wake_waiters(cq);
    domain_unlock(cq->domain);
    return 0;
}

/* ---- The object ---- */

static int cq_control(struct fid *fid, int command, void *argument)
{
    struct cq *cq = container_of(fid, struct cq, fid.fid);
    if (command == FI_GETWAITOBJ) {
        *(enum fi_wait_obj *)argument = cq->wait_object;
        return 0;
    }
    if (command != FI_GETWAIT)
        return -FI_ENOSYS;
    domain_lock(cq->domain);
    int error = open_epoll(cq);
    *(int *)argument = cq->epoll;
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
    if (cq->epoll >= 0) {
        LIST_REMOVE(cq, node);
        close_epoll(cq);
    }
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
    enum fi_wait_obj wait = attr->wait_obj;
    if ((size_t)attr->format >= count_of(entry_sizes) || attr->flags & ~FI_AFFINITY ||
        (wait != FI_WAIT_NONE && wait != FI_WAIT_UNSPEC && wait != FI_WAIT_FD && wait != FI_WAIT_YIELD))
        return -FI_ENOSYS;
    struct cq *cq = malloc(sizeof *cq);
    if (!cq)
        return -FI_ENOMEM;
    *cq = (struct cq){
        .fid = {{FI_CLASS_CQ, context, &fid_ops}, &cq_ops},
        .domain = container_of(domain, struct domain, fid),
        .entry_size = entry_sizes[attr->format],
        .done = TAILQ_HEAD_INITIALIZER(cq->done),
        .wait_object = wait == FI_WAIT_NONE ? FI_WAIT_NONE : FI_WAIT_FD,
        .epoll = -1,
    };
    cq->domain->refcount++;
    if (attr->format == FI_CQ_FORMAT_UNSPEC)
        attr->format = FI_CQ_FORMAT_CONTEXT;
    *fid = &cq->fid;
    return 0;
}
