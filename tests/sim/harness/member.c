#include "member.h"

#include "base/text.h"
#include "oob/core/map_entry.h"
#include "world.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define RAIL_PATIENCE (600 * MILLISECOND)

enum { SETTINGS_MAX = 24, TRACED_SIZE_MAX = 200 };

/* A map holds pointers, so a status is kept as its place in this. */
static const char statuses[RH_SYSTEM + 1];

static void note(struct member *member, struct answer *answer, rh_status status, const char *text)
{
    free(answer->text);
    *answer = (struct answer){answer->count + 1, status, sim_now(member->sim), strdup(text)};
}

static void hear(struct member *member, struct answer *answer, const char *what, const rh_error *why)
{
    log_debug(&member->log, "%s: %s", what, why->status ? why->message : "ok");
    note(member, answer, why->status, why->message);
}

static void on_log(void *user, rh_log_level level, const char *line)
{
    struct member *member = user;
    sim_trace(member->sim, "%s", line);
    if (level > RH_LOG_WARN)
        return;
    struct text all = {0};
    text_add(&all, "%s%s\n", member->warned.text ? member->warned.text : "", line);
    char *text = text_finish(&all);
    note(member, &member->warned, RH_OK, text);
    free(text);
}

static void on_joined(void *user, const rh_error *why)
{
    hear(user, &((struct member *)user)->joined, "joined", why);
}

static void on_fenced(void *user, const rh_error *why)
{
    hear(user, &((struct member *)user)->fenced, "fenced", why);
}

static void on_left(void *user, const rh_error *why)
{
    struct member *member = user;
    hear(member, &member->left, "left", why);
    sim_schedule(member->sim, &member->chores, (nanos)sim_random(member->sim, MILLISECOND));
}

static void on_stalled(void *user, rh_peer peer, bool stalled, const char *words)
{
    (void)peer;
    struct member *member = user;
    note(member, &member->stalled, stalled ? RH_TIMEOUT : RH_OK, words);
}

static void on_found(void *user, uint64_t request_id, struct oob_value value, const rh_error *why)
{
    (void)request_id;
    struct member *member = user;
    char *text = why->status ? strdup(why->message) : strndup(value.data, value.length);
    member->version = value.version;
    note(member, &member->found, why->status, text);
    free(text);
}

static void close_rail(struct member_rail *rail)
{
    rail->member->process->calls->close(rail->socket);
    list_remove(&rail->node);
    free(rail);
}

/* The only byte that a rail ever carries says that it is released. */
static void on_rail_event(void *owner)
{
    struct member_rail *rail = owner;
    struct member *member = rail->member;
    char byte = 0;
    ssize_t result = member->process->calls->read(rail->socket, &byte, 1);
    rh_peer peer = rail->peer;
    uint64_t id = rail->path.rail_id;
    close_rail(rail);
    if (result == 1)
        oob_rail_released(member->oob, peer, id);
    else
        oob_rail_failed(
            member->oob, peer,
            &(struct rail_failure){id, sim_now(member->sim) - (result == -ETIMEDOUT ? RAIL_PATIENCE : 0),
                                   false, "it broke"});
}

static void on_rail(void *user, rh_peer peer, struct channel *channel)
{
    struct member *member = user;
    log_debug(&member->log, "rail %d to %s by %s", (int)channel->path.rail_id, channel->path.peer_name,
              channel->path.interface);
    SIM_CHECK(member->sim, member_verdict(member, peer) == RH_OK);
    if (member->tenant) {
        member->tenant->rail_ready(member->tenant, peer, channel);
        return;
    }
    struct member_rail *rail = sim_allocate(sizeof *rail);
    *rail = (struct member_rail){.member = member, .peer = peer, .path = channel->path};
    rail->socket = sim_channel(member->process, channel->fd, RAIL_PATIENCE);
    rail->socket->ready = on_rail_event;
    rail->socket->owner = rail;
    member->process->calls->watch(rail->socket, SOCKET_READABLE);
    list_append(&member->rails, &rail->node);
    map_put(&member->railed, map_key((uint64_t)peer, 0), member);
}

static void on_path_dead(void *user, rh_peer peer, const char *why)
{
    (void)peer;
    struct member *member = user;
    log_debug(&member->log, "%s", why);
    note(member, &member->dead_path, RH_OK, why);
}

static void on_gone(void *user, rh_peer peer, const rh_error *why)
{
    struct member *member = user;
    hear(member, &member->gone, "verdict", why);
    SIM_CHECK(member->sim, member_verdict(member, peer) == RH_OK && why->status != RH_OK);
    map_put(&member->final_statuses, map_key((uint64_t)peer, 0), (void *)&statuses[why->status]);
    list_for_each (rail, &member->rails, struct member_rail, node)
        if (rail->peer == peer)
            close_rail(rail);
    if (member->tenant)
        member->tenant->peer_gone(member->tenant, peer, why);
}

