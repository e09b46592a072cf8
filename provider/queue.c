#include "queue.h"

#include "endpoint.h"
#include "operation.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

static struct queue *queue_of(struct fid_cq *fid)
{
    return container_of(fid, struct queue, fid);
}

static void ring(struct queue *queue)
{
    if (queue->armed)
        eventfd_write(queue->bell, 1);
    queue->armed = false;
}

void queue_add(struct queue *queue, struct operation *operation)
{
    TAILQ_INSERT_TAIL(&queue->done, operation, node);
    ring(queue);
}

/* ---- Reading ---- */

/* Each format of entry is the start of the next. */
static ssize_t take(struct queue *queue, char *entries, size_t capacity, fi_addr_t *sources)
{
    size_t count = 0;
    domain_lock(queue->domain);
    struct operation *first;
    for (; (first = TAILQ_FIRST(&queue->done)) && first->status == RH_OK && count < capacity; count++) {
        memcpy(entries + count * queue->entry_size, &first->entry, queue->entry_size);
        if (sources)
            sources[count] = first->source;
        TAILQ_REMOVE(&queue->done, first, node);
        operation_recycle(queue->domain, first);
    }
    ssize_t otherwise = !first ? -FI_EAGAIN : first->status == RH_OK ? 0 : -FI_EAVAIL;
    domain_unlock(queue->domain);
    return count ? (ssize_t)count : otherwise;
}

static ssize_t read_from(struct fid_cq *fid, void *entries, size_t capacity, fi_addr_t *sources)
{
    struct queue *queue = queue_of(fid);
    ssize_t count = take(queue, entries, capacity, sources);
    if (count > 0)
        return count;
    domain_progress(queue->domain);
    return take(queue, entries, capacity, sources);
}

static ssize_t read_entries(struct fid_cq *fid, void *entries, size_t capacity)
{
    return read_from(fid, entries, capacity, NULL);
}

/* The struct of a program from before libfabric 1.5 ends after err_data. */
static void give_diagnosis(struct queue *queue, struct fi_cq_err_entry *error)
{
    bool has_size = queue->domain->fabric->fid.api_version >= FI_VERSION(1, 5);
    if (has_size && error->err_data_size && error->err_data) {
        snprintf(error->err_data, error->err_data_size, "%s",
                 provider_strerror(error->prov_errno, queue->diagnosis, NULL, 0));
        error->err_data_size = strlen(error->err_data) + 1;
        return;
    }
    error->err_data = queue->diagnosis;
    if (has_size)
        error->err_data_size = 0; /* or an entry that is used again would pass for one with a buffer */
}

static ssize_t read_error(struct fid_cq *fid, struct fi_cq_err_entry *error, uint64_t flags)
{
    (void)flags;
    struct queue *queue = queue_of(fid);
    domain_lock(queue->domain);
    struct operation *first = TAILQ_FIRST(&queue->done);
    bool failed = first && first->status != RH_OK;
    if (failed) {
        memcpy(error, &first->entry, sizeof first->entry);
        error->olen = first->overflow;
        error->err = provider_errno(first->status);
        error->prov_errno = (int)first->status;
        free(queue->diagnosis);
        queue->diagnosis = first->diagnosis;
        first->diagnosis = NULL;
        give_diagnosis(queue, error);
        TAILQ_REMOVE(&queue->done, first, node);
        operation_recycle(queue->domain, first);
    }
    domain_unlock(queue->domain);
    return failed ? 1 : -FI_EAGAIN;
}

static const char *describe_error(struct fid_cq *fid, int status, const void *diagnosis, char *buffer,
                                  size_t capacity)
{
    (void)fid;
    return provider_strerror(status, diagnosis, buffer, capacity);
}

/* ---- Sleeping ---- */

static int watch(const struct queue *queue, int fd)
{
    return epoll_ctl(queue->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) ? -errno : 0;
}

int queues_watch(struct endpoint *endpoint)
{
    int error = 0;
    struct queue *queue;
    LIST_FOREACH (queue, &endpoint->domain->watching, node)
        error = error ? error : watch(queue, rh_descriptor(endpoint->rh));
    return error;
}

void queues_unwatch(struct endpoint *endpoint)
{
    struct queue *queue;
    LIST_FOREACH (queue, &endpoint->domain->watching, node)
        epoll_ctl(queue->epoll, EPOLL_CTL_DEL, rh_descriptor(endpoint->rh), NULL);
}

