/* The simulated transport. A short message is copied and done. A long one waits for its receive, and its
 * bytes are read only then, so that an algorithm which reuses a buffer too early gives a wrong result. */
#include "world.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

struct pending {
    struct list node;
    struct transfer transfer;
    uint64_t header;
    bool sends;
    uint64_t serial;
};

struct packet {
    struct event event;
    uint64_t tag;
    uint64_t serial; /* of a send that waits, or 0 */
    unsigned steps;
    size_t length;
    uint8_t bytes[];
};

struct ending {
    struct event event;
    struct lane *lane;
    rh_peer peer;
    rh_status status;
};

static void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    assert_non_null(memory);
    return memory;
}

static struct process *peer_of(const struct process *process, rh_peer peer)
{
    return &process->world->processes[peer];
}

/* ---- The ends of transfers ---- */

static void fire_ending(struct event *event)
{
    struct ending ending = *CONTAINER_OF(event, struct ending, event);
    free(event);
    teams_end_transfer(ending.lane, ending.peer, ending.status);
}

static void end(struct process *process, struct pending *pending, rh_status status)
{
    if (pending->transfer.lane) {
        struct ending *ending = allocate(sizeof *ending);
        *ending =
            (struct ending){.lane = pending->transfer.lane, .peer = pending->transfer.peer, .status = status};
        world_post(&ending->event, process, -1, fire_ending);
    }
    list_remove(&pending->node);
    free(pending);
}

static struct pending *add_pending(struct process *process, const struct transfer *transfer, bool sends)
{
    static uint64_t serial;
    struct pending *pending = allocate(sizeof *pending);
    *pending = (struct pending){.transfer = *transfer, .sends = sends, .serial = ++serial};
    pending->header = transfer->header ? *transfer->header : 0;
    list_append(&process->transfers, &pending->node);
    return pending;
}

/* ---- Lost peers ---- */

static bool is_severed(const struct process *process, rh_peer peer)
{
    return process->links[peer].cut || process->dead || peer_of(process, peer)->dead;
}

static void learn(struct process *process, int peer, enum condition condition)
{
    if (process->links[peer].known == MEMBER_WELL || condition == PEER_HAS_EXPELLED_US)
        process->links[peer].known = (uint8_t)condition;
    list_for_each (pending, &process->transfers, struct pending, node)
        if (pending->transfer.peer == peer)
            end(process, pending, RH_PEER_LOST);
}

static void fire_loss(struct event *event)
{
    struct process *process = event->at;
    bool is_proven = process->world->deaths_are_proven && peer_of(process, event->peer)->dead &&
                     !process->links[event->peer].cut;
    learn(process, event->peer, is_proven ? MEMBER_DEAD : MEMBER_UNREACHABLE);
    free(event);
    teams_review_peers(&process->teams);
}

/* False if the peer is known to be lost. */
static bool use_link(struct process *process, rh_peer peer)
{
    struct link *link = &process->links[peer];
    if (is_severed(process, peer) && !link->suspected) {
        link->suspected = true;
        world_post(allocate(sizeof(struct event)), process, (int)peer, fire_loss);
    }
    return link->known == MEMBER_WELL;
}

void transport_sever(struct process *one, struct process *other)
{
    list_for_each (pending, &one->transfers, struct pending, node)
        if (pending->transfer.peer == other->number)
            use_link(one, other->number);
    list_for_each (pending, &other->transfers, struct pending, node)
        if (pending->transfer.peer == one->number)
            use_link(other, one->number);
}

/* What a dead process has sent may still come, up to some point. */
static bool arrives(const struct packet *packet)
{
    struct process *process = packet->event.at;
    struct process *sender = peer_of(process, packet->event.peer);
    if (sender->dead && !world_random(process->world, 3))
        sender->links[process->number].cut = true;
    if (sender->links[process->number].cut)
        use_link(sender, process->number);
    return !sender->links[process->number].cut && process->links[sender->number].known == MEMBER_WELL;
}

