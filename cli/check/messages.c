/* These tests exchange batches of messages, in every way of sending and of receiving them. */
#include "cli/check/batch.h"
#include "cli/check/tests.h"

#include <string.h>

/* There are so few unexpected messages that a sender is never busy for lack of posted receives. */
enum { UNEXPECTED_MAX = 12, SMALL_MAX = 200 };

/* ---- Sending ---- */

typedef rh_status send_fn(struct checker *checker, unsigned number, uint64_t tag, struct buffer *buffer);

static rh_status send_plain(struct checker *checker, unsigned number, uint64_t tag, struct buffer *buffer)
{
    (void)number;
    return rh_send(checker->rh, checker->partner, tag, buffer->layout.base, buffer->layout.length,
                   &buffer->request);
}

static rh_status send_shaped(struct checker *checker, unsigned number, uint64_t tag, struct buffer *buffer)
{
    rh_op op = {.immediate = number, .flags = number % 4 == 0 ? RH_MATCHED : 0};
    return rh_send_with(checker->rh, checker->partner, tag, &buffer->layout, &op, &buffer->request);
}

/* The send has no request; a flush completes it. */
static rh_status send_with_header(struct checker *checker, unsigned number, uint64_t tag,
                                  struct buffer *buffer)
{
    size_t header_length = MIN(buffer->layout.length / 2, (size_t)RH_HEADER_MAX);
    rh_op op = {.immediate = number, .header = buffer->layout.base, .header_length = header_length};
    rh_layout body =
        rh_buffer((uint8_t *)buffer->layout.base + header_length, buffer->layout.length - header_length);
    return rh_send_with(checker->rh, checker->partner, tag, &body, &op, NULL);
}

/* Waiting for a free fragment could deadlock, since those in flight may need a receive to be posted. */
static rh_status send_fragment(struct checker *checker, unsigned number, uint64_t tag, struct buffer *buffer)
{
    rh_fragment *fragment;
    void *data;
    rh_status status = rh_fragment_take(checker->rh, &fragment, &data);
    if (status == RH_BUSY)
        return send_with_header(checker, number, tag, buffer);
    if (status != RH_OK)
        return status;
    size_t length = buffer->layout.length;
    memcpy(data, buffer->layout.base, length);
    status = rh_fragment_send(checker->rh, checker->partner, tag, fragment, length,
                              &(rh_op){.immediate = number}, NULL);
    if (status != RH_OK)
        rh_fragment_give(checker->rh, fragment);
    return status;
}

static rh_status send_varied(struct checker *checker, unsigned number, uint64_t tag, struct buffer *buffer)
{
    if (number % 2 && buffer->layout.length <= checker->limits.fragment_size)
        return send_fragment(checker, number, tag, buffer);
    return send_with_header(checker, number, tag, buffer);
}

/* A handler needs one exact tag, so the payload's number goes only in the immediate data. */
static rh_status send_to_handler(struct checker *checker, unsigned number, uint64_t tag,
                                 struct buffer *buffer)
{
    return send_varied(checker, number, (tag & TAG_ANY_NUMBER) | NUMBER_HANDLED, buffer);
}

static bool send_all(struct checker *checker, send_fn *send)
{
    for (unsigned number = 0; number < checker->batch.count && !checker->failed; number++) {
        struct buffer *buffer = batch_pack(checker, number);
        while (checker_retry(checker, send(checker, number, checker->batch.tag | number, buffer)))
            continue;
    }
    return !checker->failed && batch_send_end(checker);
}

/* ---- Receiving ---- */

static unsigned number_of(const rh_result *result)
{
    return (unsigned)(result->tag & ~TAG_ANY_NUMBER);
}

static void accept_message(struct checker *checker, unsigned number, const struct buffer *buffer,
                           size_t length)
{
    batch_check_order(checker, number);
    batch_accept(checker, number, buffer, length);
}

static struct buffer *place_incoming(struct checker *checker, unsigned index, size_t capacity)
{
    struct buffer *buffer = &checker->in[index];
    batch_place(checker, buffer, checker->target->bytes, index, index, MIN(capacity, checker->batch.largest));
    return buffer;
}

/* Any number matches, so that a missing or doubled message shifts the rest instead of blocking them. */
static bool post_receive(struct checker *checker, unsigned index)
{
    struct buffer *buffer = place_incoming(checker, index, SIZE_MAX);
    return checker_started(checker, rh_recv_with(checker->rh, checker->partner, checker->batch.tag,
                                                 TAG_ANY_NUMBER, &buffer->layout, NULL, &buffer->request));
}

static bool post_all(struct checker *checker)
{
    for (unsigned index = 0; index <= checker->batch.count; index++)
        if (!post_receive(checker, index))
            return false;
    return true;
}

/* Cancels a receive that nothing should have matched. */
static bool cancel_receive(struct checker *checker, rh_request *request)
{
    if (!checker_started(checker, rh_cancel(checker->rh, request)))
        return false;
    rh_result result = {0};
    rh_status status = rh_wait(checker->rh, request, checker->timeout_ms, &result);
    if (status == RH_OK)
        checker_fault(checker, DUPLICATED, "a message came when none was due");
    return checker_waited(checker, status == RH_CANCELLED ? RH_OK : status, result.message);
}

