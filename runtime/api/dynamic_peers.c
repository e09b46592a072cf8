/* The public calls that add peers and list them. */
#include "base/error.h"
#include "runtime/control/numbering.h"
#include "runtime/progress/argument.h"

#include <stdlib.h>
#include <string.h>

static void explain_add(const struct control_op *control_op, const char *peer_name, rh_error *why)
{
    (void)peer_name;
    error_append(why, "%.200s has not answered", control_op->text);
    oob_explain_connect(control_op->rh->oob, control_op->number, why);
}

static const struct control_op_kind add_kind = {NULL, explain_add, .cancellable = false};

struct add_work {
    struct oob *oob;
    uint64_t request_id;
    char *uri;
};

static void run_add(void *argument)
{
    const struct add_work *work = argument;
    oob_add_peer(work->oob, work->request_id, work->uri);
    free(work->uri);
}

static void start_add(struct call *call, struct control_op *control_op)
{
    struct add_work work = {call->rh->oob, control_op->number, strdup(control_op->text)};
    if (work.uri && event_thread_post(&call->rh->event_thread, run_add, &work, sizeof work))
        return;
    free(work.uri);
    control_op_discard(call, control_op);
}

rh_status rh_peer_add_abi(int abi, rh_context *rh, const char *uri, const rh_op *op, rh_request **request)
{
    if (!argument_context(abi, rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_peer_add", op, 0, request);
    call_check(&call, uri, "the URI is NULL");
    call_check(&call, !completion_is_unsignaled(call.completion),
               "it needs a request, a callback or a queue");
    call_take_buffer(&call, NULL, 0);
    struct control_op *control_op = control_op_open(&call, &add_kind, RH_ANY_PEER, uri);
    if (control_op)
        start_add(&call, control_op);
    return call_end(&call);
}

struct numbering {
    rh_context *rh;
    const char *uri;
    rh_peer peer;
    rh_status status;
    rh_error *why;
};

static void number_peer(void *argument)
{
    struct numbering *work = argument;
    work->status = peer_number_by_uri(work->rh, work->uri, &work->peer, work->why);
}

rh_status rh_peer_from_uri(rh_context *rh, const char *uri, rh_peer *peer, rh_error *why)
{
    if (!argument_control(rh, "rh_peer_from_uri") || !uri || !peer)
        return error_set(why, RH_INVALID,
                         "rh_peer_from_uri: an argument is NULL, or there is no control plane");
    struct numbering work = {.rh = rh, .uri = uri, .status = RH_CANCELLED, .why = why};
    context_lock(rh);
    if (rh->dp.leaving)
        error_set(why, RH_CANCELLED, "this process is leaving");
    else
        context_call(rh, number_peer, &work);
    context_unlock(rh);
    *peer = work.status == RH_OK ? work.peer : RH_ANY_PEER;
    return work.status;
}

/* The table is gone through twice: to measure it, and to fill one block with its rows and then their
 * texts. */
struct listing {
    rh_context *rh;
    rh_peer which;
    size_t count;
    size_t text_bytes;
    rh_peer_info *rows;
    char *next_text;
};

static void measure_row(void *user, const rh_peer_info *row)
{
    struct listing *listing = user;
    listing->count++;
    listing->text_bytes += strlen(row->name) + strlen(row->host) + strlen(row->uri) + 3;
}

static const char *keep_text(struct listing *listing, const char *text)
{
    char *kept = listing->next_text;
    listing->next_text = stpcpy(kept, text) + 1;
    return kept;
}

static void copy_row(void *user, const rh_peer_info *row)
{
    struct listing *listing = user;
    rh_peer_info *copy = &listing->rows[listing->count++];
    *copy = *row;
    copy->name = keep_text(listing, row->name);
    copy->host = keep_text(listing, row->host);
    copy->uri = keep_text(listing, row->uri);
}

/* Of an outsider that has ended, only the data plane still has a name, such as "store.0 on node2". */
static void show_ended(struct listing *listing, oob_show_fn *show)
{
    char name[CHANNEL_PEER_NAME_MAX];
    context_lock(listing->rh);
    const struct endpoint *endpoint = endpoint_find(&listing->rh->dp, listing->which);
    if (endpoint)
        text_copy(name, sizeof name, endpoint_name(endpoint));
    context_unlock(listing->rh);
    if (!endpoint)
        return;
    char *on = strstr(name, " on ");
    if (on)
        *on = '\0';
    show(listing, &(rh_peer_info){.peer = listing->which, .name = name, .host = on ? on + 4 : "", .uri = ""});
}

static bool show_rows(struct listing *listing, oob_show_fn *show)
{
    listing->count = 0;
    bool whole = oob_list_peers(listing->rh->oob, listing->which, show, listing);
    if (whole && !listing->count)
        show_ended(listing, show);
    return whole;
}

static void make_listing(void *argument)
{
    struct listing *listing = argument;
    if (!show_rows(listing, measure_row))
        return;
    listing->rows = malloc(listing->count * sizeof *listing->rows + listing->text_bytes + 1);
    if (!listing->rows)
        return;
    listing->next_text = (char *)(listing->rows + listing->count);
    if (show_rows(listing, copy_row))
        return;
    free(listing->rows);
    listing->rows = NULL;
}

rh_status rh_peer_list_abi(int abi, rh_context *rh, rh_peer peer, rh_peer_info **peers, size_t *count)
{
    if (!argument_context(abi, rh) || !argument_control(rh, "rh_peer_list"))
        return RH_INVALID;
    if (!peers || !count)
        return argument_wrong(rh, "rh_peer_list", "there is nowhere to put the list");
    struct listing listing = {.rh = rh, .which = peer};
    context_lock(rh);
    rh_status status = argument_peer(rh, "rh_peer_list", peer, RH_ALL_PEERS);
    if (status == RH_OK) {
        context_call(rh, make_listing, &listing);
        status = listing.rows ? RH_OK : RH_NO_MEMORY;
    }
    *peers = listing.rows;
    *count = listing.rows ? listing.count : 0;
    for (size_t i = 0; i < *count; i++) {
        rh_status final_status = dataplane_peer_status(&rh->dp, listing.rows[i].peer, NULL);
        if (final_status != RH_OK)
            listing.rows[i].status = final_status;
    }
    context_unlock(rh);
    return status;
}
