#include "runtime/status.h"

#include "base/error.h"
#include "dataplane/core/explain.h"
#include "dataplane/rail/counters.h"
#include "dataplane/rail/rail_set.h"
#include "oob/status/dials.h"
#include "runtime/context.h"
#include "runtime/metrics/samples.h"
#include "runtime/teams/team_report.h"

#include <stdlib.h>
#include <time.h>

/* A report stays small however large the job is. */
enum { WAITS_MOST = 8, PENDING_MOST = 8, UNMATCHED_MOST = 4, ENDPOINTS_MOST = 64, RAILS_MOST = 256 };
enum { CAUSES_MOST = 8, PEERS_PER_WAIT = 32, LINES_PER_WAIT = 4 };

/* Sources and tags, each pair once. */
struct envelopes {
    Status__Unmatched items[UNMATCHED_MOST], *list[UNMATCHED_MOST];
    size_t count;
};

struct wait_draft {
    Status__Wait shown;
    rh_error text;
    int64_t peers[PEERS_PER_WAIT];
    struct envelopes awaited;
    struct envelopes arrived;
};

/* All that the report's lists point to. */
struct draft {
    rh_context *rh;
    Status__Report *report;
    nanos now;
    struct {
        struct wait_draft items[WAITS_MOST];
        Status__Wait *list[WAITS_MOST];
    } waits;
    struct {
        Status__Operation items[PENDING_MOST], *list[PENDING_MOST];
        rh_error texts[PENDING_MOST];
    } pending;
    struct {
        Status__Unmatched items[UNMATCHED_MOST], *list[UNMATCHED_MOST];
    } unmatched;
    struct {
        Status__Endpoint items[ENDPOINTS_MOST], *list[ENDPOINTS_MOST];
    } endpoints;
    struct {
        Status__Rail items[RAILS_MOST], *list[RAILS_MOST];
        size_t count;
    } rails;
    struct team_report teams;
    struct samples samples;
};

/* Keeps the few items with the highest scores, in order. */
struct shortlist {
    size_t capacity;
    size_t count;
    struct {
        const void *item;
        int64_t score;
    } places[ENDPOINTS_MOST];
};

static void shortlist_offer(struct shortlist *list, const void *item, int64_t score)
{
    if (list->count == list->capacity && list->places[list->count - 1].score >= score)
        return;
    size_t at = list->count < list->capacity ? list->count++ : list->count - 1;
    for (; at > 0 && list->places[at - 1].score < score; at--)
        list->places[at] = list->places[at - 1];
    list->places[at].item = item;
    list->places[at].score = score;
}

static uint64_t age_ms(const struct draft *draft, nanos since)
{
    return (uint64_t)(MAX(draft->now - since, 0) / MILLISECOND);
}

/* ---- Operations and waits ---- */

static const char *kind_of(const struct request *request)
{
    static const char *const kinds[REQUEST_EXTERNAL + 1] = {
        [REQUEST_SEND] = "send", [REQUEST_RECEIVE] = "receive", [REQUEST_PUT] = "put",
        [REQUEST_GET] = "get",   [REQUEST_ATOMIC] = "atomic",   [REQUEST_EXTERNAL] = "control",
    };
    return kinds[request->kind];
}

static void explain(rh_context *rh, const struct request *request, rh_error *why)
{
    const struct control_op *control_op = control_op_find(rh, request->slot.id);
    rh_peer peer;
    if (control_op)
        control_op_describe(control_op, why);
    else if (request == rh->join)
        error_append(why, "the job has not started");
    else if (!collectives_explain(rh, request, &peer, why))
        explain_wait(request, why);
}

static void add_pending(struct draft *draft)
{
    const struct handle_table *requests = &draft->rh->dp.requests;
    Status__Report *report = draft->report;
    struct shortlist oldest = {.capacity = PENDING_MOST};
    for (size_t i = 0; i < requests->count; i++) {
        const struct request *request = handle_table_at(requests, i);
        if (!awaited_may_be(request))
            continue;
        report->pending_count++;
        shortlist_offer(&oldest, request, -request->began);
    }
    for (size_t i = 0; i < oldest.count; i++) {
        const struct request *request = oldest.places[i].item;
        Status__Operation *operation = draft->pending.list[i] = &draft->pending.items[i];
        status__operation__init(operation);
        explain(draft->rh, request, &draft->pending.texts[i]);
        operation->peer = request->peer;
        bool is_collective = collectives_explain(draft->rh, request, &operation->peer, NULL);
        operation->kind = (char *)(is_collective ? "collective" : kind_of(request));
        operation->tag = request->tag;
        operation->age_ms = age_ms(draft, request->began);
        operation->text = draft->pending.texts[i].message;
    }
    report->pending = draft->pending.list;
    report->n_pending = oldest.count;
}

