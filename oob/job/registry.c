#include "oob/job/state.h"

#include <stdlib.h>
#include <string.h>

#define CONTEST_TIME SECOND

enum { SHED_AT_ONCE = 16 };

/* The ranks that share a kernel, and so its CPUs. */
struct machine {
    uint32_t ranks;
    uint8_t cpus[HOST_CPU_BYTES];
};

static bool is_registering(const struct oob *oob)
{
    return oob->rank == 0 && !oob->joined && !oob->failure;
}

static struct machine *machine_of(struct oob *oob, const Wire__Card *card)
{
    struct map_key key = map_key(card->machine, 0);
    struct machine *machine = map_get(&oob->job->registry.machines, key);
    if (!machine)
        machine = map_put_new(&oob->job->registry.machines, key, sizeof *machine);
    if (!machine)
        oob_out_of_memory(oob);
    return machine;
}

static void add_cpus(struct oob *oob, const Wire__Card *card, const uint8_t *cpus, size_t length)
{
    struct machine *machine = machine_of(oob, card);
    for (size_t i = 0; machine && i < MIN(length, HOST_CPU_BYTES); i++)
        machine->cpus[i] |= cpus[i];
}

static Wire__Card *card_of(struct oob *oob, uint32_t rank)
{
    return rank ? peer_find(oob, rank)->card : oob->listening->card;
}

static void send_redirect(struct peer *peer)
{
    struct oob *oob = peer->oob;
    uint32_t parent = tree_first_parent(oob, peer->rank);
    peer->member->awaits_redirect = !rankset_has(&oob->job->registry.registered, parent);
    if (peer->member->awaits_redirect)
        return;
    Wire__Redirect redirect = WIRE__REDIRECT__INIT;
    redirect.radix = oob->job->tree.radix;
    redirect.parent = card_of(oob, parent);
    control_send(peer, MESSAGE(REDIRECT, .redirect = &redirect));
}

/* Behind address translation, this may be the only address at which the others can call it. */
static void add_observed(struct peer *peer)
{
    const struct address *seen = &peer->proven;
    if (!seen->length || card_observed(peer->card).length || card_has_interface(peer->card, seen) ||
        interfaces_find(&peer->oob->interfaces, seen))
        return;
    Wire__Card *card = card_copy_with_observed(peer->card, *seen);
    if (card)
        peer_set_card(peer, card);
    else
        oob_out_of_memory(peer->oob);
    card_free(card);
}

void registry_register(struct peer *peer, const Wire__Registration *registration)
{
    struct oob *oob = peer->oob;
    if (oob->rank != 0 || !peer->card)
        return;
    peer_take_card(peer, registration->card);
    add_observed(peer);
    rankset_add(&oob->job->registry.registered, peer->rank);
    add_cpus(oob, peer->card, registration->cpus.data, registration->cpus.len);
    send_redirect(peer);
    if (peer->member->awaits_redirect)
        tree_send_waiting(peer);

    uint64_t first = (uint64_t)peer->rank * oob->job->tree.radix + 1;
    for (uint64_t rank = first; rank < MIN(first + oob->job->tree.radix, oob->size); rank++) {
        struct peer *child = peer_find(oob, (rh_peer)rank);
        if (child && child->member->awaits_redirect)
            send_redirect(child);
    }
    registry_progress(oob);
}

/* On datagrams, a connection or a place in the tree outlasts its process by seconds. So it has to be found
 * alive for some time, and the job does not start meanwhile. */
static bool outlasts_doubt(struct peer *peer)
{
    nanos now = oob_now(peer->oob);
    if (now >= peer->member->contested_at + 2 * CONTEST_TIME)
        peer->member->contested_at = now;
    peer->oob->job->registry.start_not_before = now + CONTEST_TIME / 2;
    control_doubt(peer);
    return now >= peer->member->contested_at + CONTEST_TIME && dial_finds_host(peer->control);
}

