#include "oob/job/state.h"

#include <stdlib.h>
#include <string.h>

#define FIRST_WARNING (5 * SECOND)
#define REREAD_LEAST (10 * MILLISECOND)
#define REREAD_MOST SECOND

bool join_doubts_root(const struct oob *oob)
{
    return oob->job->join.rereads && oob->job->join.phase == JOIN_REGISTERING && !oob->failure;
}

static bool under_way(const struct oob *oob)
{
    return oob->job->join.phase == JOIN_REGISTERING || oob->job->join.phase == JOIN_GATHERING;
}

void join_fail(struct oob *oob, const rh_error *why)
{
    bool awaited = under_way(oob);
    oob->job->join.phase = JOIN_FAILED;
    oob->joined = false;
    if (awaited)
        oob->callbacks.joined(oob->callbacks.user, why);
}

/* Appends what the join waits for. */
static void explain(struct oob *oob, rh_error *why)
{
    struct peer *root = peer_find(oob, 0);
    if (oob->rank == 0) {
        registry_explain(oob, why);
    } else if (oob->job->join.rereads && root && !root->given) {
        error_append(why, "%s.0 has left no URI in %s", oob->job_info->job, oob->settings->shared_directory);
    } else if (root && root->needs && !root->connection) {
        error_append(why, "cannot reach %s", peer_label(oob, 0).text);
        dial_explain(root->control, why);
    } else if (!tree_explain_waiting(oob, 0, why)) {
        error_append(why, "no word from %s on who is missing", peer_label(oob, 0).text);
    }
}

static void time_out(struct oob *oob)
{
    rh_error cause;
    error_set(&cause, RH_PEER_UNREACHABLE,
              "the job did not start within %g s: ", clock_seconds(oob->settings->timeouts.start));
    explain(oob, &cause);
    if (oob->rank == 0)
        tree_send_failure(oob, &cause);
    oob_fail_because(oob, cause.status, cause.message);
}

/* The ranks of a local job share a terminal, so the root speaks for those that have reached it. */
static void warn(struct oob *oob, nanos now)
{
    nanos waited = now - oob->job->join.began;
    oob->job->join.next_warning = now + waited;
    rh_error why;
    error_set(&why, RH_TIMEOUT, "not started after %.1f s: ", clock_seconds(waited));
    explain(oob, &why);
    bool spoken_for = oob->rank && oob->run && oob->job_info->local;
    log_write(oob->log, spoken_for ? RH_LOG_INFO : RH_LOG_WARN, "%s", why.message);
}

static bool is_refused(struct oob *oob)
{
    struct peer *root = oob->job->join.phase == JOIN_REGISTERING ? peer_find(oob, 0) : NULL;
    rh_status refusal = root ? dial_refusal(root->control) : RH_OK;
    if (refusal == RH_OK)
        return false;
    rh_error why;
    error_set(&why, refusal, "%s: cannot join %s", oob->label, peer_label(oob, 0).text);
    dial_explain(root->control, &why);
    oob_fail(oob, &why);
    return true;
}

static void reread_root(struct oob *oob)
{
    struct peer *root = peer_get(oob, 0);
    struct uri *uri = root && !root->connection ? oob->job_info->method->read_root(oob->job_info) : NULL;
    if (uri) {
        free(root->given);
        root->given = uri;
        dial_start_over(root->control);
        control_need(root, NEED_JOIN, true);
    }
    nanos now = oob_now(oob);
    timer_hasten(&oob->job->join.timer,
                 now + MIN(MAX((now - oob->job->join.began) / 8, REREAD_LEAST), REREAD_MOST));
}

static void review(void *owner)
{
    struct oob *oob = owner;
    if (join_doubts_root(oob))
        reread_root(oob);
    else if (!under_way(oob) || oob->failure || is_refused(oob))
        return;
    nanos now = oob_now(oob);
    nanos deadline = oob->job->join.began + oob->settings->timeouts.start;
    if (now >= deadline) {
        time_out(oob);
        return;
    }
    if (now >= oob->job->join.next_warning)
        warn(oob, now);
    timer_hasten(&oob->job->join.timer, MIN(deadline, oob->job->join.next_warning));
}

void join_init(struct oob *oob)
{
    oob->job->join.load = (struct oob_host_load){1, host_cpu_count(oob->platform->host.cpus)};
    timer_init(&oob->job->join.timer, &oob->timers, review, oob);
}

static rh_status find_root(struct oob *oob, const char *text, struct uri **root, rh_error *why)
{
    if (!text) {
        *root = oob->job_info->root;
        oob->job_info->root = NULL;
        if (*root)
            return RH_OK;
        return error_set(
            why, RH_BAD_CONFIG,
            "%s: nothing says where the job meets; set RAILHEAD_ROOT=host:port to where rank 0 listens",
            oob->label);
    }
    rh_status status = uri_parse(text, root, why);
    if (status != RH_OK || !*(*root)->job ||
        (!strcmp((*root)->job, oob->job_info->job) && (*root)->rank == 0))
        return status;
    error_set(why, RH_BAD_CONFIG, "%s: the root must be %s.0, but its URI names %s.%u", oob->label,
              oob->job_info->job, (*root)->job, (*root)->rank);
    free(*root);
    *root = NULL;
    return RH_BAD_CONFIG;
}

static void call_root(struct oob *oob, const char *text)
{
    struct peer *root = peer_get(oob, 0);
    rh_error why;
    if (root && find_root(oob, text, &root->given, &why) != RH_OK)
        oob_fail(oob, &why);
    else if (root)
        control_need(root, NEED_JOIN, true);
}

