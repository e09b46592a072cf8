#include "base/error.h"
#include "cli/mpi/announcements.h"
#include "cli/mpi/environment.h"
#include "cli/run/mpi/state.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { EVENTS_AT_ONCE = 64 };

bool mpi_watch_add(struct mpi_service *service, struct mpi_watch *watch)
{
    return watch->fd >= 0 && epoll_ctl(service->epoll, EPOLL_CTL_ADD, watch->fd,
                                       &(struct epoll_event){EPOLLIN, {.ptr = watch}}) == 0;
}

void mpi_watch_remove(struct mpi_service *service, struct mpi_watch *watch)
{
    epoll_ctl(service->epoll, EPOLL_CTL_DEL, watch->fd, NULL);
}

/* ---- Telling the launcher ---- */

static void report(struct mpi_service *service, enum agent_message_kind kind, int rank, int value,
                   const char *text)
{
    agent_channel_send(service->channel, &(struct agent_message){kind, rank, value, text, strlen(text)});
}

static void on_announcement(struct mpi_service *service, struct mpi_watch *watch)
{
    for (char uri[ANNOUNCEMENT_MAX]; announcements_read(watch->fd, uri);) {
        error_clear(&service->bypass);
        if (rank_range_has(service->ranks, endpoint_rank(uri)))
            report(service, AGENT_MSG_MPI_ENDPOINT, endpoint_rank(uri), 0, uri);
    }
}

void mpi_report_init(struct mpi_service *service, int rank)
{
    report(service, AGENT_MSG_MPI_INIT, rank, 0, "");
}

void mpi_report_finalize(struct mpi_service *service, int rank)
{
    on_announcement(service, service->announcements);
    report(service, AGENT_MSG_MPI_FINALIZE, rank, 0, service->bypass.message);
}

void mpi_report_abort(struct mpi_service *service, int rank, int code)
{
    report(service, AGENT_MSG_MPI_ABORT, rank, code && !(uint8_t)code ? EXIT_FAILURE : (uint8_t)code, "");
}

void mpi_report_failure(struct mpi_service *service, const char *text)
{
    report(service, AGENT_MSG_MPI_ABORT, service->ranks.first, EXIT_FAILURE, text);
}

void mpi_report_fence(struct mpi_service *service, enum mpi_protocol protocol, const void *data,
                      size_t length)
{
    if (length > AGENT_MESSAGE_MAX)
        mpi_report_failure(service, "the ranks of one host have published more than 16 MiB for one fence");
    else
        agent_channel_send(service->channel, &(struct agent_message){AGENT_MSG_FENCE, service->ranks.first,
                                                                     (int)protocol, data, length});
}

/* ---- The service ---- */

/* An MPI library spins while it waits, unless its launcher says that the ranks share cores. MPICH spins in
 * the provider even then. */
static bool export_crowding(int ranks)
{
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) != 0 || CPU_COUNT(&cpus) >= ranks)
        return true;
    return setenv("OMPI_MCA_mpi_yield_when_idle", "1", 0) == 0 &&
           setenv("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1", 0) == 0 && setenv("FI_RAILHEAD_YIELD", "1", 0) == 0;
}

static void point_at_provider(struct mpi_service *service)
{
    bool unchosen = mpi_environment_is_unchosen();
    if (mpi_environment_export(service->plan->program[0], service->ranks.count == service->plan->size,
                               &service->bypass) == RH_OK)
        error_set(&service->bypass, RH_NOT_FOUND, MPI_BYPASS_ADVICE);
    if (!unchosen)
        error_clear(&service->bypass);
}

struct mpi_service *mpi_service_open(const struct run_plan *plan, struct rank_range ranks,
                                     struct agent_channel *channel)
{
    struct mpi_service *service = command_allocate(1, sizeof *service);
    *service = (struct mpi_service){plan, ranks, channel, getenv("RAILHEAD_JOB"),
                                    .epoll = epoll_create1(EPOLL_CLOEXEC)};
    service->announcements = command_allocate(1, sizeof *service->announcements);
    *service->announcements = (struct mpi_watch){announcements_open(), on_announcement};
    point_at_provider(service);
    if (service->epoll >= 0 && mpi_watch_add(service, service->announcements) &&
        export_crowding(ranks.count) && pmi_server_open(service) && pmix_relay_open(service))
        return service;
    free(service->announcements);
    free(service);
    return NULL;
}

void mpi_service_close(struct mpi_service *service)
{
    pmix_relay_close(service);
}

int mpi_service_add_rank(struct mpi_service *service, int rank)
{
    return pmi_server_add_rank(service, rank);
}

int mpi_service_descriptor(const struct mpi_service *service)
{
    return service->epoll;
}

/* Each round goes on where the last one stopped, so these many reach every descriptor. */
void mpi_service_progress(struct mpi_service *service)
{
    int count = EVENTS_AT_ONCE;
    for (int left = service->ranks.count + EVENTS_AT_ONCE; left > 0 && count == EVENTS_AT_ONCE;
         left -= count) {
        struct epoll_event events[EVENTS_AT_ONCE];
        count = epoll_wait(service->epoll, events, EVENTS_AT_ONCE, 0);
        for (int i = 0; i < count; i++) {
            struct mpi_watch *watch = events[i].data.ptr;
            watch->ready(service, watch);
        }
    }
}

void mpi_service_take(struct mpi_service *service, const struct agent_message *message)
{
    if (message->kind != AGENT_MSG_FENCE_DATA && message->kind != AGENT_MSG_FENCE_END)
        return;
    if (message->value == MPI_PROTOCOL_PMI)
        pmi_server_take(service, message);
    else
        pmix_server_take(service, message);
}
