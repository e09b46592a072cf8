/* A thread of its own waits for the disk. Meanwhile the server answers lookups, and gathers the changes of
 * the next transaction. */
#include "cli/serve/file_store.h"

#include "base/error.h"
#include "base/thread.h"
#include "cli/ui/command.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* A full disk makes the server use revisions that the file does not record, and none may come again. */
enum { REVISIONS_SKIPPED = 1 << 20 };

struct file_store {
    struct store store;
    struct state_file *file;
    struct event_base *loop;
    uint64_t revision;

    pthread_t writer;
    sem_t due;
    sem_t done;
    int done_fd;
    struct event *done_event;                    /* NULL until the writer runs */
    const struct store_transaction *transaction; /* NULL tells the writer to end */
    rh_error outcome;
};

static struct file_store *inside(struct store *store)
{
    return CONTAINER_OF(store, struct file_store, store);
}

static void *write_transactions(void *argument)
{
    struct file_store *self = argument;
    while (sem_wait(&self->due) == 0 && self->transaction) {
        error_clear(&self->outcome);
        state_file_write(self->file, self->transaction, self->revision, &self->outcome);
        sem_post(&self->done);
        eventfd_write(self->done_fd, 1);
    }
    return NULL;
}

static void on_written(evutil_socket_t fd, short events, void *owner)
{
    (void)events;
    struct file_store *self = owner;
    if (eventfd_read(fd, &(eventfd_t){0}) || sem_wait(&self->done))
        return;
    const struct store_transaction *transaction = self->transaction;
    self->transaction = NULL;
    if (self->outcome.status == RH_OK || !transaction->has_values)
        store_finish_alone(&self->store, transaction, self->revision);
    else
        store_finish(&self->store, STORE_FAILED, 0, self->outcome.message);
}

static void commit(struct store *store, const struct store_transaction *transaction)
{
    struct file_store *self = inside(store);
    self->revision++;
    self->transaction = transaction;
    sem_post(&self->due);
}

static rh_status start(struct store *store, const struct store_write *presence, rh_error *why)
{
    (void)presence;
    struct file_store *self = inside(store);
    uint64_t id;
    rh_status status = state_file_read(self->file, store, &id, &self->revision, why);
    if (status != RH_OK)
        return status;
    uint64_t milliseconds = (uint64_t)((clock_now() + store->clock_offset) / MILLISECOND);
    self->revision = MAX(self->revision + REVISIONS_SKIPPED, milliseconds);
    self->done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int error = self->done_fd < 0 ? errno : thread_start(&self->writer, write_transactions, self);
    if (error)
        return error_set_errno(why, error, "cannot start to write %s", state_file_path(self->file));
    self->done_event =
        command_require_memory(event_new(self->loop, self->done_fd, EV_READ | EV_PERSIST, on_written, self));
    event_add(self->done_event, NULL);
    store_loaded(store, id, self->revision);
    return RH_OK;
}

static void destroy(struct store *store)
{
    struct file_store *self = inside(store);
    if (self->transaction)
        semaphore_wait_until(&self->done, NEVER);
    if (self->done_event) {
        self->transaction = NULL;
        sem_post(&self->due);
        pthread_join(self->writer, NULL);
        event_free(self->done_event);
    }
    if (self->done_fd >= 0)
        close(self->done_fd);
    state_file_close(self->file);
    free(self);
}

struct store *file_store_new(struct state_file *file, struct event_base *loop)
{
    static const struct store_calls calls = {start, commit, destroy};
    struct file_store *self = command_allocate(1, sizeof *self);
    self->store =
        (struct store){.calls = &calls, .operations_max = SIZE_MAX, .clock_offset = clock_epoch_offset()};
    self->file = file;
    self->loop = loop;
    self->done_fd = -1;
    sem_init(&self->due, 0, 0);
    sem_init(&self->done, 0, 0);
    return &self->store;
}
