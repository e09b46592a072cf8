#include "oob/dial/state.h"

#include <errno.h>

void control_need(struct peer *peer, unsigned needs, bool needed)
{
    unsigned before = peer->needs;
    peer->needs = needed ? before | needs : before & ~needs;
    dial_want(peer->control, (peer->needs & ~(unsigned)NEED_CHILD) && !peer->oob->failure);
    if (before && !peer->needs)
        control_drop(peer, 0);
}

void control_send_packed(struct peer *peer, struct blob *message)
{
    if (!peer->connection || !message)
        return;
    if (message->length <= CONTROL_MESSAGE_MAX) {
        peer->connection->calls->send(peer->connection, message);
        return;
    }
    rh_error why;
    error_set(&why, RH_LIMIT, "%s: one fence may carry %d MiB of values; publish the others after it",
              peer->oob->label, CONTROL_MESSAGE_MAX >> 20);
    oob_fail(peer->oob, &why);
}

void control_send(struct peer *peer, const Wire__Message *message)
{
    if (!peer->connection)
        return;
    struct blob *packed = blob_pack(&message->base);
    if (!packed)
        oob_out_of_memory(peer->oob);
    control_send_packed(peer, packed);
    blob_release(packed);
}

void control_signal(struct peer *peer, Wire__Message__BodyCase kind)
{
    Wire__Message *message = MESSAGE(PING, .ping = EMPTY_BODY);
    message->body_case = kind;
    control_send(peer, message);
}

static void forget_connection(struct peer *peer)
{
    struct established *record = list_first(&peer->control->established, struct established, node);
    if (record)
        dial_forget(peer->control, record->id);
}

void control_drop(struct peer *peer, nanos silence)
{
    struct connection *connection = peer->connection;
    if (!connection)
        return;
    peer->connection = NULL;
    peer->control->heard = oob_now(peer->oob) - silence;
    connection->calls->close(connection);
    forget_connection(peer);
    peer->oob->dialling->hooks->disconnected(peer, silence);
}

void control_doubt(struct peer *peer)
{
    if (peer->connection && peer->connection->calls->doubt)
        peer->connection->calls->doubt(peer->connection);
}

static void on_received(void *owner, const uint8_t *bytes, size_t length)
{
    struct peer *peer = owner;
    if (peer->oob->failure || (peer->oob->said_goodbye && !peer->session))
        return;
    Wire__Message *message = wire__message__unpack(NULL, length, bytes);
    if (message)
        peer->oob->dialling->hooks->received(peer, message);
    else
        control_drop(peer, 0);
    wire__message__free_unpacked(message, NULL);
}

static void on_ended(void *owner, int error)
{
    struct peer *peer = owner;
    struct oob *oob = peer->oob;
    if (error)
        log_debug(oob->log, "control connection to %s: %s", peer_name(peer).text, errno_text(error));
    if (peer->session && !error)
        oob->dialling->hooks->hung_up(peer);
    bool timed_out = error == ETIMEDOUT || error == EHOSTUNREACH || error == ENETUNREACH;
    const struct established *record = list_first(&peer->control->established, struct established, node);
    if (timed_out && record)
        stalls_note(peer->control, record->id);
    control_drop(peer, timed_out ? MAX(oob->platform->stall_timeout, stalls_futile_for(peer->control)) : 0);
}

/* A peer that accepts this side's call has given up its own, though this side may see it close only later. */
void control_adopt(struct peer *peer, struct connection *connection, bool dialled)
{
    control_drop(peer, 0);
    peer->connection = connection;
    if (!peer->connection) {
        forget_connection(peer);
        return;
    }
    peer->connection->received = on_received;
    peer->connection->ended = on_ended;
    peer->connection->owner = peer;
    if (dialled && !peer->needs) {
        control_drop(peer, 0);
        return;
    }
    peer->oob->dialling->hooks->connected(peer);
}