static void close_set(struct queue *queue)
{
    if (queue->bell >= 0)
        close(queue->bell);
    close(queue->epoll);
    queue->epoll = -1;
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

static int open_set(struct queue *queue)
{
    if (queue->wait_object == FI_WAIT_NONE)
        return -FI_ENOSYS;
    if (queue->epoll >= 0)
        return 0;
    queue->epoll = above_standard(epoll_create1(EPOLL_CLOEXEC));
    if (queue->epoll < 0)
        return -errno;
    queue->bell = above_standard(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    int error = queue->bell < 0 ? -errno : watch(queue, queue->bell);
    struct endpoint *endpoint;
    LIST_FOREACH (endpoint, &queue->domain->endpoints, node)
        error = error ? error : watch(queue, rh_descriptor(endpoint->rh));
    if (error)
        close_set(queue);
    else
        LIST_INSERT_HEAD(&queue->domain->watching, queue, node);
    queue->domain->watched |= !error;
    return error;
}

/* -FI_EINTR after a signal, and -FI_EAGAIN if there is something to read. */
static int arm(struct queue *queue)
{
    domain_lock(queue->domain);
    int error = queue->signalled ? -FI_EINTR : TAILQ_EMPTY(&queue->done) ? open_set(queue) : -FI_EAGAIN;
    if (!error && !queue->armed) {
        eventfd_read(queue->bell, &(eventfd_t){0});
        queue->armed = true;
    }
    domain_unlock(queue->domain);
    return error;
}

/* A signal holds until every sleeper has heard it, and one that finds none is for the next. */
static void count_sleeper(struct queue *queue, int change)
{
    domain_lock(queue->domain);
    queue->sleepers += change;
    queue->signalled &= queue->sleepers > 0;
    domain_unlock(queue->domain);
}

int queue_try_wait(struct queue *queue)
{
    count_sleeper(queue, 1);
    domain_progress(queue->domain);
    int error = arm(queue);
    count_sleeper(queue, -1);
    return error == -FI_EINTR ? -FI_EAGAIN : error;
}

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000) + now.tv_nsec / 1000000;
}

/* 0 if it is worth reading again. */
static int sleep_once(struct queue *queue, int timeout_ms, int64_t began)
{
    int64_t left = timeout_ms < 0 ? -1 : timeout_ms - (now_ms() - began);
    if (timeout_ms == 0 || (timeout_ms > 0 && left < 0))
        return -FI_EAGAIN;
    int error = arm(queue);
    if (!error && epoll_wait(queue->epoll, &(struct epoll_event){0}, 1, left ? (int)left : 1) < 0)
        error = -errno;
    return error == -FI_EINTR ? -FI_EAGAIN : error == -FI_EAGAIN ? 0 : error;
}

static ssize_t await_from(struct fid_cq *fid, void *entries, size_t capacity, fi_addr_t *sources,
                          const void *condition, int timeout_ms)
{
    (void)condition; /* a threshold is only a hint */
    struct queue *queue = queue_of(fid);
    int64_t began = now_ms();
    ssize_t count;
    int error = 0;
    count_sleeper(queue, 1);
    while (!error && (count = read_from(fid, entries, capacity, sources)) == -FI_EAGAIN)
        error = sleep_once(queue, timeout_ms, began);
    count_sleeper(queue, -1);
    return error ? error : count;
}

static ssize_t await_entries(struct fid_cq *fid, void *entries, size_t capacity, const void *condition,
                             int timeout_ms)
{
    return await_from(fid, entries, capacity, NULL, condition, timeout_ms);
}

static int signal_sleepers(struct fid_cq *fid)
{
    struct queue *queue = queue_of(fid);
    domain_lock(queue->domain);
    queue->signalled = true;
    ring(queue);
    domain_unlock(queue->domain);
    return 0;
}

/* ---- The object ---- */

static int control(struct fid *fid, int command, void *argument)
{
    struct queue *queue = container_of(fid, struct queue, fid.fid);
    if (command == FI_GETWAITOBJ) {
        *(enum fi_wait_obj *)argument = queue->wait_object;
        return 0;
    }
    if (command != FI_GETWAIT)
        return -FI_ENOSYS;
    domain_lock(queue->domain);
    int error = open_set(queue);
    *(int *)argument = queue->epoll;
    domain_unlock(queue->domain);
    return error;
}

static int close_queue(struct fid *fid)
{
    struct queue *queue = container_of(fid, struct queue, fid.fid);
    if (queue->users)
        return -FI_EBUSY;
    domain_lock(queue->domain);
    operation_recycle_all(queue->domain, &queue->done);
    if (queue->epoll >= 0) {
        LIST_REMOVE(queue, node);
        close_set(queue);
    }
    domain_unlock(queue->domain);
    queue->domain->users--;
    free(queue->diagnosis);
    free(queue);
    return 0;
}

static struct fi_ops fid_ops = FID_OPS(close_queue, UNSUPPORTED, control);

static struct fi_ops_cq queue_ops = {
    .size = sizeof queue_ops,
    .read = read_entries,
    .readfrom = read_from,
    .readerr = read_error,
    .sread = await_entries,
    .sreadfrom = await_from,
    .signal = signal_sleepers,
    .strerror = describe_error,
};

int queue_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **fid, void *context)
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
    struct queue *queue = malloc(sizeof *queue);
    if (!queue)
        return -FI_ENOMEM;
    *queue = (struct queue){
        .fid = {{FI_CLASS_CQ, context, &fid_ops}, &queue_ops},
        .domain = container_of(domain, struct domain, fid),
        .entry_size = entry_sizes[attr->format],
        .done = TAILQ_HEAD_INITIALIZER(queue->done),
        .wait_object = wait == FI_WAIT_NONE ? FI_WAIT_NONE : FI_WAIT_FD,
        .epoll = -1,
    };
    queue->domain->users++;
    if (attr->format == FI_CQ_FORMAT_UNSPEC)
        attr->format = FI_CQ_FORMAT_CONTEXT;
    *fid = &queue->fid;
    return 0;
}