static void aim_at(Status__Wait *shown, rh_peer peer, bool for_message)
{
    shown->peer = peer;
    if (peer >= 0)
        shown->aim = STATUS__WAIT__AIM__PEER;
    else if (for_message)
        shown->aim = STATUS__WAIT__AIM__MESSAGE;
}

static bool has_peer(const Status__Wait *shown, rh_peer peer)
{
    for (size_t i = 0; i < shown->n_peers; i++)
        if (shown->peers[i] == peer)
            return true;
    return false;
}

/* Who can end a wait for the first of some operations. Too many peers to list count as any peer. */
static void aim_at_any(const rh_context *rh, const struct awaited *awaited, Status__Wait *shown)
{
    bool any_peer = false;
    size_t cursor = 0;
    for (const struct request *request; (request = awaited_next(rh, awaited, &cursor));) {
        rh_peer peer = request->peer;
        collectives_explain(rh, request, &peer, NULL);
        if (request == rh->join || (peer < 0 && request->kind != REQUEST_RECEIVE)) {
            shown->n_peers = 0;
            return;
        }
        bool is_new = !has_peer(shown, peer);
        any_peer |= peer < 0 || (is_new && shown->n_peers == PEERS_PER_WAIT);
        if (is_new && !any_peer)
            shown->peers[shown->n_peers++] = peer;
        if (awaited->needs_all)
            break;
    }
    if (any_peer || shown->n_peers == 1) {
        aim_at(shown, any_peer ? RH_ANY_PEER : shown->peers[0], true);
        shown->n_peers = 0;
    } else if (shown->n_peers) {
        shown->aim = STATUS__WAIT__AIM__PEERS;
    }
}

static void explain_awaited(rh_context *rh, const struct awaited *awaited, rh_error *text)
{
    const char *conjunction = awaited->needs_all ? "and" : "or";
    size_t count = 0;
    size_t cursor = 0;
    for (const struct request *request; (request = awaited_next(rh, awaited, &cursor)); count++) {
        if (count >= LINES_PER_WAIT)
            continue;
        rh_error line = {0};
        explain(rh, request, &line);
        if (count)
            error_append(text, "\n%s: ", conjunction);
        error_append(text, "%s", line.message);
    }
    if (count > LINES_PER_WAIT)
        error_append(text, "\n%s: %zu more", conjunction, count - LINES_PER_WAIT);
    if (!count)
        error_append(text, "it waits for whatever comes first");
}

static void add_envelope(struct envelopes *envelopes, rh_peer peer, uint64_t tag)
{
    for (size_t i = 0; i < envelopes->count; i++)
        if (envelopes->items[i].peer == peer && envelopes->items[i].tag == tag)
            return;
    if (envelopes->count == UNMATCHED_MOST)
        return;
    Status__Unmatched *shown = envelopes->list[envelopes->count] = &envelopes->items[envelopes->count];
    envelopes->count++;
    status__unmatched__init(shown);
    shown->peer = peer;
    shown->tag = tag;
}

static bool is_passed_over(const rh_context *rh, const struct request *request)
{
    if (request->kind != REQUEST_RECEIVE || request->state != REQUEST_WAITING)
        return false;
    return request->endpoint ? request->endpoint->tag.unmatched > 0
                             : !list_empty(&rh->dp.tag.matcher.unmatched);
}

static void add_mismatch(const rh_context *rh, const struct awaited *awaited, struct wait_draft *wait)
{
    size_t cursor = 0;
    for (const struct request *request; (request = awaited_next(rh, awaited, &cursor));)
        if (is_passed_over(rh, request))
            add_envelope(&wait->awaited, request->peer, request->tag);
    list_for_each (message, &rh->dp.tag.matcher.unmatched, struct unmatched, by_age)
        for (size_t i = 0; i < wait->awaited.count; i++)
            if (wait->awaited.items[i].peer == RH_ANY_PEER || wait->awaited.items[i].peer == message->peer)
                add_envelope(&wait->arrived, message->peer, message->tag);
    wait->shown.awaited = wait->awaited.list;
    wait->shown.arrived = wait->arrived.list;
    wait->shown.n_awaited = wait->arrived.count ? wait->awaited.count : 0;
    wait->shown.n_arrived = wait->arrived.count;
}

