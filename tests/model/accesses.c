/* Puts, gets and atomics in the model. They have no order until they complete, so a round does one at most to
 * each cell and each word. */
#include "model.h"

#include <stdlib.h>
#include <string.h>

static uint64_t offset_of(const struct worker *worker, int target, const void *in_shadow)
{
    return (uint64_t)worker->number * sizeof(struct slice) +
           (uint64_t)((const char *)in_shadow - (const char *)&worker->shadows[target]);
}

static void transfer(struct operation *operation, bool puts, struct remote_iov remote_iov, rh_key key,
                     uint64_t offset)
{
    rh_context *rh = operation->worker->rh;
    rh_extent *list;
    rh_remote remote = remote_of(remote_iov, key, offset, &list);
    rh_request **handle = operation_handle(operation);
    while (must_retry(
        operation->worker,
        puts ? rh_put_with(rh, operation->peer, &remote, &operation->layout, &operation->op, handle)
             : rh_get_with(rh, operation->peer, &remote, &operation->layout, &operation->op, handle)))
        continue;
    free(list);
}

static void put_or_get(struct worker *worker, int target, uint8_t *cell)
{
    struct remote_iov remote_iov = roll_shape(&worker->dice, roll_length(&worker->dice));
    uint8_t *place = cell + roll(&worker->dice, (unsigned)(CELL_SIZE - 2 * remote_iov.length));
    struct operation *operation = operation_new(worker, target, remote_iov.length, WAYS);
    bool puts = roll(&worker->dice, 2);
    if (puts) {
        const uint8_t *bytes = noise + roll(&worker->dice, NOISE_STARTS);
        scatter(operation->remote_iov, operation->area, bytes);
        scatter(remote_iov, place, bytes);
    } else {
        operation->content = malloc(remote_iov.length + 1);
        gather(remote_iov, place, operation->content);
    }
    transfer(operation, puts, remote_iov, world->keys[target], offset_of(worker, target, place));
}

/* The notification says which cell, by its tag, and what must be in it, by its immediate data. */
static void put_with_notice(struct worker *worker, int target, unsigned cell)
{
    uint32_t start = roll(&worker->dice, NOISE_STARTS);
    uint32_t length = (uint32_t)roll_length(&worker->dice);
    uint8_t *place = worker->shadows[target].cells[cell];
    struct operation *put = operation_new(worker, target, length, WAYS);
    put->op.flags = RH_NOTIFY;
    put->op.notify_tag = tag_for(FOR_NOTICE, worker->number, cell);
    put->op.immediate = length * NOISE_STARTS + start;
    scatter(put->remote_iov, put->area, noise + start);
    memcpy(place, noise + start, length);
    transfer(put, true, (struct remote_iov){length, length ? length : 1, false}, world->keys[target],
             offset_of(worker, target, place));
    receipt_expect(worker, target);
}

static void on_notice(rh_context *rh, const rh_message *message, void *user)
{
    const struct region *region = user;
    const uint8_t *cell = region->slices[sender_of(message->tag)].cells[message->tag & CHOICE_BITS];
    must(!memcmp(cell, noise + message->immediate % NOISE_STARTS, message->immediate / NOISE_STARTS));
    receipt_send(rh, sender_of(message->tag));
}

/* Past the end, or into a region that has come and gone. */
static void be_refused(struct worker *worker, int target)
{
    struct remote_iov remote_iov = roll_shape(&worker->dice, 1 + roll_length(&worker->dice));
    struct operation *operation = operation_new(worker, target, remote_iov.length, BY_FLUSH);
    rh_key key = world->keys[target];
    uint64_t offset = sizeof(struct region) - remote_iov.length + 1;
    if (roll(&worker->dice, 2)) {
        rh_region *region;
        must(rh_region_create(rank[target], &world->regions[target], sizeof(struct region),
                              RH_READ | RH_WRITE, &region) == RH_OK);
        key = rh_region_key(region);
        offset = 0;
        must(rh_region_destroy(rank[target], region) == RH_OK);
    }
    operation->status = RH_REFUSED;
    scatter(operation->remote_iov, operation->area, noise);
    transfer(operation, roll(&worker->dice, 2), remote_iov, key, offset);
}

