/* What an RDMA peer can say: a set-up message, or the immediate data of its writes. */
#include "fuzz.h"

#include "runtime/rdma/state.h"

static void read_port(const Rdma__Port *message)
{
    struct named_port named = setup_port(message);
    REQUIRE(*rdma_port_address(&named.port).text && *fabric_name(named.port.fabric));
    REQUIRE(rdma_port_may_reach(&named.port, &named.port));
}

static void read_setup(const uint8_t *bytes, size_t length)
{
    Rdma__Setup *setup = setup_unpack(bytes, length);
    if (!setup)
        return;
    if (setup->body_case == RDMA__SETUP__BODY_PORTS)
        for (size_t i = 0; i < setup->ports->n_ports; i++)
            read_port(setup->ports->ports[i]);
    if (setup->body_case == RDMA__SETUP__BODY_OFFER) {
        read_port(setup->offer->from);
        read_port(setup->offer->to);
        REQUIRE(setup_terms(setup->offer).address.ring.address && setup->offer->ring_size <= RDMA_RING_MOST);
    }
    if (setup->body_case == RDMA__SETUP__BODY_ANSWER)
        REQUIRE(setup_terms(setup->answer).address.ring.address);
    rdma__setup__free_unpacked(setup, NULL);
}

/* The credit's bits say what the reader does after each arrival. No record reaches past the ring. */
static void read_headers(const uint8_t *bytes, size_t length)
{
    struct record_reader reader = {.size = RDMA_RING_LEAST};
    for (struct cursor in = cursor_over(bytes, length); in.left >= 4;) {
        struct record_header header = record_header_unpack((uint32_t)cursor_get(&in, 4));
        record_reader_add(&reader, header);
        const struct record_header *front = record_reader_front(&reader);
        REQUIRE(!front || record_reader_offset(&reader) + front->length <= reader.size);
        if (front && header.credit & 1)
            record_reader_consume(&reader);
        if (header.credit & 2)
            REQUIRE(record_reader_give_credit(&reader) <= RECORD_RING_SLOTS);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    read_setup(bytes, length);
    read_headers(bytes, length);
    return 0;
}
