#include "dataplane/rail/stripe.h"

#include "dataplane/core/operation.h"
#include "dataplane/core/remote_iov.h"
#include "dataplane/rail/rail_set.h"
#include "dataplane/rail/tx.h"

enum {
    SMALLEST_FRAGMENT = 16 << 10,
    SMALLEST_RDMA_FRAGMENT =
        32 << 10, /* the receiver would gather a shorter one in its buffer, and copy it */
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
struct stripe_set {
    bool standby_only;
    size_t count;
    struct rail *fastest;
    double rate;
    double outstanding; /* bytes, in flight or yet to be given out */
};

static bool carries_bulk(const struct stripe_set *stripe_set, const struct rail *rail)
{
    return rail->state == RAIL_WORKING && (stripe_set->standby_only || rail_priority(rail) != PATH_STANDBY);
}

/* A rail that is not measured yet is taken to be as good as the best. */
static double rate_of(const struct stripe_set *stripe_set, const struct rail *rail)
{
    return rail->bulk.rate > 0 ? rail->bulk.rate : MAX(stripe_set->fastest->bulk.rate, 1.0);
}

static double bytes_waiting(const struct endpoint *endpoint)
{
    double bytes = 0;
    list_for_each (buffer, &endpoint->rails.resend, struct tx_buffer, node)
        bytes += (double)buffer->payload;
    list_for_each (request, &endpoint->rails.bulk, struct request, node) {
        bytes += (double)(request->bulk_cursor.end - request->bulk_cursor.next);
        if (bytes > 8 * (double)TURN_BYTES)
            break;
    }
    return bytes;
}

static struct stripe_set count_rails(const struct endpoint *endpoint)
{
    struct stripe_set stripe_set = {.standby_only = true};
    list_for_each (rail, &endpoint->rails.all, struct rail, node)
        if (rail->state == RAIL_WORKING && rail_priority(rail) != PATH_STANDBY)
            stripe_set.standby_only = false;
    list_for_each (rail, &endpoint->rails.all, struct rail, node) {
        if (!carries_bulk(&stripe_set, rail))
            continue;
        stripe_set.count++;
        stripe_set.outstanding += (double)rail->bulk.in_flight;
        if (!stripe_set.fastest || rail->bulk.rate > stripe_set.fastest->bulk.rate)
            stripe_set.fastest = rail;
    }
    if (stripe_set.count < 2)
        return stripe_set;
    stripe_set.outstanding += bytes_waiting(endpoint);
    list_for_each (rail, &endpoint->rails.all, struct rail, node)
        if (carries_bulk(&stripe_set, rail))
            stripe_set.rate += rate_of(&stripe_set, rail);
    return stripe_set;
}

/* How many bytes this rail should take now; 0 for none. */
static size_t quota(const struct stripe_set *stripe_set, const struct rail *rail)
{
    const struct dataplane *dp = rail->endpoint->dp;
    if (!carries_bulk(stripe_set, rail) || rail->blocked)
        return 0;
    double bytes = rail->bulk.rate > 0 ? rail->bulk.rate * FRAGMENT_SECONDS : UNMEASURED_FRAGMENT;
    if (stripe_set->count > 1) {
        double short_by = stripe_set->outstanding * rate_of(stripe_set, rail) / stripe_set->rate -
                          (double)rail->bulk.in_flight;
        bool must_work = !rail->bulk.in_flight &&
                         (rail == stripe_set->fastest || dp->now - rail->bulk.measured_at > RATE_LIFE);
        if (short_by < (double)SMALLEST_FRAGMENT / 4 && !must_work)
            return 0;
        bytes = MIN(bytes, short_by);
    }
    double least = rail_id_is_rdma(rail->id) ? SMALLEST_RDMA_FRAGMENT : SMALLEST_FRAGMENT;
    return (size_t)MIN(MAX(bytes, least), (double)dp->settings->data.fragment_size);
}

static struct tx_buffer *frame_fragment(struct request *request, size_t length)
{
    struct bulk_cursor *bulk_cursor = &request->bulk_cursor;
    struct frame frame = {.kind = FRAME_DATA, .flags = FRAME_BULK | FRAME_ACK_NOW, .id = bulk_cursor->id};
    frame.flags |= frame_flags_for(request->flags);
    frame.length = (uint32_t)length;
    frame.position = bulk_cursor->next + bulk_cursor->bias;
    if (request->kind == REQUEST_PUT) {
        frame.kind = FRAME_PUT;
        frame.rkey = request->put.rkey;
        frame.end_offset = request->put.end_offset;
        frame.length = (uint32_t)remote_iov_plan(&frame, &request->put.target, bulk_cursor->next, length);
    }
    struct tx_buffer *buffer =
        tx_buffer_new(request->endpoint, frame_header_size(frame.kind) + frame.iov_size);
    if (!buffer)
        return NULL;
    uint8_t *remote_iov = frame_encode(&frame, buffer->bytes);
    if (frame.iov_size)
        remote_iov_encode(&frame, &request->put.target, bulk_cursor->next, frame.length, remote_iov);
    buffer->used = buffer->capacity;
    buffer->frames = 1;
    buffer->bulk = true;
    tx_buffer_set_payload(buffer, request, bulk_cursor->next, frame.length);
    return buffer;
}

/* What cannot be read ends its request. Whoever waits for those bytes is told that they will not come. */
static COLD void give_up_rest(struct request *request)
{
    uint64_t rest = request->bulk_cursor.end - request->bulk_cursor.next;
    list_remove(&request->node);
    if (request->kind == REQUEST_PUT)
        request->remaining -= MIN(request->remaining, rest);
    else
        tx_urgent(request->endpoint, &(struct frame){.kind = FRAME_REPLY,
                                                     .word = REFUSAL_FAULT,
                                                     .id = request->bulk_cursor.id,
                                                     .total = rest});
    if (request->kind != REQUEST_GET_REPLY)
        operation_fault(request);
}

/* False if the fragment is void, and freed. */
static bool copy_guarded(struct endpoint *endpoint, struct tx_buffer *buffer)
{
    enum copy_outcome outcome = tx_buffer_copy(endpoint, buffer);
    if (outcome == COPY_MADE)
        return true;
    if (outcome == COPY_FAULT)
        give_up_rest(buffer->owner);
    else
        endpoint_fail_no_memory(endpoint);
    tx_buffer_free(endpoint, buffer);
    return false;
}

/* NULL if the request has failed instead, or the endpoint. */
static struct tx_buffer *cut_fragment(struct request *request, size_t most)
{
    struct endpoint *endpoint = request->endpoint;
    struct bulk_cursor *bulk_cursor = &request->bulk_cursor;
    bool guarded = request->memory.guarded;
    bool packed = layout_is_fine(&request->memory);
    struct tx_buffer *buffer =
        frame_fragment(request, MIN(packed || guarded ? MIN(most, PACKED_FRAGMENT) : most,
                                    bulk_cursor->end - bulk_cursor->next));
    if (!buffer)
        endpoint_fail_no_memory(endpoint);
    if (!buffer || (guarded && !copy_guarded(endpoint, buffer)))
        return NULL;
    bulk_cursor->next += buffer->payload;