static uint64_t predict(const rh_update *update, uint64_t old)
{
    const uint64_t outcomes[] = {
        [RH_ADD] = old + update->operand, [RH_AND] = old & update->operand,
        [RH_OR] = old | update->operand,  [RH_XOR] = old ^ update->operand,
        [RH_SWAP] = update->operand,      [RH_COMPARE_SWAP] = old == update->expected ? update->operand : old,
    };
    return outcomes[update->kind];
}

static struct operation *new_atomic(struct worker *worker, int target, unsigned width)
{
    struct operation *operation = operation_new(worker, target, width, WAYS);
    operation->remote_iov.block = width;
    return operation;
}

static void start_atomic(struct operation *operation, uint64_t offset, const rh_update *update)
{
    while (must_retry(operation->worker,
                      rh_atomic(operation->worker->rh, operation->peer, world->keys[operation->peer], offset,
                                update, &operation->op, operation_handle(operation))))
        continue;
}

static void update_word(struct worker *worker, int target, uint64_t *word)
{
    struct dice *dice = &worker->dice;
    rh_update update = {.kind = roll(dice, RH_COMPARE_SWAP + 1)};
    update.width = 4U << roll(dice, 2);
    memcpy(&update.operand, noise + roll(dice, NOISE_STARTS), sizeof update.operand);
    struct operation *operation = new_atomic(worker, target, update.width);
    if (roll(dice, 2)) {
        update.fetched = operation->area;
        operation_expect(operation, (const uint8_t *)word);
    }
    uint32_t narrow;
    memcpy(&narrow, word, sizeof narrow);
    uint64_t old = update.width == 4 ? narrow : *word;
    update.expected = old ^ roll(dice, 2);
    uint64_t wide = predict(&update, old);
    narrow = (uint32_t)wide;
    memcpy(word, update.width == 4 ? (void *)&narrow : (void *)&wide, update.width);
    start_atomic(operation, offset_of(worker, target, word), &update);
}

static void add_to_sum(struct worker *worker, int target)
{
    rh_update add = {.kind = RH_ADD, .width = 8, .operand = roll(&worker->dice, 1000)};
    worker->added[target] += add.operand;
    if (target == worker->rank && roll(&worker->dice, 2))
        world->regions[target].sum += add.operand;
    else
        start_atomic(new_atomic(worker, target, 8), offsetof(struct region, sum), &add);
}

void accesses_start(struct worker *worker, int target)
{
    struct slice *shadow = &worker->shadows[target];
    for (unsigned cell = 0; cell < CELLS; cell++) {
        unsigned choice = roll(&worker->dice, 10);
        if (choice < 6)
            put_or_get(worker, target, shadow->cells[cell]);
        else if (choice < 8)
            put_with_notice(worker, target, cell);
        else if (choice < 9)
            be_refused(worker, target);
    }
    for (size_t word = 0; word < WORDS; word++)
        update_word(worker, target, &shadow->words[word]);
    add_to_sum(worker, target);
}

void accesses_prepare(int number)
{
    struct region *region = &world->regions[number];
    world->keys[number] = offer(rank[number], region, sizeof *region, RH_READ | RH_WRITE);
    for (int sender = 0; sender < WORKERS; sender++)
        for (unsigned cell = 0; cell < CELLS; cell++)
            ok(rh_handler_set(rank[number], tag_for(FOR_NOTICE, sender, cell), on_notice, region));
}

void accesses_check(int number)
{
    uint64_t sum = 0;
    touch(rank[number]);
    for (int i = 0; i < WORKERS; i++) {
        const struct worker *worker = &world->workers[i];
        assert_true(
            !memcmp(&world->regions[number].slices[i], &worker->shadows[number], sizeof(struct slice)));
        sum += worker->added[number];
    }
    assert_int_equal(world->regions[number].sum, sum);
}
