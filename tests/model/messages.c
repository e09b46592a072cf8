/* Messages in the model. Sender and receiver roll the same letters for a round. The receiver then posts in
 * any order, and predicts that each receive takes the first letter left that fits it. */
#include "model.h"

#include <stdlib.h>
#include <string.h>

enum { LETTERS_MAX = 8 };

struct letter {
    uint64_t tag;
    uint32_t start; /* in the noise; also the immediate data */
    size_t length;
};

static size_t roll_letters(int sender, int to, unsigned round, struct letter letters[LETTERS_MAX])
{
    struct dice dice = {world->seed << 32 ^ (uint64_t)round << 16 ^ (uint64_t)(sender << 8 | to)};
    size_t count = roll(&dice, LETTERS_MAX + 1);
    for (size_t i = 0; i < count; i++) {
        letters[i].tag = tag_for(FOR_RECEIVE, sender, roll(&dice, CHOICE_BITS + 1));
        letters[i].start = roll(&dice, NOISE_STARTS);
        letters[i].length = roll_length(&dice);
    }
    return count;
}

static void send_in_fragment(struct operation *send, const struct letter *letter)
{
    struct worker *worker = send->worker;
    rh_fragment *fragment;
    void *data;
    must(rh_fragment_take(worker->rh, &fragment, &data) == RH_OK);
    memcpy(data, noise + letter->start % NOISE_STARTS + send->op.header_length, send->remote_iov.length);
    while (must_retry(worker, rh_fragment_send(worker->rh, send->peer, letter->tag, fragment,
                                               send->remote_iov.length, &send->op, operation_handle(send))))
        continue;
}

/* A flush waits for other threads' sends too, so only those that wait for no receive are left to one. */
static void send_letter(struct worker *worker, int to, const struct letter *letter)
{
    const uint8_t *bytes = noise + letter->start % NOISE_STARTS;
    size_t header =
        roll(&worker->dice, 3) ? 0 : roll(&worker->dice, RH_HEADER_MAX + 1) % (letter->length + 1);
    static const unsigned choices[] = {RH_MATCHED, RH_DELIVERED, 0, 0, 0, 0};
    unsigned flags = choices[roll(&worker->dice, COUNT_OF(choices))];
    bool in_fragment = letter->length <= world->limits.fragment_size && roll(&worker->dice, 5) == 0;
    bool may_be_quiet = !flags && (in_fragment || letter->length <= world->limits.copy_limit);
    struct operation *send =
        operation_new(worker, to, letter->length - header, may_be_quiet ? WAYS : BY_FLUSH);
    send->length = letter->length;
    send->op.flags = flags;
    send->op.immediate = letter->start;
    send->op.header = bytes;
    send->op.header_length = header;
    if (in_fragment) {
        send_in_fragment(send, letter);
        return;
    }
    scatter(send->remote_iov, send->area, bytes + header);
    while (must_retry(
        worker, rh_send_with(worker->rh, to, letter->tag, &send->layout, &send->op, operation_handle(send))))
        continue;
}

void receipt_expect(struct worker *worker, int from)
{
    struct operation *receive = operation_new(worker, from, 0, BY_FLUSH);
    must(rh_recv_with(worker->rh, from, tag_for(FOR_RECEIPT, worker->number, 0), RH_EXACT_TAG,
                      &receive->layout, &receive->op, operation_handle(receive)) == RH_OK);
}

void receipt_send(rh_context *rh, int to_worker)
{
    must(rh_send(rh, to_worker % RANKS, tag_for(FOR_RECEIPT, to_worker, 0), NULL, 0, NULL) == RH_OK);
}

/* The immediate data of a handler's message also counts them, above the start. */
static void send_to_handler(struct worker *worker, int to)
{
    struct letter letter = {.tag = tag_for(FOR_HANDLER, worker->number, 0)};
    letter.start = (uint32_t)worker->handled_sent[to]++ * NOISE_STARTS + roll(&worker->dice, NOISE_STARTS);
    letter.length = roll_length(&worker->dice);
    send_letter(worker, to, &letter);
    receipt_expect(worker, to);
}

