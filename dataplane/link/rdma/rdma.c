#include "dataplane/link/rdma/state.h"

#include "base/random.h"

#include <arpa/inet.h>
#include <stdlib.h>

static struct rdma_link *rdma_of_member(struct completion_member *member)
{
    return CONTAINER_OF(member, struct rdma_link, pair.member);
}

/* ---- Completions ---- */

/* The receive is replaced before any credit can go back, so that a write always finds one. */
static void take_arrival(struct rdma_link *rdma, const struct ibv_wc *completion)
{
    struct record_header header = record_header_unpack(ntohl(completion->imm_data));
    bool is_in_ring = header.kind == RECORD_BYTES || header.kind == RECORD_REFERENCE;
    if (completion->opcode != IBV_WC_RECV_RDMA_WITH_IMM || header.kind >= RECORD_KINDS ||
        !record_writer_take_credit(&rdma->writer, header.credit) ||
        (is_in_ring && !record_reader_add(&rdma->reader, header))) {
        rdma_reject(rdma, "a record that the ring had no place for");
        return;
    }
    rdma_fail(rdma, rc_pair_receive(&rdma->pair), NULL);
    rdma_end_references(rdma, rdma->writer.credited);
    rdma->probe.heard |= header.kind == RECORD_PROBE;
}

static void completed(struct completion_member *member, uint8_t work, const struct ibv_wc *completion)
{
    struct rdma_link *rdma = rdma_of_member(member);
    if (completion->status == IBV_WC_WR_FLUSH_ERR) {
        rdma_fail(rdma, ECONNABORTED, "its queue pair went into the error state");
    } else if (completion->status != IBV_WC_SUCCESS) {
        rdma_fail(rdma, ECONNABORTED, rdma->pair.device->verbs.ibv_wc_status_str(completion->status));
    } else if (work == WORK_RECEIVE) {
        take_arrival(rdma, completion);
    } else {
        rdma->pair.completed++;
        rdma->writer.completed += work == RECORD_BYTES || work == RECORD_REFERENCE;
        rdma->probe.completed |= work == RECORD_PROBE;
        if (work == WORK_READ)
            rdma->fetch.state = FETCH_DONE;
    }
}

static void visit_unattached(struct rdma_link *rdma)
{
    if (rdma->probe.heard && !rdma->probe.sent && rdma->pair.their_ring.address)
        rdma_send_probe(rdma);
    if (rdma->error || rdma_link_is_proven(&rdma->link))
        rdma->links->probed(rdma->owner);
}

static void visit(struct completion_member *member)
{
    struct rdma_link *rdma = rdma_of_member(member);
    const struct link_events *events = &rdma->links->poller->events;
    if (!rdma->link.rail) {
        visit_unattached(rdma);
        return;
    }
    if (rdma_has_input(rdma))
        events->readable(&rdma->link);
    rdma_return_credit(rdma);
    if (rdma->wants_room && rdma_has_room(rdma))
        events->writable(&rdma->link);
    if (rdma_has_input(rdma))
        completion_queue_mark_ready(member);
}

/* ---- The link's calls ---- */

static void await_room(struct link *link, bool wanted)
{
    struct rdma_link *rdma = rdma_of(link);
    rdma->wants_room = wanted;
    if (wanted && rdma_has_room(rdma))
        completion_queue_mark_ready(&rdma->pair.member);
}

/* The peer's adapter completes writes and reads by itself, so a stopped process stalls nothing. */
static struct link_health health(struct link *link)
{
    const struct rc_pair *pair = &rdma_of(link)->pair;
    completion_queue_drain(pair->member.queue);
    bool idle = pair->posted == pair->completed;
    return (struct link_health){.delivered = pair->completed, .outstanding = !idle, .idle = idle};
}

static void describe(struct link *link, struct text *text)
{
    const struct rdma_link *rdma = rdma_of(link);
    text_add(text, "%s, queue pair %u, rings of %zu bytes, %s", fabric_name(rdma->pair.port.fabric),
             rdma->pair.own.number, rdma->pair.ring_size,
             rdma->sealed                     ? "sealed with AES-128-GCM"
             : rdma->links->avoids_references ? "zero copy off"
                                              : "zero copy on");
}

static void destroy(struct rdma_link *rdma)
{
    rc_pair_stop(&rdma->pair);
    rdma_end_references(rdma, UINT64_MAX);
    rc_pair_deregister(&rdma->pair, &rdma->fetch.region);
    rc_pair_close(&rdma->pair);
    traffic_key_free(&rdma->sealing);
    traffic_key_free(&rdma->opening);
    free(rdma);
}

static void rdma_close(struct link *link)
{
    struct rdma_link *rdma = rdma_of(link);
    rdma->links->closing(rdma->owner);
    destroy(rdma);
}

static const struct link_kind rdma_kind = {
    .name = "rdma",
    .full_burst = RECORD_LENGTH_MAX,
    .read = rdma_read,
    .write = rdma_write,
    .prefers_reference = rdma_prefers_reference,
    .write_reference = rdma_write_reference,
    .revokes_references = true,
    .await_room = await_room,
    .health = health,
    .describe = describe,
    .close = rdma_close,
};

/* ---- Setting it up ---- */

static int make_secret(struct rdma_link *rdma, uint8_t secret[TRAFFIC_SECRET_BYTES])
{
    if (!random_fill(secret, TRAFFIC_SECRET_BYTES))
        return errno;
    return traffic_key_set(&rdma->sealing, secret, true) ? 0 : ENOMEM;
}

struct link *rdma_link_open(const struct rdma_link_setup *setup, struct rdma_link_terms *own)
{
    struct rdma_link *rdma = malloc(sizeof *rdma);
    if (!rdma)
        return NULL;
    *rdma = (struct rdma_link){
        .link.kind = &rdma_kind,
        .pair.member = {.completed = completed, .visit = visit},
        .links = setup->links,
        .owner = setup->owner,
        .sealed = setup->sealed,
        .writer.size = setup->ring_size,
        .reader.size = setup->ring_size,
    };
    struct rc_setup pair = {setup->device, setup->links->poller, setup->port, setup->ring_size,
                            !setup->sealed};
    int error = rc_pair_open(&rdma->pair, &pair);
    if (!error && setup->sealed)
        error = make_secret(rdma, own->secret);
    own->address = rdma->pair.own;
    if (!error)
        return &rdma->link;
    destroy(rdma);
    errno = error;
    return NULL;
}

int rdma_link_connect(struct link *link, const struct rdma_port *port, const struct rdma_link_terms *theirs)
{
    struct rdma_link *rdma = rdma_of(link);
    return rc_pair_connect(&rdma->pair, port, &theirs->address, rdma->links->settings);
}

int rdma_link_start(struct link *link, const struct rdma_link_terms *theirs, bool probes_first)
{
    struct rdma_link *rdma = rdma_of(link);
    rdma->pair.their_ring = theirs->address.ring;
    if (rdma->sealed && !traffic_key_set(&rdma->opening, theirs->secret, false))
        return ENOMEM;
    if (probes_first)
        rdma_send_probe(rdma);
    return rdma->error;
}

bool rdma_link_is_proven(struct link *link)
{
    const struct rdma_link *rdma = rdma_of(link);
    return rdma->probe.completed && rdma->probe.heard && !rdma->error && !rdma->pair.device->retired;
}

void rdma_link_wake(struct link *link)
{
    completion_queue_mark_ready(&rdma_of(link)->pair.member);
}
