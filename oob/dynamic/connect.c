#include "oob/dynamic/state.h"

#include <stdlib.h>
#include <string.h>

struct introduction {
    struct list node;
    struct oob *oob;
    uint64_t ticket;
    bool had_met; /* so that the URI may be that of the peer's successor */
    char job[JOB_NAME_MAX + 1];
    uint32_t rank;
    struct timer deadline; /* for the server to give the URI */
    char *text;            /* a URI, or a name */
};

static void introduction_free(struct introduction *introduction)
{
    list_remove(&introduction->node);
    timer_stop(&introduction->deadline);
    free(introduction->text);
    free(introduction);
}

static void report(struct oob *oob, uint64_t ticket, rh_peer number, const rh_error *why)
{
    if (ticket == SERVER_TICKET)
        server_answered(oob, number, why);
    else
        oob->callbacks.done(oob->callbacks.user, ticket, number, why);
}

static void conclude(struct oob *oob, struct introduction *introduction, rh_peer number, const rh_error *why)
{
    report(oob, introduction->ticket, number, why);
    introduction_free(introduction);
}

static rh_status check_rank(const struct oob *oob, uint32_t rank, rh_error *why)
{
    if (rank < oob->size)
        return error_clear(why);
    return error_set(why, RH_INVALID, "%s: %s.%u is not in this job, which has the same name and %u ranks",
                     oob->label, oob->plan->job, rank, oob->size);
}

/* The tree knows its own ranks better than any URI does. */
static void answer_for_rank(struct oob *oob, struct introduction *introduction)
{
    rh_error why;
    if (check_rank(oob, introduction->rank, &why) == RH_OK)
        peer_for_use(oob, introduction->rank, &why);
    conclude(oob, introduction, why.status == RH_OK ? (rh_peer)introduction->rank : RH_ANY_PEER, &why);
}

static void readdress(struct peer *peer, struct uri *uri)
{
    free(peer->given);
    peer->given = uri;
    dial_start_over(peer->control);
    dial_start_over(peer->rails);
}

static void await_answer(struct peer *peer, struct introduction *introduction)
{
    introduction->had_met = peer->association->met;
    peer->association->with_server |= introduction->ticket == SERVER_TICKET;
    list_append(&peer->association->introductions, &introduction->node);
    control_signal(peer, WIRE__MESSAGE__BODY_PING);
    association_progress(peer);
}

static void introduce_by_uri(struct oob *oob, struct introduction *introduction)
{
    struct uri *uri = NULL;
    rh_error why;
    if (uri_parse(introduction->text, &uri, &why) != RH_OK) {
        conclude(oob, introduction, RH_ANY_PEER, &why);
        return;
    }
    if (*uri->job) {
        text_copy(introduction->job, sizeof introduction->job, uri->job);
        introduction->rank = uri->rank;
    }
    struct peer *peer =
        *introduction->job ? association_find(oob, introduction->job, introduction->rank) : NULL;
    if (!peer && !strcmp(introduction->job, oob->plan->job)) {
        free(uri);
        answer_for_rank(oob, introduction);
        return;
    }
    if (!peer && *introduction->job && associations_check_room(oob, &why) != RH_OK) {
        free(uri);
        conclude(oob, introduction, RH_ANY_PEER, &why);
        return;
    }
    if (peer)
        readdress(peer, uri);
    else
        peer = association_begin(oob, introduction->job, introduction->rank, uri);
    if (peer)
        await_answer(peer, introduction);
    else
        conclude(oob, introduction, RH_ANY_PEER, oob->failure);
}

static void take_uri(void *user, uint64_t ticket, struct oob_value value, const rh_error *why)
{
    (void)ticket;
    struct introduction *introduction = user;
    struct oob *oob = introduction->oob;
    char *uri = why->status == RH_OK ? strndup(value.data, value.length) : NULL;
    if (why->status == RH_OK && !uri)
        oob_out_of_memory(oob);
    if (!uri) {
        conclude(oob, introduction, RH_ANY_PEER, why->status == RH_OK ? oob->failure : why);
        return;
    }
    list_remove(&introduction->node);
    timer_stop(&introduction->deadline);
    free(introduction->text);
    introduction->text = uri;
    introduce_by_uri(oob, introduction);
}