static struct wait_draft *begin_wait(struct draft *draft, nanos since)
{
    Status__Report *report = draft->report;
    struct wait_draft *wait = &draft->waits.items[report->n_waits];
    report->waits[report->n_waits++] = &wait->shown;
    status__wait__init(&wait->shown);
    wait->shown.peer = RH_ANY_PEER;
    wait->shown.peers = wait->peers;
    wait->shown.age_ms = age_ms(draft, since);
    wait->shown.text = wait->text.message;
    return wait;
}

static void add_wait_for_operations(struct draft *draft, const struct awaited *awaited)
{
    struct wait_draft *wait = begin_wait(draft, awaited->since);
    wait->shown.tentative = awaited->tentative;
    wait->shown.outside = awaited->outside;
    aim_at_any(draft->rh, awaited, &wait->shown);
    explain_awaited(draft->rh, awaited, &wait->text);
    add_mismatch(draft->rh, awaited, wait);
}

static void add_other_wait(struct draft *draft, const struct wait *wait)
{
    struct wait_draft *item = begin_wait(draft, wait->began);
    Status__Wait *shown = &item->shown;
    rh_error *text = &item->text;
    const Status__Report *report = draft->report;
    if (wait->aim == WAIT_AT_FENCE) {
        shown->aim = STATUS__WAIT__AIM__FENCE;
        error_append(text, "it is at the fence");
    } else if (wait->aim == WAIT_TO_PROBE || wait->aim == WAIT_TO_FLUSH) {
        aim_at(shown, wait->peer, wait->aim == WAIT_TO_PROBE);
        error_append(text, wait->aim == WAIT_TO_PROBE ? "a probe finds no message" : "a flush is under way");
    } else if (draft->rh->dp.leaving && report->n_pending) {
        aim_at(shown, report->pending[0]->peer, false);
        error_append(text, "it is leaving, and %s", report->pending[0]->text);
    } else {
        error_append(text, draft->rh->dp.leaving ? "it is leaving" : "it waits for whatever comes first");
    }
}

static void add_waits(struct draft *draft)
{
    Status__Report *report = draft->report;
    report->waits = draft->waits.list;
    struct awaited awaited;
    list_for_each (wait, &draft->rh->waiters.all, struct wait, node) {
        if (report->n_waits == WAITS_MOST)
            return;
        if (awaited_by_thread(wait, &awaited))
            add_wait_for_operations(draft, &awaited);
        else
            add_other_wait(draft, wait);
    }
    if (!report->n_waits && awaited_between_calls(draft->rh, draft->now, &awaited))
        add_wait_for_operations(draft, &awaited);
}

static void add_unmatched(struct draft *draft)
{
    Status__Report *report = draft->report;
    report->unmatched = draft->unmatched.list;
    list_for_each (message, &draft->rh->dp.tag.matcher.unmatched, struct unmatched, by_age) {
        size_t i = report->unmatched_count++;
        if (i >= UNMATCHED_MOST)
            continue;
        Status__Unmatched *shown = report->unmatched[report->n_unmatched++] = &draft->unmatched.items[i];
        status__unmatched__init(shown);
        shown->peer = message->peer;
        shown->tag = message->tag;
    }
}

/* ---- Endpoints and rails ---- */

static Status__Contact contact_of(const struct endpoint *endpoint)
{
    if (endpoint_is_over(endpoint))
        return STATUS__CONTACT__ENDED;
    if (endpoint->health.unresponsive)
        return STATUS__CONTACT__UNRESPONSIVE;
    if (endpoint_working_rails(endpoint))
        return STATUS__CONTACT__CONNECTED;
    return endpoint->rails.wanted ? STATUS__CONTACT__CONNECTING : STATUS__CONTACT__NOT_CONNECTED;
}

static int64_t interest_of(const struct endpoint *endpoint)
{
    Status__Contact contact = contact_of(endpoint);
    if (contact >= STATUS__CONTACT__CONNECTING && endpoint->final_status.status != RH_PEER_LEFT)
        return INT64_MAX;
    rh_counters counters;
    counters_of_peer(endpoint->dp, endpoint->peer, &counters);
    return (int64_t)(counters.bytes_sent + counters.bytes_received);
}

