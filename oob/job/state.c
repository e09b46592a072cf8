/* This sets up and frees the job layer. */
#include "oob/job/state.h"

void job_state_init(struct oob *oob)
{
    list_init(&oob->job->tree.children);
    join_init(oob);
    leave_init(oob);
    abort_init(oob);
}

bool job_state_allocate(struct oob *oob)
{
    return rankset_init(&oob->job->scratch, oob->size) && registry_init(oob) && tree_init(oob) &&
           parent_link_init(oob) && membership_init(oob) && failure_detector_init(oob) && fence_init(oob);
}

void job_state_free(struct oob *oob)
{
    struct job_state *job = oob->job;
    tree_free(oob);
    map_free_with_values(&job->registry.machines);
    free(job->registry.note);
    free(job->aborting.message);
    blob_release(job->fence.release);
    for (int reason = 0; reason < EXIT_REASONS; reason++)
        rankset_free(&job->membership.by_reason[reason]);
    struct rankset *sets[] = {&job->scratch,
                              &job->registry.registered,
                              &job->parent_link.candidates,
                              &job->failure_detector.missing,
                              &job->membership.gone,
                              &job->membership.for_parent,
                              &job->membership.for_children,
                              &job->membership.called,
                              &job->fence.lost,
                              &job->fence.left,
                              &job->fence.missed,
                              &job->fence.arrived,
                              &job->fence.reported};
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        rankset_free(sets[i]);
}
