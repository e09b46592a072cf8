/* The PMI-1 wire protocol, of mpiexec.hydra and srun --mpi=pmi2: put, barrier, get. */
#include "base/error.h"
#include "base/hex.h"
#include "oob/bootstrap/invitation.h"
#include "oob/bootstrap/launcher.h"
#include "oob/bootstrap/pmi_channel.h"

#include <link.h>
#include <stdlib.h>
#include <string.h>

#define ABORT_TIME (2 * SECOND)

/* A value may hold no space, and launchers cut one short of the 1,024 bytes that they promise. So a text goes
 * in hexadecimal pieces, the last of which holds its zero byte. */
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

static rh_status identify(struct plan *plan, rh_error *why)
{
    return launcher_read_place("PMI_RANK", "PMI_SIZE", plan, why);
}

/* The state is the name of the job's key-value space. */
static rh_status make_plan(const struct surroundings *surroundings, struct plan *plan, rh_error *why)
{
    nanos deadline = clock_now() + surroundings->settings->timeouts.start;
    struct pmi_reply reply;
    rh_status status = pmi_channel_hold(deadline, why);
    if (status == RH_OK)
        status = pmi_channel_ask(deadline, "my_kvsname", &reply, why, "cmd=get_my_kvsname");
    if (status != RH_OK)
        return status;
    const char *space = pmi_reply_get(&reply, "kvsname");
    if (!space)
        return error_set(why, RH_PROTOCOL, "the launcher's PMI reply has no kvsname");
    launcher_name_job(surroundings->settings, space, plan);
    plan->local = is_slurms() ? launcher_has_all_here("SLURM_STEP_TASKS_PER_NODE", plan)
                              : launcher_has_all_here("MPI_LOCALNRANKS", plan);
    plan->state = strdup(space);
    return plan->state ? RH_OK : error_no_memory(why);
}

static rh_status put(const struct plan *plan, nanos deadline, const char *text, rh_error *why)
{
    rh_status status = RH_OK;
    size_t length = strlen(text) + 1;
    for (size_t offset = 0; offset < length && status == RH_OK; offset += PIECE_BYTES) {
        char piece[2 * PIECE_BYTES + 1];
        hex_encode(text + offset, MIN(PIECE_BYTES, length - offset), piece);
        struct pmi_reply reply;
        status = pmi_channel_ask(deadline, "put_result", &reply, why,
                                 "cmd=put kvsname=%s key=railhead-%u-%zu value=%s", (char *)plan->state,
                                 plan->serial, offset, piece);
    }
    return status;
}

static rh_status get(const struct plan *plan, nanos deadline, char text[INVITATION_MAX], rh_error *why)
{
    for (size_t offset = 0; offset < INVITATION_MAX; offset += PIECE_BYTES) {
        struct pmi_reply reply;
        rh_status status =
            pmi_channel_ask(deadline, "get_result", &reply, why, "cmd=get kvsname=%s key=railhead-%u-%zu",
                            (char *)plan->state, plan->serial, offset);
        if (status != RH_OK)
            return status;
        const char *piece = pmi_reply_get(&reply, "value");
        size_t length = piece ? hex_decode(piece, text + offset, PIECE_BYTES) : 0;
        if (memchr(text + offset, '\0', length))
            return RH_OK;
        if (length < PIECE_BYTES)
            break;
    }
    return error_set(why, RH_PROTOCOL, "the launcher has garbled rank 0's address");
}

static rh_status broadcast(struct plan *plan, nanos deadline, char **text, rh_error *why)
{
    rh_status status = *text ? put(plan, deadline, *text, why) : RH_OK;
    struct pmi_reply reply;
    if (status == RH_OK)
        status = pmi_channel_ask(deadline, "barrier_out", &reply, why, "cmd=barrier_in");
    if (status == RH_TIMEOUT)
        return error_set(why, status, "some rank has not called rh_init(); PMI does not tell which");
    if (status != RH_OK || *text)
        return status;
    *text = malloc(INVITATION_MAX);
    return *text ? get(plan, deadline, *text, why) : error_no_memory(why);
}

/* No reply comes: the wait is for the kill. Slurm would report that kill in place of the status. */
static void abort_job(struct plan *plan, int status, const char *message)
{
    (void)plan;
    (void)message;
    struct pmi_reply reply;
    if (!is_slurms())
        pmi_channel_ask(clock_now() + ABORT_TIME, "", &reply, NULL, "cmd=abort exitcode=%d", status);
}

/* After a failed start the channel stays held, so that the launcher ends the ranks that wait for this one. */
static void release(struct plan *plan)
{
    free(plan->state);
    if (plan->met)
        pmi_channel_release();
}

const struct bootstrap bootstrap_pmi = {
    .identify = identify, .plan = make_plan, .broadcast = broadcast, .abort = abort_job, .release = release};