static void complete(struct oob *oob)
{
    oob->job->join.phase = JOIN_DONE;
    oob->joined = true;
    timer_stop(&oob->job->join.timer);
    oob->job->hooks->started(oob);
}

void oob_join(struct oob *oob, const char *root)
{
    struct join *join = &oob->job->join;
    if (join->phase == JOIN_FAILED && oob->failure)
        oob->callbacks.joined(oob->callbacks.user, oob->failure);
    if (join->phase != JOIN_NOT_BEGUN)
        return;
    if (oob_is_open(oob)) {
        complete(oob);
        return;
    }
    join->phase = oob->rank ? JOIN_REGISTERING : JOIN_GATHERING;
    join->began = oob_now(oob);
    join->next_warning = join->began + MIN(FIRST_WARNING, oob->settings->timeouts.start / 2);
    timer_soon(&join->timer);
    join->rereads = !root && oob->job_info->method->read_root;
    if (oob->rank == 0)
        registry_progress(oob);
    else if (!join->rereads)
        call_root(oob, root);
}

void join_connected(struct peer *peer)
{
    if (!(peer->needs & NEED_JOIN))
        return;
    Wire__Registration registration = WIRE__REGISTRATION__INIT;
    registration.cpus = (ProtobufCBinaryData){HOST_CPU_BYTES, peer->oob->platform->host.cpus};
    if (peer->oob->listening->card->n_contacts > HANDSHAKE_CONTACTS_MAX)
        registration.card = peer->oob->listening->card;
    control_send(peer, MESSAGE(REGISTRATION, .registration = &registration));
}

void join_take_redirect(struct peer *root, const Wire__Redirect *redirect)
{
    struct oob *oob = root->oob;
    if (!(root->needs & NEED_JOIN) || redirect->radix < 2 || !card_is_sound(redirect->parent))
        return;
    oob->job->tree.radix = redirect->radix;
    struct peer *parent = peer_get(oob, tree_first_parent(oob, oob->rank));
    if (!parent)
        return;
    peer_set_card(parent, redirect->parent);
    oob->job->join.phase = JOIN_GATHERING;
    parent_link_seek(oob, parent);
    control_need(root, NEED_JOIN, false);
}

static void learn_host_load(struct oob *oob)
{
    Wire__Card *own = address_table_card(oob->peers->table, oob->rank);
    int quota = oob->platform->host.cpu_quota;
    if (own)
        oob->job->join.load =
            (struct oob_host_load){(int)MAX(own->host_ranks, 1), (int)MAX(own->host_cpus, 1)};
    if (quota)
        oob->job->join.load.cpus = MIN(oob->job->join.load.cpus, quota);
    card_free(own);
}

static bool has_only_own_interfaces(const struct oob *oob, const Wire__Card *card)
{
    for (size_t i = 0; i < card->n_contacts; i++) {
        struct address address = contact_address(card, card->contacts[i]);
        if (card->contacts[i]->origin == WIRE__ORIGIN__INTERFACE &&
            !interfaces_find(&oob->interfaces, &address))
            return false;
    }
    return true;
}

/* The kernels of cloned hosts cannot be told apart, but their addresses can: their own, or those that they
 * are translated to. One host may be seen at several, and so its name must differ too. */
static bool is_clone(const struct oob *oob, const Wire__Card *card, const Wire__Card *own)
{
    struct address seen = card_observed(card);
    struct address own_seen = card_observed(own);
    bool seen_apart = (seen.length || own_seen.length) && !address_same(&seen, &own_seen);
    return !has_only_own_interfaces(oob, card) || (seen_apart && strcmp(card->host, own->host) != 0);
}

static bool is_local(const struct oob *oob, uint32_t rank)
{
    const struct host_facts *host = &oob->platform->host;
    if (address_table_shared_part(oob->peers->table, rank) ==
        address_table_shared_part(oob->peers->table, oob->rank))
        return true;
    Wire__Card *card = address_table_card(oob->peers->table, rank);
    bool alike = card && card->machine == host->machine && card->network == host->network;
    Wire__Card *own = alike ? address_table_card(oob->peers->table, oob->rank) : NULL;
    bool local = own && !is_clone(oob, card, own);
    card_free(card);
    card_free(own);
    return local;
}

/* A host's ranks are mostly neighbours, which spares unpacking their cards. */
struct oob_locality oob_locality(const struct oob *oob)
{
    const struct blob *table = oob->peers->table;
    if (!table)
        return (struct oob_locality){-1, -1};
    struct oob_locality locality = {0, 0};
    bool local = false;
    for (uint32_t rank = 0; rank < oob->size; rank++) {
        if (rank == 0 || address_table_shared_part(table, rank) != address_table_shared_part(table, rank - 1))
            local = is_local(oob, rank);
        locality.rank += local && rank < oob->rank;
        locality.size += local;
    }
    return locality;
}

void join_send_table(struct peer *child)
{
    struct blob *table = child->oob->peers->table;
    control_send(child, MESSAGE(TABLE, .table = {table->length, table->bytes}));
}

void join_take_table(struct oob *oob, ProtobufCBinaryData table)
{
    if (oob->job->join.phase != JOIN_GATHERING || !address_table_fits(table.data, table.len, oob->size))
        return;
    oob->peers->table = oob->platform->calls->share(oob->platform, table.data, table.len);
    if (!oob->peers->table) {
        oob_out_of_memory(oob);
        return;
    }
    tree_send_down(oob, MESSAGE(TABLE, .table = table), NULL);
    learn_host_load(oob);
    complete(oob);
    tree_changed(oob);
}