static void give_up(void *owner)
{
    struct introduction *introduction = owner;
    struct oob *oob = introduction->oob;
    oob_lookup_cancel(oob, introduction->ticket);
    rh_error why;
    error_set(&why, RH_NOT_FOUND, "%s: the server gave no address for \"%.255s\" within %g s", oob->label,
              introduction->text, clock_seconds(oob->settings->timeouts.peer));
    oob_explain_server(oob, &why);
    conclude(oob, introduction, RH_ANY_PEER, &why);
}

static void introduce_by_name(struct oob *oob, struct introduction *introduction)
{
    const char *name = introduction->text;
    if (name_parse(name, strlen(name), introduction->job, &introduction->rank, NULL) != RH_OK ||
        strcmp(introduction->job, oob->plan->job) != 0) {
        *introduction->job = '\0';
        list_append(&oob->dynamic->associations.inquiries, &introduction->node);
        timer_set(&introduction->deadline, oob_now(oob) + oob->settings->timeouts.peer);
        values_ask(oob, (struct finder){.found = take_uri, .user = introduction}, introduction->ticket,
                   RH_ANY_PEER, name, 0);
        return;
    }
    struct peer *peer = association_find(oob, introduction->job, introduction->rank);
    if (peer)
        await_answer(peer, introduction);
    else
        answer_for_rank(oob, introduction);
}

static void introduce(struct oob *oob, struct introduction *introduction)
{
    size_t length = strlen(introduction->text);
    if (oob->failure)
        conclude(oob, introduction, RH_ANY_PEER, oob->failure);
    else if (length && length <= OOB_VALUE_NAME_MAX && !strpbrk(introduction->text, ":@"))
        introduce_by_name(oob, introduction);
    else
        introduce_by_uri(oob, introduction);
}

void oob_add_peer(struct oob *oob, uint64_t ticket, const char *uri)
{
    struct introduction *introduction = malloc(sizeof *introduction);
    char *text = introduction ? strdup(uri) : NULL;
    if (!text) {
        free(introduction);
        rh_error why;
        error_no_memory(&why);
        report(oob, ticket, RH_ANY_PEER, &why);
        return;
    }
    *introduction = (struct introduction){.oob = oob, .ticket = ticket, .text = text};
    list_init(&introduction->node);
    timer_init(&introduction->deadline, &oob->timers, give_up, introduction);
    introduce(oob, introduction);
}

/* Takes over the URI. */
static rh_status number_outsider(struct oob *oob, struct uri *uri, bool begin, rh_peer *number, rh_error *why)
{
    struct peer *peer = association_find(oob, uri->job, uri->rank);
    if (!peer && begin && associations_check_room(oob, why) != RH_OK) {
        free(uri);
        return RH_LIMIT;
    }
    if (!peer && begin)
        peer = association_begin(oob, uri->job, uri->rank, uri);
    else
        free(uri);
    if (!peer)
        return begin ? error_no_memory(why) : RH_NOT_FOUND;
    peer->association->numbered = true;
    *number = peer->number;
    return error_clear(why);
}

rh_status oob_number_peer(struct oob *oob, const char *text, bool begin, rh_peer *number, rh_error *why)
{
    if (oob->failure)
        return error_set(why, oob->failure->status, "%s", oob->failure->message);
    struct uri *uri;
    rh_status status = uri_parse(text, &uri, why);
    if (status != RH_OK)
        return status;
    if (*uri->job && strcmp(uri->job, oob->plan->job) != 0)
        return number_outsider(oob, uri, begin, number, why);
    *number = uri->rank;
    status = *uri->job
                 ? check_rank(oob, uri->rank, why)
                 : error_set(why, RH_INVALID, "\"%.80s\" names no process; write store.0@node1:7000", text);
    free(uri);
    return status;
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
        if (introduction->had_met && !peer->oob->leaving)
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
    if (!oob->joined)
        error_append(why, "\n  the job has not started");
    list_for_each (introduction, &oob->dynamic->associations.inquiries, struct introduction, node) {
        if (introduction->ticket != ticket)
            continue;
        error_append(why, "\n  its address is not known yet");
        oob_explain_server(oob, why);
    }
    list_for_each (peer, &oob->peers->all, struct peer, node) {
        if (!peer->association)
            continue;
        list_for_each (introduction, &peer->association->introductions, struct introduction, node)
            if (introduction->ticket == ticket)
                dial_explain(peer->control, why);
    }
}

void introductions_free(struct list *introductions)
{
    list_for_each (introduction, introductions, struct introduction, node)
        introduction_free(introduction);
}
