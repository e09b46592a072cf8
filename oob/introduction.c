#include "oob/state.h"

#include <stdlib.h>
#include <string.h>

struct introduction {
    struct list node;
    uint64_t ticket;
    bool had_met; /* so that the URI may be that of the peer's successor */
    char job[JOB_NAME_MAX + 1];
    uint32_t rank;
    char uri[];
};

static void conclude(struct oob *oob, struct introduction *introduction, rh_peer number, const rh_error *why)
{
    oob->callbacks.done(oob->callbacks.user, introduction->ticket, number, why);
    list_remove(&introduction->node);
    free(introduction);
}

/* The tree knows its own ranks better than any URI does. */
static void answer_for_rank(struct oob *oob, struct introduction *introduction)
{
    rh_error why;
    error_clear(&why);
    if (introduction->rank >= oob->size)
        error_set(&why, RH_INVALID, "%s: %s.%u is not in this job, which has the same name and %u ranks",
                  oob->label, introduction->job, introduction->rank, oob->size);
    else
        peer_for_use(oob, introduction->rank, &why);
    conclude(oob, introduction, why.status == RH_OK ? (rh_peer)introduction->rank : RH_ANY_PEER, &why);
}

static void readdress(struct peer *peer, struct uri *uri)
{
    free(peer->given);
    peer->given = uri;
    dial_start_over(&peer->control);
    dial_start_over(&peer->rails);
    control_signal(peer, WIRE__MESSAGE__BODY_PING);
    association_progress(peer);
}

static void introduce(struct oob *oob, struct introduction *introduction)
{
    struct uri *uri = NULL;
    rh_error why;
    if (oob->failure || uri_parse(introduction->uri, &uri, &why) != RH_OK) {
        conclude(oob, introduction, RH_ANY_PEER, oob->failure ? oob->failure : &why);
        return;
    }
    if (*uri->job) {
        text_copy(introduction->job, sizeof introduction->job, uri->job);
        introduction->rank = uri->rank;
    }
    struct peer *peer =
        *introduction->job ? association_find(oob, introduction->job, introduction->rank) : NULL;
    if (!peer && !strcmp(introduction->job, oob->plan.job)) {
        free(uri);
        answer_for_rank(oob, introduction);
        return;
    }
    if (peer)
        readdress(peer, uri);
    else
        peer = association_begin(oob, introduction->job, introduction->rank, uri);
    if (!peer) {
        conclude(oob, introduction, RH_ANY_PEER, oob->failure);
        return;
    }
    introduction->had_met = peer->association->met;
    list_append(&peer->association->introductions, &introduction->node);
}

void oob_add_peer(struct oob *oob, uint64_t ticket, const char *uri)
{
    struct introduction *introduction = calloc(1, sizeof *introduction + strlen(uri) + 1);
    if (!introduction) {
        rh_error why;
        error_no_memory(&why);
        oob->callbacks.done(oob->callbacks.user, ticket, RH_ANY_PEER, &why);
        return;
    }
    list_init(&introduction->node);
    introduction->ticket = ticket;
    memcpy(introduction->uri, uri, strlen(uri) + 1);
    introduce(oob, introduction);
}

void introductions_succeed(struct peer *peer)
{
    list_for_each (introduction, &peer->association->introductions, struct introduction, node)
        conclude(peer->oob, introduction, peer->number, &(rh_error){RH_OK, ""});
}

static void introduce_again(struct oob *oob, struct introduction *introduction)
{
    list_remove(&introduction->node);
    introduce(oob, introduction);
}

void introductions_fail(struct peer *peer, const rh_error *why)
{
    list_for_each (introduction, &peer->association->introductions, struct introduction, node) {
        if (introduction->had_met && !leave_begun(peer->oob))
            introduce_again(peer->oob, introduction);
        else
            conclude(peer->oob, introduction, RH_ANY_PEER, why);
    }
}

/* Asked for no name, a process says that it is not the one, and who it is. */
void association_learn_name(struct peer *peer, const Wire__Answer *answer)
{
    if (job_name_check(answer->job, NULL) != RH_OK)
        return;
    list_for_each (introduction, &peer->association->introductions, struct introduction, node) {
        text_copy(introduction->job, sizeof introduction->job, answer->job);
        introduction->rank = answer->rank;
        introduce_again(peer->oob, introduction);
    }
    association_end(peer, &(rh_error){RH_CANCELLED, ""}, RH_OK);
}

void oob_explain_introduction(const struct oob *oob, uint64_t ticket, rh_error *why)
{
    if (!join_done(oob))
        error_append(why, "\n  the job has not started");
    list_for_each (peer, &oob->peers.all, struct peer, node) {
        if (!peer->association)
            continue;
        list_for_each (introduction, &peer->association->introductions, struct introduction, node)
            if (introduction->ticket == ticket)
                dial_explain(&peer->control, why);
    }
}

void introductions_free(struct peer *peer)
{
    list_for_each (introduction, &peer->association->introductions, struct introduction, node)
        free(introduction);
}