static void on_short(void *user)
{
    struct member *member = user;
    if (member->tenant)
        member->tenant->descriptors_short(member->tenant);
    else
        sim_schedule(member->sim, &member->chores, 100 * MICROSECOND);
}

static void on_met(void *user, rh_peer peer, const char *name)
{
    struct member *member = user;
    log_debug(&member->log, "met %s as peer %d", name, (int)peer);
    SIM_CHECK(member->sim,
              peer < member->settings.size || member->settings.peers.count || peer > member->met_peer);
    map_remove(&member->final_statuses, map_key((uint64_t)peer, 0));
    member->met_peer = peer;
    note(member, &member->met, RH_OK, name);
}

static void on_done(void *user, uint64_t request_id, rh_peer peer, const rh_error *why)
{
    (void)request_id;
    struct member *member = user;
    member->done_peer = peer;
    member->failures += why->status != RH_OK;
    if (why->status != RH_OK)
        log_debug(&member->log, "failed: %s", why->message);
    note(member, &member->done, why->status, why->message);
}

static void on_changed(void *user, uint64_t request_id, uint64_t version, const rh_error *why)
{
    (void)version;
    on_done(user, request_id, RH_ANY_PEER, why);
}

uint64_t member_sees(const struct member *member, const char *name)
{
    const uint64_t *version = map_get(&member->view, map_name_key(name, 0));
    return version ? *version : 0;
}

static bool on_listed(void *user, uint64_t request_id, rh_listing *listing, const rh_error *why)
{
    (void)request_id;
    struct member *member = user;
    SIM_CHECK(member->sim, why->status == RH_OK);
    struct map old = {0};
    if (listing->whole) {
        old = member->view;
        member->view = (struct map){0};
        member->views++;
    }
    for (const rh_entry *entry = listing->entries; entry < listing->entries + listing->count; entry++) {
        struct map_key key = map_name_key(entry->name, 0);
        SIM_CHECK(member->sim, entry->version != member_sees(member, entry->name));
        free(map_remove(&old, key));
        free(map_remove(&member->view, key));
        member->removals += !entry->version;
        if (entry->version)
            *(uint64_t *)map_put_new(&member->view, key, sizeof entry->version) = entry->version;
    }
    member->removals += old.count;
    map_free_with_values(&old);
    free(listing);
    sim_schedule(member->sim, &member->next_listing, 0);
    return true;
}

static void ask_for_listing(void *owner)
{
    struct member *member = owner;
    oob_follow_next(member->oob, member->follower, member->follower);
}

void member_follow(struct member *member, const char *prefix)
{
    SIM_CHECK(member->sim, oob_follow(member->oob, prefix, false, &member->follower, NULL) == RH_OK);
    member->next_listing = (struct sim_event){.fire = ask_for_listing, .owner = member};
    ask_for_listing(member);
}

static void on_parcel(void *user, rh_peer peer, struct blob *user_message)
{
    struct member *member = user;
    struct member_parcel *held = sim_allocate(sizeof *held);
    *held = (struct member_parcel){.origin = peer, .user_message = user_message};
    list_append(&member->parcels, &held->node);
    member->parcel_count++;
}

static void on_parcels_ended(void *user, rh_peer peer, const rh_error *why)
{
    (void)peer;
    SIM_CHECK(((struct member *)user)->sim, why->status != RH_OK);
}

static void on_socket(void *user, uint64_t request_id, rh_peer peer, int fd)
{
    (void)request_id;
    (void)peer;
    struct member *member = user;
    member->process->calls->close(sim_channel(member->process, fd, 0));
    member->sockets++;
}

/* Every 4099th byte is enough to show a segment out of place. */
enum { MARK_STEP = 4099 };

void member_send(struct member *member, rh_peer peer, uint64_t tag, size_t length)
{
    struct blob *user_message = user_message_new(tag, length);
    memset(user_message_data(user_message), 0, length);
    for (size_t at = 0; at < length; at += MARK_STEP)
        user_message_data(user_message)[at] = (uint8_t)(tag + at);
    oob_send(member->oob, 1, peer, user_message);
}

rh_peer member_take(struct member *member, uint64_t *tag, size_t *length)
{
    struct member_parcel *held = list_pop(&member->parcels, struct member_parcel, node);
    if (!held)
        return RH_ANY_PEER;
    rh_peer origin = held->origin;
    *tag = user_message_tag(held->user_message);
    *length = user_message_length(held->user_message);
    for (size_t at = 0; at < *length; at += MARK_STEP)
        SIM_CHECK(member->sim, user_message_data(held->user_message)[at] == (uint8_t)(*tag + at));
    if (member->oob)
        oob_user_message_taken(member->oob, *length);
    blob_release(held->user_message);
    free(held);
    return origin;
}

