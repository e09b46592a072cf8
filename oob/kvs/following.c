#include "oob/kvs/state.h"

#include <stdlib.h>
#include <string.h>

/* A program that lets more changes than this pile up must start again. */
enum { UNREAD_BYTES_MAX = 16 * 1024 * 1024 };

enum follow_state {
    FOLLOW_PAUSED,    /* it has fallen behind, and subscribes again when the program asks */
    FOLLOW_ASKING,    /* the server has yet to begin a view */
    FOLLOW_GATHERING, /* that view is not complete */
    FOLLOW_CURRENT,
};

struct follow {
    struct list node;
    struct oob *oob;
    uint64_t id;
    uint64_t request_id; /* that waits, or 0 */
    enum follow_state state;
    bool once;
    bool whole;        /* `names` begins with a view */
    size_t view_bytes; /* of that */
    struct text names; /* packed */
    char prefix[];
};

/* ---- Making a listing ---- */

/* An entry's name lies behind those of all earlier entries. */
static int compare_entries(const void *left, const void *right)
{
    const rh_entry *one = left;
    const rh_entry *other = right;
    int order = strcmp(one->name, other->name);
    return order ? order : (one->name > other->name) - (one->name < other->name);
}

/* Leaves the last entry of each name, unless that is a removal. Gives their number. */
static size_t reduce_to_view(rh_entry *entries, size_t count)
{
    qsort(entries, count, sizeof *entries, compare_entries);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (entries[i].version && (i + 1 == count || strcmp(entries[i].name, entries[i + 1].name) != 0))
            entries[kept++] = entries[i];
    return kept;
}

static rh_listing *listing_of(const Wire__Names *names, bool whole)
{
    size_t size = sizeof(rh_listing) + names->n_items * sizeof(rh_entry);
    for (size_t i = 0; i < names->n_items; i++)
        size += strlen(names->items[i]->name) + names->items[i]->data.len + 2;
    rh_listing *listing = calloc(1, size);
    if (!listing)
        return NULL;
    rh_entry *entries = (rh_entry *)(listing + 1);
    char *next = (char *)(entries + names->n_items);
    for (size_t i = 0; i < names->n_items; i++) {
        const Wire__Named *item = names->items[i];
        char *value = stpcpy(next, item->name) + 1;
        if (item->data.len)
            memcpy(value, item->data.data, item->data.len);
        entries[i] = (rh_entry){next, value, item->data.len, item->version};
        next = value + item->data.len + 1;
    }
    *listing = (rh_listing){whole, whole ? reduce_to_view(entries, names->n_items) : names->n_items, entries};
    return listing;
}

/* ---- Subscriptions ---- */

static void drop_names(struct follow *follow)
{
    free(follow->names.data);
    follow->names = (struct text){0};
    follow->whole = false;
    follow->view_bytes = 0;
}

static void subscribe(struct follow *follow)
{
    Wire__Follow wire = WIRE__FOLLOW__INIT;
    wire.id = follow->id;
    wire.prefix = follow->prefix;
    wire.once = follow->once;
    follow->state = FOLLOW_ASKING;
    if (follow->oob->kvs->server)
        flows_send(follow->oob->kvs->server, ROUTED(FOLLOW, .follow = &wire));
}

static void unsubscribe(struct follow *follow)
{
    bool has_ended = follow->state == FOLLOW_PAUSED || (follow->once && follow->state == FOLLOW_CURRENT);
    if (follow->oob->kvs->server && !has_ended)
        flows_send(follow->oob->kvs->server, ROUTED(UNFOLLOW, .unfollow = follow->id));
    follow->state = FOLLOW_PAUSED;
    drop_names(follow);
}

static size_t *count_of(struct oob *oob, bool once)
{
    return once ? &oob->kvs->following.listings : &oob->kvs->following.followers;
}

static void follow_free(struct follow *follow)
{
    unsubscribe(follow);
    (*count_of(follow->oob, follow->once))--;
    list_remove(&follow->node);
    free(follow);
}

static struct follow *follow_find(const struct oob *oob, uint64_t id)
{
    list_for_each (follow, &oob->kvs->following.all, struct follow, node)
        if (follow->id == id)
            return follow;
    return NULL;
}

/* The request may have been cancelled meanwhile, and then the next one gets this. */
static void answer(struct follow *follow, rh_listing *listing, const rh_error *why)
{
    const struct oob_callbacks *callbacks = &follow->oob->callbacks;
    uint64_t request_id = follow->request_id;
    follow->request_id = 0;
    bool taken = callbacks->listed(callbacks->user, request_id, listing, why);
    if (!taken)
        free(listing);
    if (follow->once)
        follow_free(follow);
    else if (taken && listing)
        drop_names(follow);
}

