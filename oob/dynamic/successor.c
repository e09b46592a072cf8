#include "oob/dynamic/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WATCH_AFTER (250 * MILLISECOND)

/* The runtime has no such request ids. */
static uint64_t request_id_of(const struct peer *peer)
{
    return (uint64_t)1 << 63 | peer->session->own;
}

void successor_replace(struct peer *peer)
{
    rh_error why;
    error_set(&why, RH_PEER_LOST, "%s: %s is lost: it does not answer, and has started again",
              peer->oob->label, peer_name(peer).text);
    session_end(peer, &why, RH_OK);
}

static bool is_successor(const struct peer *peer, struct oob_value value)
{
    return peer->session->met && value.incarnation && value.incarnation != peer_incarnation(peer) &&
           value.age < oob_real_time(peer->oob) - peer->session->met_at;
}

void successor_take_registration(struct oob *oob, const char *name, struct oob_value value)
{
    char job[JOB_NAME_MAX + 1];
    uint32_t rank;
    struct peer *peer =
        name_parse(name, strlen(name), job, &rank, NULL) == RH_OK ? session_find(oob, job, rank) : NULL;
    if (peer && is_successor(peer, value))
        successor_replace(peer);
}

/* One that was never met may be the successor just as well. */
static void readdress(struct peer *peer, struct oob_value value)
{
    char *text = strndup(value.data, value.length);
    struct uri *uri = NULL;
    if (text && uri_parse(text, &uri, NULL) == RH_OK && peer->given &&
        (uri->count != peer->given->count ||
         memcmp(uri->locations, peer->given->locations, uri->count * sizeof *uri->locations) != 0))
        session_readdress(peer, uri);
    else
        free(uri);
    free(text);
}

static void watch(struct peer *peer, uint64_t seen);

static void take_value(void *user, uint64_t request_id, struct oob_value value, const rh_error *why)
{
    (void)request_id;
    struct peer *peer = user;
    if (why->status != RH_OK && why->status != RH_NOT_FOUND) {
        successor_stop(peer);
        return;
    }
    if (is_successor(peer, value)) {
        successor_replace(peer);
        return;
    }
    if (!peer->session->met && peer->session->by_name && value.incarnation)
        readdress(peer, value);
    watch(peer, value.version);
}

static void watch(struct peer *peer, uint64_t seen)
{
    char name[LOG_NAME_MAX];
    snprintf(name, sizeof name, "%s.%u", peer->job, peer->rank);
    lookup_start(peer->oob, (struct lookup_callback){take_value, peer, true}, request_id_of(peer),
                 RH_ANY_PEER, name, seen);
}

void successor_stop(struct peer *peer)
{
    if (!peer->session->watched)
        return;
    peer->session->watched = false;
    peer->oob->dynamic->sessions.watched--;
    oob_lookup_cancel(peer->oob, request_id_of(peer));
}

static bool is_troubled(const struct peer *peer)
{
    const struct session *session = peer->session;
    if (!server_is_wanted(peer->oob) || session->with_server || !(session->met || session->by_name))
        return false;
    return !peer->connection || !list_empty(&session->connect_requests) ||
           (peer->rails->wanted && list_empty(&peer->rails->established));
}

nanos successor_review(struct peer *peer, nanos now)
{
    struct session *session = peer->session;
    struct sessions *sessions = &peer->oob->dynamic->sessions;
    session->troubled_since = is_troubled(peer) ? MIN(session->troubled_since, now) : NEVER;
    if (session->troubled_since == NEVER) {
        successor_stop(peer);
        return NEVER;
    }
    if (!session->watched && now >= session->troubled_since + WATCH_AFTER &&
        sessions->watched < SUCCESSOR_WATCHES_MAX) {
        session->watched = true;
        sessions->watched++;
        watch(peer, 0);
    }
    return now + WATCH_AFTER;
}
