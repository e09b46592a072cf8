#include "dataplane/rail/stripe.h"

#include "dataplane/core/operation.h"
#include "dataplane/core/remote_iov.h"
#include "dataplane/rail/rail_set.h"
#include "dataplane/rail/tx.h"

enum {
    SMALLEST_FRAGMENT = 16 << 10,
    PACKED_FRAGMENT = 64 << 10,
    TURN_BYTES = 8 << 20, /* what one call writes before other peers, and reading, get their turn */
};

static const double UNMEASURED_FRAGMENT = 64 << 10;
static const double FRAGMENT_SECONDS = 0.002;
static const nanos SAMPLE_TIME = 4 * MILLISECOND;
static const nanos RATE_LIFE = SECOND;

void stripe_add(struct request *request)
{
    list_append(&request->endpoint->rails.bulk, &request->node);
}

void stripe_note_given(struct rail *rail, size_t bytes)
{
    if (rail->bulk.in_flight == 0)
        rail->bulk.busy_since = rail->endpoint->dp->now;
    rail->bulk.in_flight += bytes;
}

void stripe_note_acknowledged(struct rail *rail, size_t bytes)
{
    nanos now = rail->endpoint->dp->now;
    rail->bulk.in_flight -= bytes;
    rail->bulk.sample_bytes += bytes;
    rail->bulk.sample_time += now - rail->bulk.busy_since;
    rail->bulk.busy_since = now;
    if (rail->bulk.sample_time < SAMPLE_TIME)
        return;
    double rate = (double)rail->bulk.sample_bytes / clock_seconds(rail->bulk.sample_time);

    /* A long sample counts for more, or quick bursts between long pauses would flatter a rail. */
    double weight = MIN(1.0, (double)rail->bulk.sample_time / (double)(8 * SAMPLE_TIME));
    rail->bulk.rate = rail->bulk.rate > 0 ? rail->bulk.rate + weight * (rate - rail->bulk.rate) : rate;
    rail->bulk.measured_at = now;
    rail->bulk.sample_bytes = 0;
    rail->bulk.sample_time = 0;
}

/* The rails that carry bulk, taken together. */
struct fleet {
    bool standby_only;
    size_t count;
    struct rail *fastest;
    double rate;
    double outstanding; /* bytes, in flight or yet to be given out */
};

static bool carries_bulk(const struct fleet *fleet, const struct rail *rail)
{
    return rail->state == RAIL_WORKING && (fleet->standby_only || rail_priority(rail) != PATH_STANDBY);
}

/* A rail that is not measured yet is taken to be as good as the best. */
static double rate_of(const struct fleet *fleet, const struct rail *rail)
{
    return rail->bulk.rate > 0 ? rail->bulk.rate : MAX(fleet->fastest->bulk.rate, 1.0);
}

static double bytes_waiting(const struct endpoint *endpoint)
{
    double bytes = 0;
    list_for_each (segment, &endpoint->rails.resend, struct segment, node)
        bytes += (double)segment->payload;
    list_for_each (request, &endpoint->rails.bulk, struct request, node) {
        bytes += (double)(request->outflow.end - request->outflow.next);
        if (bytes > 8 * (double)TURN_BYTES)
            break;
    }
    return bytes;
}

static struct fleet muster(const struct endpoint *endpoint)
{
    struct fleet fleet = {.standby_only = true};
    list_for_each (rail, &endpoint->rails.all, struct rail, node)
        if (rail->state == RAIL_WORKING && rail_priority(rail) != PATH_STANDBY)
            fleet.standby_only = false;
    list_for_each (rail, &endpoint->rails.all, struct rail, node) {
        if (!carries_bulk(&fleet, rail))
            continue;
        fleet.count++;
        fleet.outstanding += (double)rail->bulk.in_flight;
        if (!fleet.fastest || rail->bulk.rate > fleet.fastest->bulk.rate)
            fleet.fastest = rail;
    }
    if (fleet.count < 2)
        return fleet;
    fleet.outstanding += bytes_waiting(endpoint);
    list_for_each (rail, &endpoint->rails.all, struct rail, node)
        if (carries_bulk(&fleet, rail))
            fleet.rate += rate_of(&fleet, rail);
    return fleet;
}

/* How many bytes this rail should take now; 0 for none. */
static size_t allowance(const struct fleet *fleet, const struct rail *rail)
{
    const struct dataplane *dp = rail->endpoint->dp;
    if (!carries_bulk(fleet, rail) || rail->blocked)
        return 0;
    double bytes = rail->bulk.rate > 0 ? rail->bulk.rate * FRAGMENT_SECONDS : UNMEASURED_FRAGMENT;
    if (fleet->count > 1) {
        double short_by =
            fleet->outstanding * rate_of(fleet, rail) / fleet->rate - (double)rail->bulk.in_flight;
        bool must_work =
            !rail->bulk.in_flight && (rail == fleet->fastest || dp->now - rail->bulk.measured_at > RATE_LIFE);
        if (short_by < (double)SMALLEST_FRAGMENT / 4 && !must_work)
            return 0;
        bytes = MIN(bytes, short_by);
    }
    return (size_t)MIN(MAX(bytes, (double)SMALLEST_FRAGMENT), (double)dp->settings->data.fragment_size);
}

