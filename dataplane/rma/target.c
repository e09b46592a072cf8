#include "dataplane/rma/target.h"

#include "dataplane/core/guard.h"
#include "dataplane/core/operation.h"
#include "dataplane/core/remote_iov.h"
#include "dataplane/rail/stripe.h"
#include "dataplane/rail/tx.h"
#include "dataplane/rma/accumulate.h"
#include "dataplane/rma/atomic.h"
#include "dataplane/rma/region.h"

enum {
    GET_REPLIES_MAX = 4 * ACCESSES_AHEAD,
    COPIED_ANSWERS = 1 << 20, /* bytes kept for one peer, beyond which even short answers are not copied */
};

/* Its starter takes silence for success, so the first of these is told even by one that is draining. */
static COLD void refuse_quiet_access(struct endpoint *endpoint, struct frame *reply)
{
    endpoint->rma.quiet_refusal = reply->word;
    if (endpoint->state <= ENDPOINT_DRAINING && !tx_copy(endpoint, reply))
        endpoint_fail_no_memory(endpoint);
    tx_schedule(endpoint);
}

static void reply(struct endpoint *endpoint, uint64_t id, uint64_t length, uint64_t value,
                  enum refusal refusal)
{
    if (id == 0 && refusal == REFUSAL_NONE)
        return;
    endpoint->dp->rma.served.refusals += refusal != REFUSAL_NONE;
    struct frame frame;
    frame_init(&frame, FRAME_REPLY, 0);
    frame.word = refusal;
    frame.id = id;
    frame.total = length;
    frame.value = value;
    if (UNLIKELY(id == 0) && endpoint->rma.quiet_refusal == REFUSAL_NONE)
        refuse_quiet_access(endpoint, &frame);
    else
        tx_urgent(endpoint, &frame);
}

static void refuse(struct endpoint *endpoint, uint64_t id, uint64_t length, enum refusal refusal)
{
    reply(endpoint, id, length, 0, refusal);
}

void rma_target_flush(struct endpoint *endpoint, const struct frame *frame)
{
    if (endpoint->state == ENDPOINT_OPEN)
        endpoint->rma.quiet_refusal = REFUSAL_NONE;
    tx_urgent(endpoint, &(struct frame){.kind = FRAME_REPLY, .id = frame->id});
}

static bool decode(struct endpoint *endpoint, const struct frame *frame, const uint8_t *remote_iov,
                   uint64_t length, const struct region *region, struct layout *layout, uint64_t *position)
{
    rh_status status =
        remote_iov_decode(frame, remote_iov, length, region->base, &endpoint->dp->pool, layout, position);
    if (status == RH_NO_MEMORY)
        endpoint_fail_no_memory(endpoint);
    else if (status != RH_OK)
        endpoint_reject(endpoint, "an access beyond its own stated reach");
    layout->guarded = region->guarded;
    return status == RH_OK;
}

static void conclude_put(struct endpoint *endpoint, const struct frame *frame, uint64_t region_serial,
                         enum refusal refusal)
{
    if (frame_is_ordered(frame))
        endpoint->rma.last_put_refused = refusal != REFUSAL_NONE;
    if (refusal == REFUSAL_NONE) {
        endpoint->dp->rma.served.puts++;
        endpoint->dp->rma.served.bytes_put += frame->length;
    }
    endpoint->dp->event_seq++;
    reply(endpoint, frame->id, frame->length, region_serial, refusal);
}

FLATTEN bool rma_target_put_fast_path(struct endpoint *endpoint, const struct frame *frame,
                                      const uint8_t *payload)
{
    enum refusal refusal;
    struct region *region = region_admit(endpoint, frame, RH_WRITE, frame->end_offset, &refusal);
    if (!region || region->guarded || frame->iov_size ||
        !remote_iov_is_within(frame->offset, frame->length, frame->end_offset))
        return false;
    struct layout memory = layout_range(region->base + frame->offset, frame->length);
    layout_write(&memory, 0, payload, frame->length);
    conclude_put(endpoint, frame, region->serial, REFUSAL_NONE);
    return true;
}