static bool receive_posted(struct checker *checker)
{
    unsigned last = checker->batch.count;
    unsigned index = 0;
    for (rh_result result;;) {
        if (!checker_wait(checker, checker->in[index].request, &result))
            return false;
        if (number_of(&result) == NUMBER_END)
            break;
        accept_message(checker, number_of(&result), &checker->in[index], result.length);
        if (index < last)
            index++;
        else if (!post_receive(checker, last))
            return false;
    }
    while (index++ < last)
        if (!cancel_receive(checker, checker->in[index].request))
            return false;
    return true;
}

static bool receive_probed(struct checker *checker, bool claiming, rh_result *result)
{
    rh_claim *claim = NULL;
    rh_status status = rh_probe(checker->rh, checker->partner, checker->batch.tag, TAG_ANY_NUMBER,
                                checker->timeout_ms, claiming ? &claim : NULL, result);
    if (!checker_waited(checker, status, result->message))
        return false;
    struct buffer *buffer = place_incoming(checker, 0, result->length);
    if (claiming)
        status = rh_recv_claimed(checker->rh, claim, &buffer->layout, NULL, &buffer->request);
    else
        status = rh_recv(checker->rh, checker->partner, result->tag, RH_EXACT_TAG, buffer->layout.base,
                         buffer->layout.length, &buffer->request);
    return checker_started(checker, status) && checker_wait(checker, buffer->request, result);
}

static bool receive_by_probing(struct checker *checker)
{
    rh_result result = {0};
    for (unsigned turn = 0; receive_probed(checker, turn % 3 != 0, &result); turn++) {
        if (number_of(&result) == NUMBER_END)
            return true;
        if (result.immediate != number_of(&result))
            checker_fault(checker, CORRUPT, "number %u has wrong immediate data", number_of(&result));
        accept_message(checker, number_of(&result), &checker->in[0], result.length);
    }
    return false;
}

static void claimed_message_came(rh_context *rh, const rh_result *result)
{
    (void)rh;
    struct checker *checker = result->user;
    checker->batch.pending--;
    if (checker_waited(checker, result->status, result->message))
        batch_accept(checker, result->immediate, &checker->in[result->immediate % checker->batch.count],
                     result->length);
}

static void handle_message(rh_context *rh, const rh_message *message, void *user)
{
    struct checker *checker = user;
    unsigned number = message->immediate;
    checker_progress(checker);
    batch_check_order(checker, number);
    if (!message->claim) {
        struct buffer in_place = {.layout = rh_buffer(message->data, message->length)};
        batch_accept(checker, number, &in_place, message->length);
        return;
    }
    struct buffer *buffer = place_incoming(checker, number % checker->batch.count, message->length);
    rh_op op = {.callback = claimed_message_came, .user = checker};
    if (checker_started(checker, rh_recv_claimed(rh, message->claim, &buffer->layout, &op, NULL)))
        checker->batch.pending++;
}

/* ---- Tests ---- */

static bool exchange_posted(struct checker *checker, send_fn *send)
{
    return post_all(checker) && send_all(checker, send) && receive_posted(checker) &&
           batch_await_sent(checker) && batch_end(checker);
}

bool test_small_messages(struct checker *checker)
{
    batch_begin(checker, "small messages", PAYLOADS_MAX, SMALL_MAX, false);
    return exchange_posted(checker, send_plain);
}

bool test_large_messages(struct checker *checker)
{
    batch_begin(checker, "large messages", PAYLOADS_MAX, checker->largest, false);
    return exchange_posted(checker, send_plain);
}

bool test_shaped_messages(struct checker *checker)
{
    batch_begin(checker, "messages with layouts", SHAPES * SHAPES, checker->largest / 4, true);
    return exchange_posted(checker, send_shaped);
}

bool test_probes(struct checker *checker)
{
    batch_begin(checker, "probed messages", UNEXPECTED_MAX, checker->largest / 4, false);
    return send_all(checker, send_varied) && receive_by_probing(checker) && batch_await_sent(checker) &&
           checker_flush(checker) && batch_end(checker);
}

bool test_handlers(struct checker *checker)
{
    batch_begin(checker, "handled messages", UNEXPECTED_MAX, checker->largest / 4, false);
    uint64_t tag = checker->batch.tag | NUMBER_HANDLED;
    bool done = checker_started(checker, rh_handler_set(checker->rh, tag, handle_message, checker)) &&
                send_all(checker, send_to_handler) && batch_await_end(checker) &&
                checker_await_callbacks(checker) && batch_await_sent(checker) && checker_flush(checker);
    rh_handler_set(checker->rh, tag, NULL, NULL);
    return done && batch_end(checker);
}

/* A cancelled receive takes nothing, and a matched send is not complete until a live one has taken it. */
bool test_matching(struct checker *checker)
{
    batch_begin(checker, "matched sends", 1, SMALL_MAX, false);
    if (!post_receive(checker, 0) || !cancel_receive(checker, checker->in[0].request) ||
        !checker_swap(checker, NULL, NULL, 0))
        return false;
    if (!send_all(checker, send_shaped) || !checker_flush(checker))
        return false;
    rh_result result = {0};
    rh_status status = rh_test(checker->rh, checker->out[0].request, &result);
    if (status != RH_TIMEOUT) {
        checker->out[0].request = NULL;
        if (!checker_waited(checker, status, result.message))
            return false;
        checker_fault(checker, CORRUPT, "the send completed before any receive was posted");
    }
    return checker_swap(checker, NULL, NULL, 0) && post_all(checker) && receive_posted(checker) &&
           batch_await_sent(checker) && batch_end(checker);
}