enum claim registry_contest(struct peer *peer)
{
    bool alive = card_transports(peer->card) == transport_bit(CONTROL_TCP)
                     ? peer->connection || rankset_has(&peer->oob->job->tree.below, peer->rank)
                     : outlasts_doubt(peer);
    bool dead = !alive && dial_proves_death(peer->control);
    control_need(peer, NEED_PROBE, !alive && !dead);
    if (!dead)
        return alive ? CLAIM_DUPLICATE : CLAIM_PENDING;
    rankset_remove(&peer->oob->job->registry.registered, peer->rank);
    return CLAIM_GRANTED;
}

void registry_note(struct oob *oob, const rh_error *mistake)
{
    if (!is_registering(oob))
        return;
    free(oob->job->registry.note);
    oob->job->registry.note = strdup(mistake->message);
}

void registry_shed(struct oob *oob)
{
    int left = is_registering(oob) ? SHED_AT_ONCE : 0;
    list_for_each (peer, &oob->peers->all, struct peer, node) {
        if (!left)
            return;
        if (peer->member->awaits_redirect) {
            control_drop(peer, 0);
            left--;
        }
    }
}

/* Those that have not called; or if all have, those that the tree does not hold. */
static const struct rankset *missing(struct oob *oob)
{
    bool all_called = rankset_count(&oob->job->registry.registered) == oob->size;
    rankset_complement(&oob->job->scratch,
                       all_called ? &oob->job->tree.below : &oob->job->registry.registered);
    return &oob->job->scratch;
}

void registry_explain(struct oob *oob, rh_error *why)
{
    tree_describe_waiting(missing(oob), oob->job->registry.note, why);
}

static bool count_host_loads(struct oob *oob, Wire__Card **cards)
{
    uint32_t size = oob->size;
    add_cpus(oob, oob->listening->card, oob->platform->host.cpus, HOST_CPU_BYTES);
    for (uint32_t rank = 0; rank < size && !oob->failure; rank++) {
        cards[rank] = card_of(oob, rank);
        machine_of(oob, cards[rank])->ranks++;
    }
    for (uint32_t rank = 0; rank < size && !oob->failure; rank++) {
        const struct machine *machine = machine_of(oob, cards[rank]);
        cards[rank]->host_ranks = machine->ranks;
        cards[rank]->host_cpus = (uint32_t)host_cpu_count(machine->cpus);
    }
    return !oob->failure;
}

static void start_job(struct oob *oob)
{
    Wire__Card **cards = calloc(oob->size, sizeof(Wire__Card *));
    struct blob *table = cards && count_host_loads(oob, cards) ? address_table_build(cards, oob->size) : NULL;
    if (table)
        join_take_table(oob, (ProtobufCBinaryData){table->length, table->bytes});
    else
        oob_out_of_memory(oob);
    blob_release(table);
    free(cards);
}

static void review(void *owner)
{
    struct oob *oob = owner;
    struct registry *registry = &oob->job->registry;
    if (!is_registering(oob) || oob->job->join.phase != JOIN_GATHERING)
        return;
    nanos now = oob_now(oob);
    if (rankset_empty(missing(oob))) {
        if (now < registry->start_not_before)
            timer_set(&registry->timer, registry->start_not_before);
        else
            start_job(oob);
        return;
    }
    if (now >= registry->next_notice) {
        if (registry->next_notice)
            tree_announce_waiting(oob, 0, missing(oob), registry->note);
        registry->next_notice = now + MIN(SECOND, oob->settings->timeouts.start / 8);
    }
    timer_set(&registry->timer, registry->next_notice);
}

void registry_progress(struct oob *oob)
{
    if (is_registering(oob))
        timer_soon(&oob->job->registry.timer);
}

bool registry_init(struct oob *oob)
{
    timer_init(&oob->job->registry.timer, &oob->timers, review, oob);
    if (oob->rank != 0)
        return true;
    if (!rankset_init(&oob->job->registry.registered, oob->size))
        return false;
    rankset_add(&oob->job->registry.registered, 0);
    return true;
}