    /* Very long transfers take turns with those behind them. */
    if (bulk_cursor->next == bulk_cursor->end || bulk_cursor->end - bulk_cursor->next > TURN_BYTES)
        list_remove(&request->node);
    if (bulk_cursor->next < bulk_cursor->end)
        list_append_once(&endpoint->rails.bulk, &request->node);
    if (packed && !(request->flags & RH_DELIVERED) && endpoint_is_within_budget(endpoint))
        tx_buffer_detach(endpoint, buffer);
    return buffer;
}

/* Copies wait for room, as long as an acknowledgement is due that brings this rail another turn. */
static struct tx_buffer *next_fragment(struct rail *rail, size_t most)
{
    struct endpoint *endpoint = rail->endpoint;
    struct tx_buffer *buffer = list_pop(&endpoint->rails.resend, struct tx_buffer, node);
    while (!buffer && !list_empty(&endpoint->rails.bulk) && !endpoint_is_over(endpoint)) {
        struct request *request = list_first(&endpoint->rails.bulk, struct request, node);
        if (request->memory.guarded && rail->bulk.in_flight && !endpoint_has_room(endpoint))
            return NULL;
        buffer = cut_fragment(request, most);
    }
    return buffer;
}

/* Several short transfers may share the one write. */
static size_t load(struct rail *rail, size_t allowed)
{
    size_t given = 0;
    while (given == 0 || given + SMALLEST_FRAGMENT <= allowed) {
        struct tx_buffer *buffer = next_fragment(rail, allowed - given);
        if (!buffer)
            break;
        given += buffer->payload;
        rail_append(rail, buffer);
    }
    rail_write(rail);
    return given;
}

NOINLINE void stripe(struct endpoint *endpoint)
{
    for (size_t total = 0, before = 1; total != before && !endpoint_is_over(endpoint);) {
        before = total;
        list_for_each (rail, &endpoint->rails.all, struct rail, node) {
            struct stripe_set stripe_set = count_rails(endpoint);
            size_t allowed = stripe_has_work(endpoint) ? quota(&stripe_set, rail) : 0;
            if (allowed && total >= TURN_BYTES)
                rail_block(rail);
            else if (allowed)
                total += load(rail, allowed);
        }
    }
}
