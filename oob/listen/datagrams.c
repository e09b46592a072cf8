/* This takes calls by the control transports besides TCP: a UDP socket, and a queue pair. */
#include "oob/listen/state.h"

static enum call_decision admit_anyone(void *owner, struct datagram_path *path)
{
    (void)path;
    struct oob *oob = owner;
    if (list_empty(&oob->listening->listeners))
        return CALL_REFUSE;
    return callers_have_room(oob) ? CALL_ACCEPT : CALL_DEFER;
}

static bool is_on_link(const struct oob *oob, const struct datagram_path *path)
{
    for (size_t i = 0; i < oob->interfaces.count; i++) {
        const struct interface *interface = &oob->interfaces.items[i];
        if (interface->device == path->device && interface_reaches(interface, &path->remote))
            return !interfaces_find(&oob->interfaces, &path->remote) || address_is_link_local(&path->remote);
    }
    return false;
}

/* The socket may be bound to the wildcard, but takes calls only where a listener would. A neighbour is
 * answered through the device that it came by, since another on the same subnet may lead nowhere. */
static enum call_decision admit_by_udp(void *owner, struct datagram_path *path)
{
    struct oob *oob = owner;
    if (!is_on_link(oob, path))
        path->device = 0;
    return listening_covers(oob, &path->local) ? admit_anyone(oob, path) : CALL_REFUSE;
}

static void on_called(void *owner, struct socket *socket)
{
    caller_accept(owner, socket, NULL);
}

int datagrams_open_udp(struct oob *oob)
{
    if (!(oob->dialling->datagrams.transports & transport_bit(CONTROL_UDP)))
        return 0;
    struct address at = listening_is_private(oob) ? address_loopback(0) : (struct address){.length = 16};
    at.port = oob->listening->port;
    struct datagram_socket *socket = NULL;
    int error = oob->platform->calls->open_udp(oob->platform, &at, oob->settings->udp.mtu, &socket);
    struct demux_owner owner = {admit_by_udp, on_called, oob};
    return error ? error : demux_new(&oob->timers, socket, &owner, &oob->dialling->datagrams.udp);
}

static rh_status do_without_ud(struct oob *oob, const rh_error *cause, rh_error *why)
{
    oob->dialling->datagrams.transports &= ~transport_bit(CONTROL_UD);
    if (!oob->dialling->datagrams.transports || cause->status == RH_NO_MEMORY)
        return error_set(why, cause->status == RH_NOT_FOUND ? RH_BAD_CONFIG : cause->status,
                         "%s: cannot use `control: ud`: %s", oob->label, cause->message);
    log_write(oob->log, cause->status == RH_NOT_FOUND ? RH_LOG_INFO : RH_LOG_WARN,
              "not using ud for control: %s", cause->message);
    return RH_OK;
}

rh_status datagrams_open_ud(struct oob *oob, rh_error *why)
{
    if (!(oob->dialling->datagrams.transports & transport_bit(CONTROL_UD)))
        return RH_OK;
    struct datagram_socket *socket = NULL;
    rh_error cause;
    if (oob->platform->calls->open_ud(oob->platform, oob->settings, &socket, &cause) != RH_OK)
        return do_without_ud(oob, &cause, why);
    if (!listening_may_be_public(oob)) {
        socket->calls->close(socket);
        error_set(&cause, RH_BAD_CONFIG, "will not listen on the fabric " NO_KEY_ADVICE);
        return do_without_ud(oob, &cause, why);
    }
    oob->dialling->datagrams.ib = socket->ib;
    struct demux_owner owner = {admit_anyone, on_called, oob};
    int error = demux_new(&oob->timers, socket, &owner, &oob->dialling->datagrams.ud);
    return error ? error_set_errno(why, -error, "%s: cannot use `control: ud`", oob->label) : RH_OK;
}