static void start_and_cancel(struct worker *worker, int peer)
{
    struct operation *operation = operation_new(worker, peer, roll_length(&worker->dice), BY_FLUSH);
    uint64_t tag = tag_for(FOR_NOBODY, worker->number, 0);
    operation->status = RH_CANCELLED;
    if (roll(&worker->dice, 2)) {
        must(rh_recv_with(worker->rh, peer, tag + 1, RH_EXACT_TAG, &operation->layout, &operation->op,
                          &operation->request) == RH_OK);
    } else {
        operation->op.flags = RH_MATCHED;
        scatter(operation->remote_iov, operation->area, noise);
        while (must_retry(worker, rh_send_with(worker->rh, peer, tag, &operation->layout, &operation->op,
                                               &operation->request)))
            continue;
    }
    must(rh_cancel(worker->rh, operation->request) == RH_OK);
}

void messages_send(struct worker *worker, unsigned round, int to)
{
    struct letter letters[LETTERS_MAX];
    size_t count = roll_letters(worker->number, to, round, letters);
    for (size_t i = 0; i < count; i++) {
        send_letter(worker, to, &letters[i]);
        if (roll(&worker->dice, 4) == 0)
            send_to_handler(worker, to);
        if (roll(&worker->dice, 10) == 0)
            start_and_cancel(worker, to);
    }
}

static void receive_letter(struct worker *worker, int from, uint64_t tag, uint64_t mask,
                           const struct letter *letter)
{
    bool truncates = letter->length && roll(&worker->dice, 8) == 0;
    size_t capacity = truncates ? roll(&worker->dice, (unsigned)letter->length) : letter->length;
    rh_peer source = roll(&worker->dice, 4) ? from : RH_ANY_PEER;
    struct operation *receive = operation_new(worker, from, capacity, BY_FLUSH);
    receive->status = truncates ? RH_TRUNCATED : RH_OK;
    receive->length = letter->length;
    receive->tag = letter->tag;
    receive->immediate = letter->start;
    operation_expect(receive, noise + letter->start);
    if (roll(&worker->dice, 5)) {
        must(rh_recv_with(worker->rh, source, tag, mask, &receive->layout, &receive->op,
                          operation_handle(receive)) == RH_OK);
        return;
    }
    rh_claim *claim;
    rh_result found;
    must(rh_probe(worker->rh, source, tag, mask, PATIENCE, &claim, &found) == RH_OK);
    must(found.peer == from && found.length == letter->length && found.immediate == letter->start);
    must(rh_recv_claimed(worker->rh, claim, &receive->layout, &receive->op, operation_handle(receive)) ==
         RH_OK);
}

void messages_receive(struct worker *worker, unsigned round, int from)
{
    struct letter letters[LETTERS_MAX];
    int sender = worker->number - worker->rank + from;
    for (size_t left = roll_letters(sender, worker->rank, round, letters); left; left--) {
        uint64_t tag = letters[roll(&worker->dice, (unsigned)left)].tag;
        uint64_t mask =
            roll(&worker->dice, 2) ? RH_EXACT_TAG : ~(uint64_t)roll(&worker->dice, CHOICE_BITS + 1);
        size_t first = 0;
        while ((letters[first].tag ^ tag) & mask)
            first++;
        receive_letter(worker, from, tag, mask, &letters[first]);
        memmove(&letters[first], &letters[first + 1], (left - first - 1) * sizeof *letters);
    }
}

static void on_rest(rh_context *rh, const rh_result *result)
{
    must(result->status == RH_OK);
    must(!memcmp(result->user, noise + result->immediate % NOISE_STARTS, result->length));
    free(result->user);
    receipt_send(rh, sender_of(result->tag));
}

static void on_message(rh_context *rh, const rh_message *message, void *user)
{
    uint16_t *handled = user;
    int sender = sender_of(message->tag);
    must(message->peer == sender % RANKS && message->immediate / NOISE_STARTS == handled[sender]++);
    must(!memcmp(message->data, noise + message->immediate % NOISE_STARTS, message->available));
    must(message->claim ? message->length > world->limits.eager_limit
                        : message->available == message->length);
    if (!message->claim) {
        receipt_send(rh, sender);
        return;
    }
    rh_layout buffer = rh_buffer(malloc(message->length), message->length);
    must(rh_recv_claimed(rh, message->claim, &buffer, &(rh_op){.callback = on_rest, .user = buffer.base},
                         NULL) == RH_OK);
}

void messages_prepare(int number)
{
    for (int sender = 0; sender < WORKERS; sender++)
        ok(rh_handler_set(rank[number], tag_for(FOR_HANDLER, sender, 0), on_message, world->handled[number]));
}
