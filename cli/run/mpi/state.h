/* This is what the parts of the MPI service share. Only the agent's thread uses it. */
#pragma once

#include "base/text.h"
#include "cli/run/mpi/service.h"

struct mpi_service {
    const struct run_plan *plan;
    struct rank_range ranks;
    struct agent_channel *channel;
    const char *job;
    int epoll;
    struct pmi_server *pmi;
    struct pmix_relay *pmix;
    struct mpi_watch *announcements;
    rh_error
        bypass; /* Unless this is RH_OK, a rank that finalizes has bypassed the provider, for this reason. */
};

struct mpi_watch {
    int fd;
    void (*ready)(struct mpi_service *service, struct mpi_watch *watch);
};

/* Returns false and sets errno on failure. */
bool mpi_watch_add(struct mpi_service *service, struct mpi_watch *watch);
void mpi_watch_remove(struct mpi_service *service, struct mpi_watch *watch);

/* These tell the launcher. A fence is reported once all the agent's ranks have come to it. */
void mpi_report_init(struct mpi_service *service, int rank);
void mpi_report_finalize(struct mpi_service *service, int rank);
void mpi_report_abort(struct mpi_service *service, int rank, int code);
void mpi_report_failure(struct mpi_service *service, const char *text);
void mpi_report_fence(struct mpi_service *service, enum mpi_protocol protocol, const void *data,
                      size_t length);

/* pmi_server.c defines these, like their namesakes in service.h. */
bool pmi_server_open(struct mpi_service *service);
int pmi_server_add_rank(struct mpi_service *service, int rank);
void pmi_server_take(struct mpi_service *service, const struct agent_message *message);

/* pmix_relay.c defines these. */
bool pmix_relay_open(struct mpi_service *service);
void pmix_relay_close(struct mpi_service *service);

/* pmix_server.c defines these. The first gives the loopback port on which libpmix listens. Its files go into
 * `folder`. */
rh_status pmix_server_start(struct mpi_service *service, const char *folder, uint16_t *port, rh_error *why);
void pmix_server_take(struct mpi_service *service, const struct agent_message *message);

/* The server's name is the job's with this suffix. */
#define PMIX_SERVER_SUFFIX "-agent"
