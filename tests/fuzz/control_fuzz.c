/* A simulated job, a server and a stranger go through all that the control plane does, while the input spoils
 * the messages that they get: Hellos, Answers, cards, routed messages and the tree's own. The job may fail,
 * but no process may crash, leak, spin, or be unable to leave. */
#include "fuzz.h"
#include "spoil.h"

#include "job.h"

enum { SIZE = 4, SERVER = SIZE, STRANGER, PROCESSES, EVENTS_MAX = 1000000 };

static void run(struct sim *sim, nanos duration)
{
    for (nanos until = sim_now(sim) + duration; sim_step(sim, until);)
        SIM_CHECK(sim, sim_counters(sim).events < EVENTS_MAX);
}

static void start(struct job *job, struct member *all[PROCESSES])
{
    all[SERVER] = member_open(job->sim, job->hosts[1], job->descriptors, "job=serve network.ports=7100");
    all[STRANGER] =
        member_open(job->sim, job->hosts[0], job->descriptors, "job=stranger server=10.0.0.2:7100");
    oob_join(all[SERVER]->oob, NULL);
    oob_join(all[STRANGER]->oob, NULL);
    for (int rank = 0; rank < SIZE; rank++)
        all[rank] = job_claim(job, rank, job->hosts[rank % 2], rank == 1 ? "server=10.0.0.2:7100" : "");
}

static void talk(struct member *all[PROCESSES])
{
    for (int rank = 0; rank < SIZE; rank++) {
        oob_publish(all[rank]->oob, "name", "value", 5, NULL);
        oob_fence(all[rank]->oob);
    }
    member_want(all[3], 2);
    member_send(all[2], 3, 1, 100);
    member_send(all[0], RH_ALL_PEERS, 2, 70000);
    oob_lookup(all[2]->oob, 100, 3, "late", 0);
    oob_dial_socket(all[1]->oob, 101, 2);
    oob_add_peer(all[STRANGER]->oob, 102, "train.1");
    run(all[0]->sim, SECOND);
    oob_publish(all[3]->oob, "late", "value", 5, NULL);
    if (all[STRANGER]->met.count)
        member_send(all[STRANGER], all[STRANGER]->met_peer, 3, 100);
}

/* Their bytes may be among the spoilt, and member_free() would check them. */
static void drop_parcels(struct member *member)
{
    for (struct member_parcel *held; (held = list_pop(&member->parcels, struct member_parcel, node));
         free(held))
        blob_release(held->user_message);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    spoil_by(bytes, length);
    struct job *job = job_new(1, 2, SIZE, "tree.radix=2 timeouts.start=3s timeouts.peer=3s");
    struct member *all[PROCESSES];
    start(job, all);
    run(job->sim, SECOND);
    talk(all);
    run(job->sim, SECOND);
    member_kill(all[1]); /* a relay, so that the tree has to heal */
    run(job->sim, SECOND);
    for (int i = 0; i < PROCESSES; i++) {
        if (all[i]->oob)
            oob_leave(all[i]->oob, sim_now(job->sim) + SECOND);
        run(job->sim, 2 * SECOND);
        SIM_CHECK(job->sim, !all[i]->oob);
    }
    for (int i = 0; i < PROCESSES; i++) {
        drop_parcels(all[i]);
        member_free(all[i]);
    }
    job_free(job);
    return 0;
}