static void add_rails(struct draft *draft, const struct endpoint *endpoint, Status__Endpoint *shown)
{
    shown->rails = &draft->rails.list[draft->rails.count];
    list_for_each (rail, &endpoint->rails.all, struct rail, node) {
        if (rail->state != RAIL_WORKING || draft->rails.count == RAILS_MOST)
            continue;
        Status__Rail *item = shown->rails[shown->n_rails++] = &draft->rails.items[draft->rails.count++];
        struct link *link = rail->link;
        status__rail__init(item);
        item->id = rail->id;
        item->link = (char *)link->kind->name;
        item->interface = link->path.interface;
        item->local = link->path.local;
        item->remote = link->path.remote;
        item->bytes_sent = rail->traffic.bytes_sent;
        item->bytes_received = rail->traffic.bytes_received;
        struct link_health health = link->kind->health(link);
        item->retransmits = health.retransmits;
        item->outstanding = health.outstanding;
        item->delivered = health.delivered;
        item->standby = rail_priority(rail) == PATH_STANDBY;
    }
}

static void add_endpoints(struct draft *draft)
{
    Status__Report *report = draft->report;
    struct shortlist chosen = {.capacity = ENDPOINTS_MOST};
    list_for_each (endpoint, &draft->rh->dp.all, struct endpoint, in_all) {
        if (endpoint_is_self(endpoint))
            continue;
        report->delivering |= !endpoint_is_over(endpoint) && endpoint_has_output(endpoint);
        report->rail_count += endpoint_working_rails(endpoint);
        shortlist_offer(&chosen, endpoint, interest_of(endpoint));
    }
    for (size_t i = 0; i < chosen.count; i++) {
        const struct endpoint *endpoint = chosen.places[i].item;
        Status__Endpoint *shown = draft->endpoints.list[i] = &draft->endpoints.items[i];
        status__endpoint__init(shown);
        shown->peer = endpoint->peer;
        shown->name = (char *)endpoint_name(endpoint);
        shown->contact = contact_of(endpoint);
        shown->final_status = endpoint->final_status.status;
        if (endpoint->final_status.status == RH_PEER_UNREACHABLE && endpoint->final_status.message &&
            i < CAUSES_MOST)
            shown->cause = endpoint->final_status.message;
        shown->reconnects = endpoint->counters.rails_failed;
        add_rails(draft, endpoint, shown);
    }
    report->endpoints = draft->endpoints.list;
    report->n_endpoints = chosen.count;
}

/* ---- The whole ---- */

static nanos read_clock(clockid_t clock)
{
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static void add_totals(const rh_context *rh, Status__Report *report)
{
    rh_counters all;
    counters_of_peer(&rh->dp, RH_ALL_PEERS, &all);
    report->operations = all.messages_sent + all.messages_received + all.puts + all.gets + all.atomics;
    report->bytes_sent = all.bytes_sent;
    report->bytes_received = all.bytes_received;
    report->reconnects = all.rails_failed;
    report->polling_ns = rh->timeouts.polling_ns;
    report->looks = atomic_load_explicit(&rh->progress_thread.looks, memory_order_relaxed);

    /* Answering is this thread's work, and must not pass for the application's. */
    nanos own = read_clock(CLOCK_THREAD_CPUTIME_ID);
    report->cpu_ns = (uint64_t)MAX(read_clock(CLOCK_PROCESS_CPUTIME_ID) - own, 0);
    if (rh->dp.leaving)
        report->phase = STATUS__PHASE__LEAVING;
}

struct blob *status_report(rh_context *rh, Status__Report *report)
{
    struct draft *draft = calloc(1, sizeof *draft);
    if (!draft)
        return NULL;
    draft->rh = rh;
    draft->report = report;
    draft->now = clock_now();
    add_totals(rh, report);
    add_pending(draft);
    add_waits(draft);
    add_unmatched(draft);
    add_endpoints(draft);
    samples_take(&draft->samples, rh, report);
    team_report_add(&draft->teams, &rh->collectives.teams, report);
    struct blob *packed = blob_pack(&report->base);
    team_report_free(&draft->teams);
    free(draft);
    return packed;
}

/* ---- For `railhead check --paths` ---- */

struct path_query {
    const struct oob *oob;
    rh_peer peer;
    nanos stall_timeout;
    rh_error *why;
    bool none;
};

static void query_paths(void *argument)
{
    struct path_query *query = argument;
    query->none = dials_find_no_path(query->oob, query->peer, query->stall_timeout, query->why);
}

bool status_finds_no_path(rh_context *rh, rh_peer peer, nanos stall_timeout, rh_error *why)
{
    struct path_query query = {rh->oob, peer, stall_timeout, why, false};
    event_thread_call(&rh->event_thread, query_paths, &query);
    return query.none;
}

bool status_expects_rdma_rails(rh_context *rh, rh_peer peer)
{
    context_lock(rh);
    bool expects = rdma_is_being_set_up(rh, peer);
    context_unlock(rh);
    return expects;
}
