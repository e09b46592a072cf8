/* The top of the tree reports to all below it which ranks they are waiting for, or that it has failed. */
#include "oob/job/state.h"

#include <stdlib.h>
#include <string.h>

/* Ranks that wait for a redirect hear it too, though they are nobody's children yet. */
static void spread(struct oob *oob, const Wire__Message *message)
{
    tree_send_down(oob, message, NULL);
    if (oob->joined)
        return;
    list_for_each (peer, &oob->peers->all, struct peer, node)
        if (peer->member->awaits_redirect)
            control_send(peer, message);
}

static bool same_waiting(const Wire__Waiting *one, const Wire__Waiting *other)
{
    return one && one->fence == other->fence && !strcmp(one->note, other->note) &&
           one->ranks.len == other->ranks.len &&
           (!one->ranks.len || !memcmp(one->ranks.data, other->ranks.data, one->ranks.len));
}

void tree_take_waiting(struct oob *oob, const Wire__Waiting *waiting)
{
    if (same_waiting(oob->job->tree.waiting, waiting))
        return;
    struct blob *packed = blob_pack(&waiting->base);
    wire__waiting__free_unpacked(oob->job->tree.waiting, NULL);
    oob->job->tree.waiting = packed ? wire__waiting__unpack(NULL, packed->length, packed->bytes) : NULL;
    blob_release(packed);
    if (oob->job->tree.waiting)
        spread(oob, MESSAGE(WAITING, .waiting = oob->job->tree.waiting));
}

void tree_announce_waiting(struct oob *oob, uint64_t fence, const struct rankset *ranks, const char *note)
{
    Wire__Waiting waiting = WIRE__WAITING__INIT;
    waiting.fence = fence;
    waiting.ranks = oob_pack_ranks(oob, ranks);
    waiting.note = (char *)(note ? note : "");
    tree_take_waiting(oob, &waiting);
    free(waiting.ranks.data);
}

void tree_send_waiting(struct peer *peer)
{
    struct oob *oob = peer->oob;
    Wire__Waiting *waiting = oob->job->tree.waiting;
    if (waiting && waiting->fence == (oob->joined ? oob->job->fence.ended + 1 : 0))
        control_send(peer, MESSAGE(WAITING, .waiting = waiting));
}

void tree_describe_waiting(const struct rankset *ranks, const char *note, rh_error *why)
{
    error_append(why, "waiting for ");
    rankset_describe(ranks, why);
    if (note && *note)
        error_append(why, "\n  %s", note);
}

/* The root may have spoken before this rank's own contribution reached it. */
bool tree_explain_waiting(const struct oob *oob, uint64_t fence, rh_error *why)
{
    const Wire__Waiting *waiting = oob->job->tree.waiting;
    struct rankset ranks;
    if (!waiting || waiting->fence != fence || !rankset_init(&ranks, oob->size))
        return false;
    unpack_ranks(&ranks, waiting->ranks);
    rankset_remove(&ranks, oob->rank);
    bool known = !rankset_empty(&ranks);
    if (known)
        tree_describe_waiting(&ranks, waiting->note, why);
    rankset_free(&ranks);
    return known;
}

void tree_send_failure(struct oob *oob, const rh_error *cause)
{
    Wire__Failure failure = WIRE__FAILURE__INIT;
    failure.status = cause->status;
    failure.text = (char *)cause->message;
    spread(oob, MESSAGE(FAILURE, .failure = &failure));
}

void tree_take_failure(struct peer *peer, const Wire__Failure *failure)
{
    struct oob *oob = peer->oob;
    if (!(peer->needs & (NEED_JOIN | NEED_PARENT_LINK)))
        return;
    rh_error cause;
    error_set(&cause, failure_status(failure->status), "%s", failure->text);
    tree_send_failure(oob, &cause);
    oob_fail_because(oob, cause.status, cause.message);
}
