/* This method starts a job by PMI-1's put, barrier and get, under mpiexec.hydra and srun --mpi=pmi2. */
#include "base/error.h"
#include "base/hex.h"
#include "oob/bootstrap/launchers/launcher.h"
#include "oob/bootstrap/launchers/pmi_channel.h"

#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define OUTPUT_TIME (5 * SECOND)  /* for Hydra to read what the aborting rank has written */
#define ORIGIN_TIME (10 * SECOND) /* for that rank to tell the job, and then Hydra */
#define KILL_TIME (2 * SECOND)

/* A value may hold no space, and launchers cut one short of the 1,024 bytes that they promise. So bytes go in
 * hexadecimal pieces, each under a key that has the context, the round, the rank and the offset. */
#define PIECE_KEY "railhead-%u-%u-%d-%zu"
enum { PIECE_BYTES = 256 };

/* Hydra's ranks inherit the variables of the srun that started its proxies. */
static bool is_slurms(void)
{
    return launcher_variable("SLURM_STEP_NODELIST") && launcher_variable("PMI_JOBID") &&
           !launcher_variable("MPI_LOCALNRANKS");
}

/* By the library's name, since an interpreter hides the symbols of what it loads. */
static int is_mpi(struct dl_phdr_info *library, size_t size, void *user)
{
    (void)size;
    (void)user;
    return strstr(library->dlpi_name, "/libmpi") != NULL;
}

/* Slurm answers only the first `init`, and MPI cannot do without. */
bool pmi_is_taken(void)
{
    return is_slurms() && dl_iterate_phdr(is_mpi, NULL);
}

static rh_status identify(struct job_info *info, rh_error *why)
{
    return launcher_read_place("PMI_RANK", "PMI_SIZE", info, why);
}

/* The state is the name of the job's key-value space. */
static rh_status prepare(const struct bootstrap_env *env, struct job_info *info, rh_error *why)
{
    nanos deadline = clock_now() + env->settings->timeouts.start;
    struct pmi_reply reply;
    rh_status status = pmi_channel_hold(deadline, why);
    if (status == RH_OK)
        status = pmi_channel_ask(deadline, "my_kvsname", &reply, why, "cmd=get_my_kvsname");
    if (status != RH_OK)
        return status;
    const char *space = pmi_reply_get(&reply, "kvsname");
    if (!space)
        return error_set(why, RH_PROTOCOL, "the launcher's PMI reply has no kvsname");
    launcher_name_job(env->settings, space, info);
    info->local = is_slurms() ? launcher_has_all_here("SLURM_STEP_TASKS_PER_NODE", info)
                              : launcher_has_all_here("MPI_LOCALNRANKS", info);
    info->state = strdup(space);
    return info->state ? RH_OK : error_no_memory(why);
}

static rh_status share(struct job_info *info, struct round *round, const void *bytes, size_t length,
                       rh_error *why)
{
    rh_status status = RH_OK;
    struct pmi_reply reply;
    for (size_t offset = 0; offset < length && status == RH_OK; offset += PIECE_BYTES) {
        char piece[2 * PIECE_BYTES + 1];
        hex_encode((const uint8_t *)bytes + offset, MIN(PIECE_BYTES, length - offset), piece);
        status = pmi_channel_ask(round->deadline, "put_result", &reply, why,
                                 "cmd=put kvsname=%s key=" PIECE_KEY " value=%s", (char *)info->state,
                                 info->serial, round->number, info->rank, offset, piece);
    }
    if (status == RH_OK)
        status = pmi_channel_ask(round->deadline, "barrier_out", &reply, why, "cmd=barrier_in");
    if (status == RH_TIMEOUT)
        return error_set(why, status, "some rank has not called rh_init(); PMI does not tell which");
    return status;
}

static rh_status fetch(struct job_info *info, const struct round *round, int rank, void *bytes, size_t length,
                       rh_error *why)
{
    for (size_t offset = 0; offset < length; offset += PIECE_BYTES) {
        struct pmi_reply reply;
        rh_status status =
            pmi_channel_ask(round->deadline, "get_result", &reply, why, "cmd=get kvsname=%s key=" PIECE_KEY,
                            (char *)info->state, info->serial, round->number, rank, offset);
        if (status != RH_OK)
            return status;
        const char *piece = pmi_reply_get(&reply, "value");
        size_t wanted = MIN(PIECE_BYTES, length - offset);
        if (!piece || hex_decode(piece, (uint8_t *)bytes + offset, wanted) != wanted)
            return error_set(why, RH_PROTOCOL, "the launcher has garbled it");
    }
    return RH_OK;
}

static bool has_unread_output(int fd)
{
    struct stat status;
    int unread = 0;
    return !fstat(fd, &status) && S_ISFIFO(status.st_mode) && !ioctl(fd, FIONREAD, &unread) && unread > 0;
}

/* Hydra's proxy passes a request on before any output that is also waiting, and mpiexec exits at an abort. */
static void await_output_read(void)
{
    nanos deadline = clock_now() + OUTPUT_TIME;
    while ((has_unread_output(STDOUT_FILENO) || has_unread_output(STDERR_FILENO)) && clock_now() < deadline)
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
}

/* No reply comes: the wait is for the kill. */
static void ask_hydra_to_abort(int status)
{
    struct pmi_reply reply;
    pmi_channel_ask(clock_now() + KILL_TIME, "", &reply, NULL, "cmd=abort exitcode=%d", status);
}

/* Slurm would report its kill in place of the status. */
static void abort_job(struct job_info *info, int status, const char *message)
{
    (void)info;
    (void)message;
    if (is_slurms())
        return;
    await_output_read();
    ask_hydra_to_abort(status);
}

/* Hydra takes an exit for a crash. It then reports a status of its own, and kills that host's other ranks,
 * perhaps the aborting one before it has told the job. If that rank never asks Hydra, this one does. */
static void await_abort(struct job_info *info, int status)
{
    (void)info;
    if (is_slurms())
        return;
    pmi_channel_await_end(clock_now() + ORIGIN_TIME);
    ask_hydra_to_abort(status);
}

/* After a failed start the channel stays held, so that the launcher ends the ranks that wait for this one. */
static void release(struct job_info *info)
{
    free(info->state);
    if (info->met)
        pmi_channel_release();
}

const struct bootstrap_method bootstrap_pmi = {.identify = identify,
                                               .prepare = prepare,
                                               .share = share,
                                               .fetch = fetch,
                                               .abort = abort_job,
                                               .await_abort = await_abort,
                                               .release = release};