static struct segment *frame_fragment(struct request *request, size_t length)
{
    struct outflow *outflow = &request->outflow;
    struct frame frame = {.kind = FRAME_DATA, .flags = FRAME_BULK | FRAME_ACK_NOW, .id = outflow->id};
    frame.length = (uint32_t)length;
    frame.position = outflow->next + outflow->bias;
    if (request->kind == REQUEST_PUT) {
        frame.kind = FRAME_PUT;
        frame.token = request->put.token;
        frame.reach = request->put.reach;
        frame.length = (uint32_t)shape_plan(&frame, &request->put.target, outflow->next, length);
    }
    struct segment *segment = segment_new(request->endpoint, frame_header_size(frame.kind) + frame.shape);
    if (!segment)
        return NULL;
    uint8_t *shape = frame_encode(&frame, segment->bytes);
    if (frame.shape)
        shape_encode(&frame, &request->put.target, outflow->next, frame.length, shape);
    segment->used = segment->capacity;
    segment->frames = 1;
    segment->bulk = true;
    segment_borrow(segment, request, outflow->next, frame.length);
    return segment;
}

/* What cannot be read ends its request. Whoever waits for those bytes is told that they will not come. */
static COLD void give_up_rest(struct request *request)
{
    uint64_t rest = request->outflow.end - request->outflow.next;
    list_remove(&request->node);
    if (request->kind == REQUEST_PUT)
        request->remaining -= MIN(request->remaining, rest);
    else
        output_urgent(request->endpoint, &(struct frame){.kind = FRAME_REPLY,
                                                         .word = REFUSAL_FAULT,
                                                         .id = request->outflow.id,
                                                         .total = rest});
    if (request->kind != REQUEST_SERVE)
        operation_fault(request);
}

/* False if the fragment is void, and freed. */
static bool copy_guarded(struct endpoint *endpoint, struct segment *segment)
{
    enum copy_outcome outcome = segment_copy(endpoint, segment);
    if (outcome == COPY_MADE)
        return true;
    if (outcome == COPY_FAULT)
        give_up_rest(segment->lender);
    else
        endpoint_doom_no_memory(endpoint);
    segment_free(endpoint, segment);
    return false;
}

/* NULL if the request has failed instead, or the endpoint. */
static struct segment *cut_fragment(struct request *request, size_t most)
{
    struct endpoint *endpoint = request->endpoint;
    struct outflow *outflow = &request->outflow;
    bool guarded = request->memory.guarded;
    bool packed = layout_is_fine(&request->memory);
    struct segment *segment = frame_fragment(
        request, MIN(packed || guarded ? MIN(most, PACKED_FRAGMENT) : most, outflow->end - outflow->next));
    if (!segment)
        endpoint_doom_no_memory(endpoint);
    if (!segment || (guarded && !copy_guarded(endpoint, segment)))
        return NULL;
    outflow->next += segment->payload;

    /* Very long transfers take turns with those behind them. */
    if (outflow->next == outflow->end || outflow->end - outflow->next > TURN_BYTES)
        list_remove(&request->node);
    if (outflow->next < outflow->end)
        list_append_once(&endpoint->rails.bulk, &request->node);
    if (packed && !(request->flags & RH_DELIVERED) && endpoint_is_within_budget(endpoint))
        segment_detach(endpoint, segment);
    return segment;
}

/* Copies wait for room, as long as an acknowledgement is due that brings this rail another turn. */
static struct segment *next_fragment(struct rail *rail, size_t most)
{
    struct endpoint *endpoint = rail->endpoint;
    struct segment *segment = list_pop(&endpoint->rails.resend, struct segment, node);
    while (!segment && !list_empty(&endpoint->rails.bulk) && !endpoint_is_over(endpoint)) {
        struct request *request = list_first(&endpoint->rails.bulk, struct request, node);
        if (request->memory.guarded && rail->bulk.in_flight && !endpoint_has_room(endpoint))
            return NULL;
        segment = cut_fragment(request, most);
    }
    return segment;
}

/* Several short transfers may share the one write. */
static size_t load(struct rail *rail, size_t allowed)
{
    size_t given = 0;
    while (given == 0 || given + SMALLEST_FRAGMENT <= allowed) {
        struct segment *segment = next_fragment(rail, allowed - given);
        if (!segment)
            break;
        given += segment->payload;
        rail_append(rail, segment);
    }
    rail_write(rail);
    return given;
}

APART void stripe(struct endpoint *endpoint)
{
    for (size_t total = 0, before = 1; total != before && !endpoint_is_over(endpoint);) {
        before = total;
        list_for_each (rail, &endpoint->rails.all, struct rail, node) {
            struct fleet fleet = muster(endpoint);
            size_t allowed = stripe_has_work(endpoint) ? allowance(&fleet, rail) : 0;
            if (allowed && total >= TURN_BYTES)
                rail_block(rail);
            else if (allowed)
                total += load(rail, allowed);
        }
    }
}
