
#include "oob/dial/state.h"

#include <string.h>

/* Ticks between the dialler's reading of the clock and the SYN that got through: a few retransmissions if
 * they are milliseconds, and a few turns of the scheduler if they are microseconds. */
enum { TIMESTAMP_SLACK = 1 << 15 };

void proxy_describe_end(struct socket *socket, Wire__Hello *hello)
{
    if (socket->calls || socket->unix_domain)
        return;
    hello->source_ip = (ProtobufCBinaryData){socket->local.length, socket->local.bytes};
    hello->source_port = socket->local.port;
    hello->timestamp = socket->timestamp;
}

bool proxy_is_between(const struct socket *socket, const Wire__Hello *hello)
{
    if (!hello->source_ip.len)
        return false;
    bool same_address = hello->source_ip.len == socket->remote.length &&
                        !memcmp(hello->source_ip.data, socket->remote.bytes, socket->remote.length);
    if (same_address && hello->source_port != socket->remote.port && !socket->has_our_hop_limit)
        return true;
    if (!hello->timestamp || !socket->timestamp)
        return !same_address;
    return socket->timestamp - hello->timestamp + TIMESTAMP_SLACK > 2U * TIMESTAMP_SLACK;
}

void proxy_learn(struct candidate *candidate, bool proxied)
{
    struct peer *peer = candidate->dial->peer;
    peer->proxied |= proxied;
    peer->oob->dialling->met_proxy |= proxied;
    if (!proxied)
        peer->direct = candidate->params.to;
    else if (address_same(&peer->direct, &candidate->params.to))
        peer->direct = (struct address){0};
}

/* Where nothing is known, a rail gets the benefit of the doubt, since the root's failure detector or the
 * peer's routed messages end that wait. For control nothing else would. */
bool proxy_may_accept(const struct candidate *candidate)
{
    const struct peer *peer = candidate->dial->peer;
    const struct address *to = &candidate->params.to;
    if (candidate->transport != CONTROL_TCP || candidate->params.unix_domain ||
        address_same(to, &peer->direct))
        return false;
    if (peer->proxied)
        return true;
    if (candidate->dial->purpose != WIRE__PURPOSE__CONTROL || !peer->card ||
        (peer_shares_host(peer) && interfaces_find(&peer->oob->interfaces, to)))
        return false;
    return peer->oob->dialling->met_proxy || address_is_loopback(to) || !card_has_interface(peer->card, to);
}
