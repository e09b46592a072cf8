/* The messages of proto/rdma.proto, to and from what the runtime keeps. */
#include "runtime/rdma/state.h"

#include "dataplane/rail/tx.h"

_Static_assert((int)RDMA__FABRIC__ROCE_V2 == (int)FABRIC_ROCE_V2, "fabrics are numbered alike");

static bool is_port(const Rdma__Port *port)
{
    return port && (unsigned)port->fabric < FABRICS && port->gid.len == sizeof(struct in6_addr) &&
           port->lid <= UINT16_MAX && port->mtu >= IBV_MTU_256 && port->mtu <= IBV_MTU_4096;
}

static bool are_ports(const Rdma__Ports *ports)
{
    for (size_t i = 0; i < ports->n_ports; i++)
        if (!is_port(ports->ports[i]))
            return false;
    return ports->n_ports <= RDMA_PORTS_MAX;
}

static bool is_end(const Rdma__End *end)
{
    return end->rail_id & RAIL_ID_RDMA && end->ring &&
           (!end->secret.len || end->secret.len == TRAFFIC_SECRET_BYTES);
}

static bool is_offer(const Rdma__End *end)
{
    uint32_t size = end->ring_size;
    return is_end(end) && is_port(end->from) && is_port(end->to) && size >= RDMA_RING_LEAST &&
           size <= RDMA_RING_MOST && !(size & (size - 1));
}

static bool is_sound(const Rdma__Setup *setup)
{
    switch (setup->body_case) {
    case RDMA__SETUP__BODY_PORTS:
        return are_ports(setup->ports);
    case RDMA__SETUP__BODY_OFFER:
        return is_offer(setup->offer);
    case RDMA__SETUP__BODY_ANSWER:
        return is_end(setup->answer);
    default:
        return setup->body_case == RDMA__SETUP__BODY_REFUSAL;
    }
}

Rdma__Setup *setup_unpack(const uint8_t *bytes, size_t length)
{
    Rdma__Setup *setup = rdma__setup__unpack(NULL, length, bytes);
    if (!setup || is_sound(setup))
        return setup;
    rdma__setup__free_unpacked(setup, NULL);
    return NULL;
}

struct named_port setup_port(const Rdma__Port *port)
{
    struct named_port named = {.port = {.lid = (uint16_t)port->lid,
                                        .fabric = (enum fabric)port->fabric,
                                        .mtu = (enum ibv_mtu)port->mtu,
                                        .needs_gid = port->needs_gid},
                               .unit = port->unit};
    memcpy(&named.port.gid, port->gid.data, sizeof named.port.gid);
    return named;
}

struct rdma_link_terms setup_terms(const Rdma__End *end)
{
    struct rdma_link_terms terms = {
        .address = {end->queue_pair, end->first_sequence, {end->ring, end->ring_key}}};
    if (end->secret.len)
        memcpy(terms.secret, end->secret.data, sizeof terms.secret);
    return terms;
}

/* ---- Sending ---- */

static void send_setup(struct rdma_peer *peer, const Rdma__Setup *setup)
{
    struct endpoint *endpoint = peer->endpoint;
    if (!endpoint || endpoint->state != ENDPOINT_OPEN)
        return;
    struct frame frame = {.kind = FRAME_RDMA_SETUP,
                          .flags = FRAME_ACK_NOW,
                          .length = (uint32_t)rdma__setup__get_packed_size(setup)};
    uint8_t *payload = tx_copy(endpoint, &frame);
    if (!payload) {
        endpoint_fail_no_memory(endpoint);
        return;
    }
    rdma__setup__pack(setup, payload);
    tx_schedule(endpoint);
}

static Rdma__Port port_message(const struct named_port *named)
{
    Rdma__Port port = RDMA__PORT__INIT;
    port.fabric = (Rdma__Fabric)named->port.fabric;
    port.gid = (ProtobufCBinaryData){sizeof named->port.gid, (uint8_t *)&named->port.gid};
    port.lid = named->port.lid;
    port.mtu = named->port.mtu;
    port.needs_gid = named->port.needs_gid;
    port.unit = named->unit;
    return port;
}

void setup_send_ports(struct rdma_peer *peer)
{
    const struct connector *connector = peer->connector;
    Rdma__Port items[RDMA_PORTS_MAX];
    Rdma__Port *pointers[RDMA_PORTS_MAX];
    Rdma__Ports ports = RDMA__PORTS__INIT;
    ports.nonce = connector->nonce;
    ports.ports = pointers;
    ports.n_ports = connector->has_forked ? 0 : connector->ports.count;
    for (size_t i = 0; i < ports.n_ports; i++) {
        items[i] = port_message(&connector->ports.items[i]);
        pointers[i] = &items[i];
    }
    Rdma__Setup setup = RDMA__SETUP__INIT;
    setup.body_case = RDMA__SETUP__BODY_PORTS;
    setup.ports = &ports;
    send_setup(peer, &setup);
}

void setup_send_end(const struct rdma_path *path, const struct rdma_link_terms *terms, bool sealed)
{
    Rdma__Port from = port_message(&path->local);
    Rdma__Port to = port_message(&path->remote);
    Rdma__End end = RDMA__END__INIT;
    end.rail_id = path->link->path.rail_id;
    end.queue_pair = terms->address.number;
    end.first_sequence = terms->address.first_sequence;
    end.ring = terms->address.ring.address;
    end.ring_key = terms->address.ring.key;
    end.secret = (ProtobufCBinaryData){sealed ? sizeof terms->secret : 0, (uint8_t *)terms->secret};
    Rdma__Setup setup = RDMA__SETUP__INIT;
    if (path->peer->makes_offers) {
        end.ring_size = (uint32_t)path->peer->connector->rh->settings.rdma.ring_size;
        end.from = &from;
        end.to = &to;
        setup.body_case = RDMA__SETUP__BODY_OFFER;
        setup.offer = &end;
    } else {
        setup.body_case = RDMA__SETUP__BODY_ANSWER;
        setup.answer = &end;
    }
    send_setup(path->peer, &setup);
}

void setup_send_refusal(struct rdma_peer *peer, uint64_t rail_id, const char *cause)
{
    Rdma__Refusal refusal = RDMA__REFUSAL__INIT;
    refusal.rail_id = rail_id;
    refusal.cause = (char *)cause;
    Rdma__Setup setup = RDMA__SETUP__INIT;
    setup.body_case = RDMA__SETUP__BODY_REFUSAL;
    setup.refusal = &refusal;
    send_setup(peer, &setup);
}
