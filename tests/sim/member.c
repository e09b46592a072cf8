#include "member.h"

#include "base/text.h"
#include "world.h"

#include <errno.h>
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

static void on_found(void *user, uint64_t ticket, const void *value, size_t length, const rh_error *why)
{
    (void)ticket;
    struct member *member = user;
    char *text = why->status ? strdup(why->message) : strndup(value, length);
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
        oob_rail_failed(member->oob, peer, id,
                        sim_now(member->sim) - (result == -ETIMEDOUT ? RAIL_PATIENCE : 0), "it broke");
}

static void on_rail(void *user, rh_peer peer, struct channel *channel)
{
    struct member *member = user;
    log_debug(&member->log, "rail %d to %s by %s", (int)channel->path.rail_id, channel->path.peer_name,
              channel->path.interface);
    SIM_CHECK(member->sim, member_verdict(member, peer) == RH_OK);
    struct member_rail *rail = sim_allocate(sizeof *rail);
    *rail = (struct member_rail){.member = member, .peer = peer, .path = channel->path};
    rail->socket = sim_channel(member->process, channel->fd, RAIL_PATIENCE);
    rail->socket->ready = on_rail_event;
    rail->socket->owner = rail;
    member->process->calls->watch(rail->socket, SOCKET_READABLE);
    list_append(&member->rails, &rail->node);
    map_put(&member->met, map_key((uint64_t)peer, 0), member);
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
    map_put(&member->verdicts, map_key((uint64_t)peer, 0), (void *)&statuses[why->status]);
    list_for_each (rail, &member->rails, struct member_rail, node)
        if (rail->peer == peer)
            close_rail(rail);
}

static void on_short(void *user)
{
    struct member *member = user;
    sim_schedule(member->sim, &member->chores, 100 * MICROSECOND);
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
    size_t count = strstr(text, "key=") ? 0 : 1;
    char *copy = strdup(text);
    char *rest = NULL;
    for (char *word = strtok_r(copy, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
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
        .rail_ready = on_rail,
        .path_dead = on_path_dead,
        .peer_gone = on_gone,
        .descriptors_short = on_short,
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
    list_for_each (rail, &member->rails, struct member_rail, node)
        close_rail(rail);
    oob_close(member->oob);
    member->oob = NULL;
}

void member_free(struct member *member)
{
    if (!member)
        return;
    member_kill(member);
    struct answer *answers[] = {&member->opened, &member->joined,    &member->fenced, &member->left,
                                &member->warned, &member->dead_path, &member->found,  &member->gone};
    for (size_t i = 0; i < COUNT_OF(answers); i++)
        free(answers[i]->text);
    map_free(&member->verdicts);
    map_free(&member->met);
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
    const char *status = map_get(&member->verdicts, map_key((uint64_t)peer, 0));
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