bool rma_target_begin_put(struct endpoint *endpoint, struct rx_frame *rx_frame, const uint8_t *remote_iov)
{
    const struct frame *frame = &rx_frame->frame;
    struct region *region = region_admit(endpoint, frame, RH_WRITE, frame->end_offset, &rx_frame->refusal);
    rx_frame->own.pieces = NULL;
    rx_frame->region_serial = region ? region->serial : 0;
    if (!region)
        return true;
    if (!decode(endpoint, frame, remote_iov, frame->length, region, &rx_frame->own, &rx_frame->position))
        return false;
    rx_frame->memory = &rx_frame->own;
    rx_frame->room = frame->length;
    list_append(&region->rx_frames, &rx_frame->in_region);
    return true;
}

void rma_target_finish_put(struct endpoint *endpoint, struct rx_frame *rx_frame)
{
    conclude_put(endpoint, &rx_frame->frame, rx_frame->region_serial, rx_frame->refusal);
}

static bool answer_by_copy(struct endpoint *endpoint, const struct frame *get, const struct layout *memory,
                           uint64_t position)
{
    struct frame frame;
    frame_init(&frame, FRAME_DATA, get->total);
    frame.id = get->id;
    frame.position = get->position;
    uint8_t *to = tx_copy(endpoint, &frame);
    if (to)
        layout_read(memory, position, to, get->total);
    return to;
}

static bool answer_in_bulk(struct endpoint *endpoint, const struct frame *get, struct region *region,
                           struct layout *memory, uint64_t position)
{
    struct request *get_reply = request_open_silent(endpoint->dp, REQUEST_GET_REPLY, endpoint->peer);
    if (!get_reply)
        return false;
    get_reply->state = REQUEST_MOVING;
    get_reply->length = get->total;
    get_reply->bulk_cursor =
        (struct bulk_cursor){position, position + get->total, get->id, get->position - position};
    layout_move(&get_reply->memory, memory);
    list_append(&region->get_replies, &get_reply->in_region);
    endpoint->rma.get_replies++;
    operation_enter(endpoint, get_reply, false);
    stripe_add(get_reply);
    return true;
}

/* A guarded copy may fail, so it comes before its frame, as only a fragment's does. */
static size_t longest_copied_answer(const struct endpoint *endpoint, const struct region *region)
{
    if (region->guarded)
        return 0;
    bool has_room = endpoint->kept < COPIED_ANSWERS && endpoint_is_within_budget(endpoint);
    return has_room ? endpoint->dp->copy_limit : sizeof(uint64_t);
}

bool rma_target_get(struct endpoint *endpoint, const struct frame *frame, const uint8_t *remote_iov)
{
    struct dataplane *dp = endpoint->dp;
    enum refusal refusal = dp->leaving ? REFUSAL_LEAVING : REFUSAL_TOO_MANY;
    struct region *region = dp->leaving || endpoint->rma.get_replies >= GET_REPLIES_MAX
                                ? NULL
                                : region_admit(endpoint, frame, RH_READ, frame->end_offset, &refusal);
    if (!region) {
        refuse(endpoint, frame->id, frame->total, refusal);
        return true;
    }
    struct layout memory;
    uint64_t position;
    if (!decode(endpoint, frame, remote_iov, frame->total, region, &memory, &position))
        return false;
    dp->rma.served.gets++;
    dp->rma.served.bytes_got += frame->total;
    bool copied = frame->total <= longest_copied_answer(endpoint, region);
    bool answered = copied ? answer_by_copy(endpoint, frame, &memory, position)
                           : answer_in_bulk(endpoint, frame, region, &memory, position);
    layout_free(&memory, &dp->pool);
    if (!answered)
        endpoint_fail_no_memory(endpoint);
    tx_schedule(endpoint);
    return answered;
}

void rma_target_stop(struct request *get_reply, enum refusal refusal)
{
    struct bulk_cursor *cursor = &get_reply->bulk_cursor;
    if (!list_empty(&get_reply->node))
        refuse(get_reply->endpoint, cursor->id, cursor->end - cursor->next, refusal);
    list_remove(&get_reply->node);
}

/* A get with a long list of extents has several replies. */
bool rma_target_cancel_get(struct endpoint *endpoint, const struct frame *frame)
{
    list_for_each (request, &endpoint->rails.bulk, struct request, node) {
        if (request->kind == REQUEST_GET_REPLY && request->bulk_cursor.id == frame->id) {
            rma_target_stop(request, REFUSAL_WITHDRAWN);
            operation_check(request);
        }
    }
    return true;
}