static void do_chores(void *owner)
{
    struct member *member = owner;
    if (member->left.count) {
        member_kill(member);
        return;
    }
    list_for_each (rail, &member->rails, struct member_rail, node) {
        member->process->calls->write(rail->socket, &(struct iovec){"R", 1}, 1);
        oob_rail_released(member->oob, rail->peer, rail->path.rail_id);
        close_rail(rail);
    }
}

static void load_settings(struct member *member, const char *text)
{
    const char *words[SETTINGS_MAX] = {"key=the key of the simulation"};
    size_t count = strstr(text, "key=") || strstr(text, "keyless") ? 0 : 1;
    char control[64];
    snprintf(control, sizeof control, "control=%s", sim_control());
    if (!strstr(text, "control="))
        words[count++] = control;
    char *copy = strdup(text);
    char *rest = NULL;
    for (char *word = strtok_r(copy, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        if (strchr(word, '='))
            words[count++] = word;
    rh_error why;
    rh_status status =
        settings_load(&member->settings, &(rh_options){.flags = RH_NO_ENVIRONMENT, .settings = words}, &why);
    free(copy);
    if (status != RH_OK)
        sim_fail(member->sim, __FILE__, __LINE__, why.message);
}

struct member *member_open(struct sim *sim, struct sim_host *host, size_t descriptors, const char *settings)
{
    struct member *member = sim_allocate(sizeof *member);
    *member = (struct member){.sim = sim, .host = host, .chores = {.fire = do_chores, .owner = member}};
    list_init(&member->rails);
    list_init(&member->parcels);
    load_settings(member, settings);
    member->log = (struct logger){.sink = on_log, .user = member};
    member->log.level = member->settings.size > TRACED_SIZE_MAX ? RH_LOG_INFO : RH_LOG_DEBUG;
    member->process = sim_add_process(host, descriptors);

    struct oob_setup setup = {.settings = &member->settings, .log = &member->log};
    setup.callbacks = (struct oob_callbacks){
        .user = member,
        .joined = on_joined,
        .fenced = on_fenced,
        .left = on_left,
        .found = on_found,
        .changed = on_changed,
        .listed = on_listed,
        .peer_stalled = on_stalled,
        .rail_ready = on_rail,
        .path_dead = on_path_dead,
        .peer_gone = on_gone,
        .descriptors_short = on_short,
        .peer_met = on_met,
        .done = on_done,
        .user_message_came = on_parcel,
        .user_messages_ended = on_parcels_ended,
        .socket_ready = on_socket,
    };
    rh_error why = {RH_OK, ""};
    oob_open_on(member->process, &setup, &member->oob, &why);
    hear(member, &member->opened, "opened", &why);
    return member;
}

void member_kill(struct member *member)
{
    if (!member->oob)
        return;
    log_debug(&member->log, "ends");
    sim_cancel(member->sim, &member->chores);
    sim_cancel(member->sim, &member->next_listing);
    list_for_each (rail, &member->rails, struct member_rail, node)
        close_rail(rail);
    if (!member->left.count)
        sim_mute(member->process);
    oob_close(member->oob);
    member->oob = NULL;
}

void member_free(struct member *member)
{
    if (!member)
        return;
    member_kill(member);
    struct answer *answers[] = {&member->opened, &member->joined,    &member->fenced, &member->left,
                                &member->warned, &member->dead_path, &member->found,  &member->gone,
                                &member->met,    &member->done,      &member->stalled};
    for (size_t i = 0; i < COUNT_OF(answers); i++)
        free(answers[i]->text);
    while (member_take(member, &(uint64_t){0}, &(size_t){0}) != RH_ANY_PEER)
        continue;
    map_free(&member->final_statuses);
    map_free(&member->railed);
    map_free_with_values(&member->view);
    settings_free(&member->settings);
    free(member);
}

void member_stop(struct member *member, bool stopped)
{
    log_debug(&member->log, "%s", stopped ? "is stopped" : "goes on");
    sim_stop(member->process, stopped);
}

void member_want(struct member *member, rh_peer peer)
{
    oob_want_rails(member->oob, peer, sim_now(member->sim));
}

rh_status member_verdict(const struct member *member, rh_peer peer)
{
    const char *status = map_get(&member->final_statuses, map_key((uint64_t)peer, 0));
    return status ? (rh_status)(status - statuses) : RH_OK;
}

int member_rails(const struct member *member, rh_peer peer, const char *device)
{
    int count = 0;
    list_for_each (rail, &member->rails, struct member_rail, node)
        count += rail->peer == peer && (!device || !strcmp(device, rail->path.interface));
    return count;
}

bool answer_says(const struct answer *answer, const char *words)
{
    return answer->text && strstr(answer->text, words);
}