static enum condition condition(void *user, rh_peer peer, rh_error *why)
{
    enum condition known = ((struct process *)user)->links[peer].known;
    if (known != MEMBER_WELL)
        error_set(why, RH_PEER_LOST, "process %d is lost", (int)peer);
    return known;
}

static void fire_review(struct event *event)
{
    teams_review_peers(&event->at->teams);
    free(event);
}

static void fire_expulsion(struct event *event)
{
    struct process *process = event->at;
    struct process *expelled = peer_of(process, event->peer);
    bool is_told =
        !is_severed(process, expelled->number) && process->links[expelled->number].known == MEMBER_WELL;
    if (is_told)
        learn(expelled, process->number, PEER_HAS_EXPELLED_US);
    if (is_told && !expelled->stopped)
        teams_review_peers(&expelled->teams);
    world_post(allocate(sizeof(struct event)), expelled, -1, fire_review);
    learn(process, expelled->number, is_told ? MEMBER_FENCED : MEMBER_UNREACHABLE);
    world_cut(process->world, process->number, expelled->number);
    fire_review(event);
}

static void give_up(void *user, rh_peer peer, enum condition known)
{
    struct process *process = user;
    if (known == MEMBER_EXCLUDED) /* here a cancelled transfer needs nothing from its peer */
        return;
    world_check(process->world, known != MEMBER_DEAD || peer_of(process, peer)->dead);
    if (known == MEMBER_DEAD)
        learn(process, (int)peer, MEMBER_DEAD);
    world_post(allocate(sizeof(struct event)), process, (int)peer,
               known == MEMBER_DEAD ? fire_review : fire_expulsion);
}

/* ---- Messages ---- */

static struct pending *send_of(const struct packet *packet)
{
    struct process *sender = peer_of(packet->event.at, packet->event.peer);
    list_for_each (pending, &sender->transfers, struct pending, node)
        if (pending->serial == packet->serial)
            return pending;
    return NULL;
}

static void gather(uint8_t *to, const struct transfer *transfer, const uint64_t *header)
{
    if (transfer->header)
        memcpy(to, header, sizeof *header);
    if (transfer->length)
        memcpy(to + (transfer->header ? sizeof *header : 0), transfer->data, transfer->length);
}

/* Frees the packet. False if its send has been cancelled, or its bytes cannot come. */
static bool take(struct packet *packet, const struct transfer *receive)
{
    struct process *process = packet->event.at;
    struct pending *send = packet->serial && !is_severed(process, receive->peer) ? send_of(packet) : NULL;
    bool taken = send || !packet->serial;
    if (taken) {
        world_check(process->world, packet->length <= receive->length);
        process->steps = MAX(process->steps, packet->steps);
    }
    if (send) {
        gather(receive->data, &send->transfer, &send->header);
        end(peer_of(process, receive->peer), send, RH_OK);
    } else if (taken) {
        memcpy(receive->data, packet->bytes, packet->length);
    }
    free(packet);
    return taken;
}

static void refuse(struct packet *packet)
{
    struct pending *send = is_severed(packet->event.at, packet->event.peer) ? NULL : send_of(packet);
    if (send)
        end(peer_of(packet->event.at, packet->event.peer), send, RH_CANCELLED);
    free(packet);
}

static void fire_message(struct event *event)
{
    struct packet *packet = CONTAINER_OF(event, struct packet, event);
    struct process *process = event->at;
    if (!arrives(packet)) {
        free(packet);
        return;
    }
    list_for_each (pending, &process->transfers, struct pending, node) {
        if (pending->sends || pending->transfer.peer != event->peer || pending->transfer.tag != packet->tag)
            continue;
        if (take(packet, &pending->transfer))
            end(process, pending, RH_OK);
        return;
    }
    if (teams_refuse_message(&process->teams, packet->event.peer, packet->tag))
        refuse(packet);
    else
        list_append(&process->unexpected, &event->node);
}