/* At most two pages lie under the elements. */
static bool faults(const struct region *region, uint64_t address, size_t length, unsigned rights)
{
    uint8_t scratch[RH_ACCUMULATE_MAX];
    struct layout memory = layout_range(address, length);
    memory.guarded = true;
    if (!region->guarded || !(rights & RH_WRITE))
        return region->guarded && !guard_read(&memory, 0, scratch, length);
    const uint64_t word = ~(uint64_t)(sizeof(uint32_t) - 1);
    return !guard_probe_word(layout_pointer(address & word)) ||
           !guard_probe_word(layout_pointer((address + length - 1) & word));
}

/* Returns the elements of an atomic, or refuses it and returns NULL. */
static void *admit_atomic(struct endpoint *endpoint, const struct frame *frame, unsigned width, size_t length,
                          bool changes)
{
    enum refusal refusal;
    unsigned rights = (changes ? RH_WRITE : 0) | (frame->flags & FRAME_FETCH || !changes ? RH_READ : 0);
    uint64_t end_offset = frame->offset > UINT64_MAX - length ? UINT64_MAX : frame->offset + length;
    const struct region *region = region_admit(endpoint, frame, rights, end_offset, &refusal);
    if (region && (region->base + frame->offset) % width)
        refusal = REFUSAL_ALIGNMENT;
    else if (region && faults(region, region->base + frame->offset, length, rights))
        refusal = REFUSAL_FAULT;
    endpoint->dp->rma.served.atomics += region && !refusal;
    if (region && !refusal)
        return layout_pointer(region->base + frame->offset);
    refuse(endpoint, frame->id, length, refusal);
    return NULL;
}

static NOINLINE bool accumulate(struct endpoint *endpoint, const struct frame *frame, const uint8_t *arrays)
{
    struct accumulation accumulation = {frame->word & 0xff, frame->word >> 8, frame->value,
                                        .operands = arrays};
    unsigned width = accumulation_width(&accumulation);
    if (!width || !frame->id || !frame->value || frame->value > RH_ACCUMULATE_MAX / width ||
        frame->iov_size != accumulation_wire_length(&accumulation))
        return endpoint_reject(endpoint, "an unknown atomic");
    size_t length = accumulation.count * width;
    void *elements = admit_atomic(endpoint, frame, width, length, accumulation_has_operands(&accumulation));
    if (!elements)
        return true;
    struct frame data;
    frame_init(&data, FRAME_DATA, length);
    data.id = frame->id;
    data.position = 0;
    if (frame->flags & FRAME_FETCH && !(accumulation.fetched = tx_copy(endpoint, &data))) {
        endpoint_fail_no_memory(endpoint);
        return false;
    }
    accumulation.expected = accumulation_has_expected(&accumulation) ? arrays + length : NULL;
    accumulation_apply(&accumulation, elements);
    endpoint->dp->event_seq++;
    if (accumulation.fetched)
        tx_schedule(endpoint);
    else
        reply(endpoint, frame->id, length, 0, REFUSAL_NONE);
    return true;
}

bool rma_target_atomic(struct endpoint *endpoint, const struct frame *frame, const uint8_t *arrays)
{
    if (frame->flags & FRAME_ARRAY)
        return accumulate(endpoint, frame, arrays);
    uint32_t kind = frame->word & 0xff;
    uint32_t width = frame->word >> 8;
    if (kind > RH_COMPARE_SWAP || (width != 4 && width != 8) || frame->iov_size)
        return endpoint_reject(endpoint, "an unknown atomic");
    void *word = admit_atomic(endpoint, frame, width, width, true);
    if (!word)
        return true;
    uint64_t old = atomic_update(word, width, kind, frame->value, frame->expected);
    endpoint->dp->event_seq++;
    reply(endpoint, frame->id, width, frame->flags & FRAME_FETCH ? old : 0, REFUSAL_NONE);
    return true;
}

void rma_target_end(struct request *get_reply)
{
    list_remove(&get_reply->in_region);
    get_reply->endpoint->rma.get_replies--;
}
