/* Starting libpmix's server takes several times as long as starting a job, and most jobs never call it. So
 * the ranks are given a port of the agent's. The first connection starts the server, and a thread for each
 * connection copies between the two. */
#include "base/descriptor.h"
#include "base/error.h"
#include "cli/run/mpi/state.h"

#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CHUNK = 16384, OPEN_FOLDERS_MAX = 8 };

struct pmix_relay {
    struct mpi_watch listener;
    enum { RELAY_UNUSED, RELAY_SERVING, RELAY_FAILED } state;
    uint16_t server_port;
    char folder[PATH_MAX]; /* The server and the ranks keep their files here. It is empty until it exists. */
};

static struct sockaddr_in loopback(uint16_t port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

static bool copy_some(int from, int to)
{
    char bytes[CHUNK];
    ssize_t length = read(from, bytes, sizeof bytes);
    return length > 0 && send(to, bytes, (size_t)length, MSG_NOSIGNAL) == length;
}

/* Both ends read all the time, so a blocking write holds up nothing for long. */
static void *copy_both_ways(void *argument)
{
    struct pollfd *ends = argument;
    for (bool open = true; open;) {
        int ready = poll(ends, 2, -1);
        for (int i = 0; i < 2 && open && ready > 0; i++)
            open = !ends[i].revents || copy_some(ends[i].fd, ends[!i].fd);
    }
    close(ends[0].fd);
    close(ends[1].fd);
    free(ends);
    return NULL;
}

/* Returns 0 or an errno value. */
static int relay(int client, uint16_t server_port)
{
    struct sockaddr_in address = loopback(server_port);
    int server = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (server < 0 || connect(server, (struct sockaddr *)&address, sizeof address) != 0)
        return errno;
    struct pollfd *ends = command_allocate(2, sizeof *ends);
    for (int i = 0; i < 2; i++) {
        ends[i] = (struct pollfd){.fd = i ? server : client, .events = POLLIN};
        setsockopt(ends[i].fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    }
    pthread_t thread;
    int error = pthread_create(&thread, NULL, copy_both_ways, ends);
    if (error)
        free(ends);
    return error ? error : pthread_detach(thread);
}

static rh_status start_server(struct mpi_service *service, rh_error *why)
{
    struct pmix_relay *pmix = service->pmix;
    const char *temporary = getenv("TMPDIR");
    snprintf(pmix->folder, sizeof pmix->folder, "%s/railhead-XXXXXX",
             temporary && *temporary ? temporary : P_tmpdir);
    if (mkdtemp(pmix->folder))
        return pmix_server_start(service, pmix->folder, &pmix->server_port, why);
    error_set_errno(why, errno, "cannot make %s, for PMIx", pmix->folder);
    *pmix->folder = '\0';
    return why->status;
}

/* A client's first message names its job. Any other caller, such as a port scanner, must not affect the job.
 */
static bool is_client(const struct mpi_service *service, int fd)
{
    char greeting[CHUNK];
    ssize_t length = recv(fd, greeting, sizeof greeting, MSG_PEEK);
    return length > 0 && memmem(greeting, (size_t)length, service->job, strlen(service->job) + 1);
}

static void fail(struct mpi_service *service, const rh_error *why)
{
    service->pmix->state = RELAY_FAILED;
    mpi_report_failure(service, why->message);
}

/* After a failure a client is left waiting, until the launcher ends it. If it were refused, Open MPI would
 * run on as a job of one rank. */
static void on_greeting(struct mpi_service *service, struct mpi_watch *caller)
{
    struct pmix_relay *pmix = service->pmix;
    int client = caller->fd;
    mpi_watch_remove(service, caller);
    free(caller);
    if (!is_client(service, client)) {
        close(client);
        return;
    }
    rh_error why;
    if (pmix->state == RELAY_UNUSED) {
        pmix->state = RELAY_SERVING;
        if (start_server(service, &why) != RH_OK)
            fail(service, &why);
    }
    int error = pmix->state == RELAY_SERVING ? relay(client, pmix->server_port) : 0;
    if (error) {
        error_set_errno(&why, error, "cannot connect a rank to the PMIx server");
        fail(service, &why);
    }
}

static void on_connection(struct mpi_service *service, struct mpi_watch *listener)
{
    struct mpi_watch *caller = command_allocate(1, sizeof *caller);
    *caller = (struct mpi_watch){accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC), on_greeting};
    if (mpi_watch_add(service, caller))
        return; // NOLINT(clang-analyzer-unix.Malloc): the epoll set has the pointer
    descriptor_close(caller->fd);
    free(caller);
    if (errno == EAGAIN || errno == ECONNABORTED)
        return;
    rh_error why;
    error_set_errno(&why, errno, "cannot take a rank's call to the PMIx server");
    mpi_watch_remove(service, listener);
    if (service->pmix->state == RELAY_SERVING)
        fail(service, &why);
}

/* These are what PMIx_server_setup_fork() would give. A client takes the server's version from the name of
 * the variable. */
static bool export_variables(const struct mpi_service *service, uint16_t port)
{
    static const char *const uri_names[] = {"PMIX_SERVER_URI41", "PMIX_SERVER_URI4", "PMIX_SERVER_URI3",
                                            "PMIX_SERVER_URI21", "PMIX_SERVER_URI2"};
    char uri[256];
    snprintf(uri, sizeof uri, "%s" PMIX_SERVER_SUFFIX ".%d;tcp4://127.0.0.1:%u", service->job,
             service->ranks.first, port);
    bool exported = setenv("PMIX_NAMESPACE", service->job, 1) == 0 &&
                    setenv("PMIX_SECURITY_MODE", "native", 1) == 0 &&
                    setenv("PMIX_GDS_MODULE", "hash", 1) == 0 &&
                    setenv("PMIX_BFROP_BUFFER_TYPE", "PMIX_BFROP_BUFFER_NON_DESC", 1) == 0;
    /* Otherwise Open MPI 4 takes a process that neither mpirun nor srun has started for a job of one. */
    exported &= setenv("OMPI_MCA_schizo", "ompi", 0) == 0;
    for (size_t i = 0; i < COUNT_OF(uri_names); i++)
        exported &= setenv(uri_names[i], uri, 1) == 0;
    return exported;
}

/* Where loopback is down there is no PMIx, and other jobs must still run. */
bool pmix_relay_open(struct mpi_service *service)
{
    struct pmix_relay *pmix = service->pmix = command_allocate(1, sizeof *pmix);
    struct sockaddr_in address = loopback(0);
    socklen_t length = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    pmix->listener = (struct mpi_watch){fd, on_connection};
    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, length) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, (struct sockaddr *)&address, &length) == 0 &&
        !mpi_watch_add(service, &pmix->listener))
        return false;
    return export_variables(service, ntohs(address.sin_port));
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *place)
{
    (void)file, (void)kind, (void)place;
    remove(path);
    return 0;
}

void pmix_relay_close(struct mpi_service *service)
{
    if (*service->pmix->folder)
        nftw(service->pmix->folder, remove_entry, OPEN_FOLDERS_MAX, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
