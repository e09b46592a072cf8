#include "oob/dynamic/state.h"

#include <stdlib.h>
#include <string.h>

struct connect_request {
    struct list node;
    struct oob *oob;
    uint64_t request_id;
    bool had_met; /* so that the URI may be that of the peer's successor */
    char job[JOB_NAME_MAX + 1];
    uint32_t rank;
    struct timer deadline; /* for the server to give the URI */
    char *text;            /* a URI, or a name */
    char *name;            /* under which the server had that URI, or NULL */
};

static void connect_request_free(struct connect_request *request)
{
    list_remove(&request->node);
    timer_stop(&request->deadline);
    free(request->text);
    free(request->name);
    free(request);
}

static void report(struct oob *oob, uint64_t request_id, rh_peer number, const rh_error *why)
{
    if (request_id == SERVER_REQUEST_ID)
        name_client_answered(oob, number, why);
    else
        oob->callbacks.done(oob->callbacks.user, request_id, number, why);
}

static void conclude(struct connect_request *request, rh_peer number, const rh_error *why)
{
    report(request->oob, request->request_id, number, why);
    connect_request_free(request);
}

static rh_status check_rank(const struct oob *oob, uint32_t rank, rh_error *why)
{
    if (rank < oob->size)
        return error_clear(why);
    return error_set(why, RH_INVALID, "%s: %s.%u is not in this job, which has the same name and %u ranks",
                     oob->label, oob->job_info->job, rank, oob->size);
}

/* The tree knows its own ranks better than any URI does. */
static void answer_for_rank(struct oob *oob, struct connect_request *request)
{
    rh_error why;
    if (check_rank(oob, request->rank, &why) == RH_OK)
        peer_for_use(oob, request->rank, &why);
    conclude(request, why.status == RH_OK ? (rh_peer)request->rank : RH_ANY_PEER, &why);
}

static void await_answer(struct peer *peer, struct connect_request *request)
{
    request->had_met = peer->session->met;
    peer->session->with_server |= request->request_id == SERVER_REQUEST_ID;
    peer->session->by_name |= request->name != NULL;
    list_append(&peer->session->connect_requests, &request->node);
    control_signal(peer, WIRE__MESSAGE__BODY_PING);
    session_progress(peer);
}

static void start_by_uri(struct oob *oob, struct connect_request *request)
{
    struct uri *uri = NULL;
    rh_error why;
    if (uri_parse(request->text, &uri, &why) != RH_OK) {
        conclude(request, RH_ANY_PEER, &why);
        return;
    }
    if (*uri->job) {
        text_copy(request->job, sizeof request->job, uri->job);
        request->rank = uri->rank;
    }
    struct peer *peer = *request->job ? session_find(oob, request->job, request->rank) : NULL;
    if (!peer && !strcmp(request->job, oob->job_info->job)) {
        free(uri);
        answer_for_rank(oob, request);
        return;
    }
    if (!peer && *request->job && sessions_check_room(oob, &why) != RH_OK) {
        free(uri);
        conclude(request, RH_ANY_PEER, &why);
        return;
    }
    if (peer)
        session_readdress(peer, uri);
    else
        peer = session_begin(oob, request->job, request->rank, uri);
    if (peer)
        await_answer(peer, request);
    else
        conclude(request, RH_ANY_PEER, oob->failure);
}

static void take_uri(void *user, uint64_t request_id, struct oob_value value, const rh_error *why)
{
    (void)request_id;
    struct connect_request *request = user;
    struct oob *oob = request->oob;
    char *uri = why->status == RH_OK ? strndup(value.data, value.length) : NULL;
    if (why->status == RH_OK && !uri)
        oob_out_of_memory(oob);
    if (!uri) {
        conclude(request, RH_ANY_PEER, why->status == RH_OK ? oob->failure : why);
        return;
    }
    list_remove(&request->node);
    timer_stop(&request->deadline);
    request->name = request->text;
    request->text = uri;
    successor_take_registration(oob, request->name, value);
    start_by_uri(oob, request);
}

static void give_up(void *owner)
{
    struct connect_request *request = owner;
    struct oob *oob = request->oob;
    oob_lookup_cancel(oob, request->request_id);
    rh_error why;
    error_set(&why, RH_NOT_FOUND, "%s: the server gave no address for \"%.255s\" within %g s", oob->label,
              request->text, clock_seconds(oob->settings->timeouts.peer));
    oob_explain_server(oob, &why);
    conclude(request, RH_ANY_PEER, &why);
}