static rh_status send_message(void *user, const struct transfer *transfer)
{
    struct process *process = user;
    if (!use_link(process, transfer->peer))
        return RH_PEER_LOST;
    size_t length = transfer->length + (transfer->header ? sizeof *transfer->header : 0);
    bool is_eager = length <= process->world->eager_limit;
    struct packet *packet = allocate(sizeof *packet + (is_eager ? length : 0));
    packet->tag = transfer->tag;
    packet->length = length;
    packet->steps = process->steps + 1;
    if (is_eager)
        gather(packet->bytes, transfer, transfer->header);
    else
        packet->serial = add_pending(process, transfer, true)->serial;
    process->bytes_sent += transfer->length;
    process->messages_sent++;
    world_post(&packet->event, peer_of(process, transfer->peer), process->number, fire_message);
    return is_eager ? RH_OK : TRANSFER_PENDING;
}

static rh_status receive_message(void *user, const struct transfer *transfer)
{
    struct process *process = user;
    list_for_each (packet, &process->unexpected, struct packet, event.node) {
        if (packet->event.peer != transfer->peer || packet->tag != transfer->tag)
            continue;
        list_remove(&packet->event.node);
        if (take(packet, transfer))
            return RH_OK;
    }
    if (!use_link(process, transfer->peer))
        return RH_PEER_LOST;
    add_pending(process, transfer, false);
    return TRANSFER_PENDING;
}

static void cancel(void *user, uint64_t tag, uint64_t mask)
{
    struct process *process = user;
    list_for_each (pending, &process->transfers, struct pending, node)
        if (!((pending->transfer.tag ^ tag) & mask))
            end(process, pending, RH_CANCELLED);
    list_for_each (packet, &process->unexpected, struct packet, event.node) {
        if ((packet->tag ^ tag) & mask)
            continue;
        list_remove(&packet->event.node);
        refuse(packet);
    }
}

/* ---- The rest ---- */

static void fire_notice(struct event *event)
{
    struct packet *packet = CONTAINER_OF(event, struct packet, event);
    if (arrives(packet))
        world_check(event->at->world,
                    teams_take_notice(&event->at->teams, event->peer, packet->bytes, packet->length));
    free(packet);
}

static void notify(void *user, rh_peer peer, const Team__Notice *notice)
{
    struct process *process = user;
    if (!use_link(process, peer))
        return;
    struct packet *packet = allocate(sizeof *packet + team__notice__get_packed_size(notice));
    packet->length = team__notice__pack(notice, packet->bytes);
    process->messages_sent++;
    world_post(&packet->event, peer_of(process, peer), process->number, fire_notice);
}

/* A URI is a process's number. */
static rh_status resolve(void *user, struct lane *lane, const char *uri, rh_peer *peer)
{
    *peer = strtol(uri, NULL, 10);
    end(user, add_pending(user, &(struct transfer){.lane = lane, .peer = RH_ANY_PEER}, false), RH_OK);
    return TRANSFER_PENDING;
}

static void drop_from_job(void *user, rh_peer peer)
{
    (void)user;
    (void)peer;
}

static void complete(void *user, void *owner, uint64_t number, const rh_error *why)
{
    struct outcome *outcome = owner;
    world_check(((struct process *)user)->world, !outcome->done);
    *outcome = (struct outcome){true, number, why ? *why : (rh_error){0}};
}

struct transport transport_of(struct process *process)
{
    return (struct transport){process, send_message, receive_message, resolve,       cancel,
                              notify,  condition,    give_up,         drop_from_job, complete};
}

void transport_free(struct process *process)
{
    list_for_each (pending, &process->transfers, struct pending, node)
        free(pending);
    list_for_each (packet, &process->unexpected, struct packet, event.node)
        free(packet);
}