static void deliver(struct follow *follow)
{
    if (!follow->request_id || follow->state != FOLLOW_CURRENT || (!follow->whole && !follow->names.length))
        return;
    Wire__Names *names = wire__names__unpack(NULL, follow->names.length, (uint8_t *)follow->names.data);
    rh_listing *listing = names ? listing_of(names, follow->whole) : NULL;
    wire__names__free_unpacked(names, NULL);
    rh_error why;
    error_clear(&why);
    if (!listing) {
        error_no_memory(&why);
        unsubscribe(follow);
    }
    answer(follow, listing, &why);
}

void following_take_listing(struct peer *peer, const Wire__Listing *listing)
{
    struct follow *follow = peer == peer->oob->kvs->server ? follow_find(peer->oob, listing->id) : NULL;
    if (!follow || follow->state == FOLLOW_PAUSED || (follow->state == FOLLOW_ASKING && !listing->restart))
        return;
    if (listing->restart) {
        drop_names(follow);
        follow->whole = true;
        follow->state = FOLLOW_GATHERING;
    }
    text_add_bytes(&follow->names, listing->names.data, listing->names.len);
    if (follow->names.failed) {
        oob_out_of_memory(peer->oob);
        return;
    }
    if (follow->state == FOLLOW_GATHERING)
        follow->view_bytes = follow->names.length;
    if (listing->complete)
        follow->state = FOLLOW_CURRENT;
    if (!follow->request_id && follow->names.length - follow->view_bytes > UNREAD_BYTES_MAX)
        unsubscribe(follow);
    else
        deliver(follow);
}

void following_resend(struct oob *oob)
{
    list_for_each (follow, &oob->kvs->following.all, struct follow, node)
        if (follow->state != FOLLOW_PAUSED)
            subscribe(follow);
}

void following_fail_requests(struct oob *oob, const rh_error *why)
{
    list_for_each (follow, &oob->kvs->following.all, struct follow, node)
        if (follow->request_id)
            answer(follow, NULL, why);
}

void following_free(struct oob *oob)
{
    list_for_each (follow, &oob->kvs->following.all, struct follow, node)
        follow_free(follow);
}

/* ---- From the runtime ---- */

rh_status oob_follow(struct oob *oob, const char *prefix, bool once, uint64_t *id, rh_error *why)
{
    if (!server_is_wanted(oob))
        return error_set(why, RH_BAD_CONFIG, "%s: only a server can list names; set `server` to its address",
                         oob->label);
    if (*count_of(oob, once) == FOLLOWS_MAX)
        return error_set(why, RH_LIMIT, "%s: %d %s are open already", oob->label, FOLLOWS_MAX,
                         once ? "listings" : "followers");
    struct follow *follow = calloc(1, sizeof *follow + strlen(prefix) + 1);
    if (!follow)
        return error_no_memory(why);
    *follow = (struct follow){.oob = oob, .id = ++oob->kvs->following.last_id, .once = once};
    memcpy(follow->prefix, prefix, strlen(prefix) + 1);
    list_append(&oob->kvs->following.all, &follow->node);
    (*count_of(oob, once))++;
    subscribe(follow);
    *id = follow->id;
    return RH_OK;
}

rh_status oob_follow_next(struct oob *oob, uint64_t id, uint64_t request_id)
{
    struct follow *follow = follow_find(oob, id);
    if (!follow || follow->request_id)
        return follow ? RH_BUSY : RH_INVALID;
    follow->request_id = request_id;
    if (oob->failure)
        answer(follow, NULL, oob->failure);
    else if (follow->state == FOLLOW_PAUSED)
        subscribe(follow);
    else
        deliver(follow);
    return RH_OK;
}

void oob_follow_cancel(struct oob *oob, uint64_t request_id)
{
    list_for_each (follow, &oob->kvs->following.all, struct follow, node) {
        if (follow->request_id != request_id)
            continue;
        follow->request_id = 0;
        if (follow->once)
            follow_free(follow);
    }
}

rh_status oob_unfollow(struct oob *oob, uint64_t id)
{
    struct follow *follow = follow_find(oob, id);
    if (!follow || follow->once)
        return RH_INVALID;
    if (follow->request_id)
        answer(follow, NULL, &(rh_error){RH_CANCELLED, "the follower was destroyed"});
    follow_free(follow);
    return RH_OK;
}