static void start_by_name(struct oob *oob, struct connect_request *request)
{
    const char *name = request->text;
    if (name_parse(name, strlen(name), request->job, &request->rank, NULL) != RH_OK ||
        strcmp(request->job, oob->job_info->job) != 0) {
        *request->job = '\0';
        list_append(&oob->dynamic->sessions.awaiting_uri, &request->node);
        timer_set(&request->deadline, oob_now(oob) + oob->settings->timeouts.peer);
        lookup_start(oob, (struct lookup_callback){.found = take_uri, .user = request}, request->request_id,
                     RH_ANY_PEER, name, 0);
        return;
    }
    struct peer *peer = session_find(oob, request->job, request->rank);
    if (peer)
        await_answer(peer, request);
    else
        answer_for_rank(oob, request);
}

static void start_request(struct oob *oob, struct connect_request *request)
{
    size_t length = strlen(request->text);
    if (oob->failure)
        conclude(request, RH_ANY_PEER, oob->failure);
    else if (length && length <= OOB_VALUE_NAME_MAX && !strpbrk(request->text, ":@"))
        start_by_name(oob, request);
    else
        start_by_uri(oob, request);
}

void oob_add_peer(struct oob *oob, uint64_t request_id, const char *uri)
{
    struct connect_request *request = malloc(sizeof *request);
    char *text = request ? strdup(uri) : NULL;
    if (!text) {
        free(request);
        rh_error why;
        error_no_memory(&why);
        report(oob, request_id, RH_ANY_PEER, &why);
        return;
    }
    *request = (struct connect_request){.oob = oob, .request_id = request_id, .text = text};
    list_init(&request->node);
    timer_init(&request->deadline, &oob->timers, give_up, request);
    start_request(oob, request);
}

/* Takes over the URI. */
static rh_status number_external(struct oob *oob, struct uri *uri, bool begin, rh_peer *number, rh_error *why)
{
    struct peer *peer = session_find(oob, uri->job, uri->rank);
    if (!peer && begin && sessions_check_room(oob, why) != RH_OK) {
        free(uri);
        return RH_LIMIT;
    }
    if (!peer && begin)
        peer = session_begin(oob, uri->job, uri->rank, uri);
    else
        free(uri);
    if (!peer)
        return begin ? error_no_memory(why) : RH_NOT_FOUND;
    peer->session->numbered = true;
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
    if (*uri->job && strcmp(uri->job, oob->job_info->job) != 0)
        return number_external(oob, uri, begin, number, why);
    *number = uri->rank;
    status = *uri->job
                 ? check_rank(oob, uri->rank, why)
                 : error_set(why, RH_INVALID, "\"%.80s\" names no process; write store.0@node1:7000", text);
    free(uri);
    return status;
}

void connect_requests_succeed(struct peer *peer)
{
    list_for_each (request, &peer->session->connect_requests, struct connect_request, node)
        conclude(request, peer->number, &(rh_error){RH_OK, ""});
}

static void restart_request(struct oob *oob, struct connect_request *request)
{
    list_remove(&request->node);
    start_request(oob, request);
}

/* The server may know of a successor. */
static void restart_by_name(struct oob *oob, struct connect_request *request)
{
    if (request->name && oob->kvs->server) {
        free(request->text);
        request->text = request->name;
        request->name = NULL;
    }
    restart_request(oob, request);
}

void connect_requests_fail(struct peer *peer, const rh_error *why)
{
    list_for_each (request, &peer->session->connect_requests, struct connect_request, node) {
        if (request->had_met && !peer->oob->leaving)
            restart_by_name(peer->oob, request);
        else
            conclude(request, RH_ANY_PEER, why);
    }
}

/* Asked for no name, a process says that it is not the one, and who it is. */
void session_learn_name(struct peer *peer, const Wire__Answer *answer)
{
    if (job_name_check(answer->job, NULL) != RH_OK)
        return;
    server_list_take_answer(peer, answer);
    list_for_each (request, &peer->session->connect_requests, struct connect_request, node) {
        text_copy(request->job, sizeof request->job, answer->job);
        request->rank = answer->rank;
        restart_request(peer->oob, request);
    }
    session_end(peer, &(rh_error){RH_CANCELLED, ""}, RH_OK);
}

void oob_explain_connect(const struct oob *oob, uint64_t request_id, rh_error *why)
{
    if (!oob->joined)
        error_append(why, "\n  the job has not started");
    list_for_each (request, &oob->dynamic->sessions.awaiting_uri, struct connect_request, node) {
        if (request->request_id != request_id)
            continue;
        error_append(why, "\n  its address is not known yet");
        if (oob->kvs->server)
            error_append(why, "; `railhead list` shows the names that the server has");
        oob_explain_server(oob, why);
    }
    list_for_each (peer, &oob->peers->all, struct peer, node) {
        if (!peer->session)
            continue;
        list_for_each (request, &peer->session->connect_requests, struct connect_request, node)
            if (request->request_id == request_id)
                dial_explain(peer->control, why);
    }
}

void connect_requests_free(struct list *requests)
{
    list_for_each (request, requests, struct connect_request, node)
        connect_request_free(request);
}
