#include "world.h"

#include <stdlib.h>

uint64_t world_random(struct world *world, uint64_t bound)
{
    world->random = reference_hash(world->random, 0);
    return world->random % bound;
}

struct world *world_new(int size, int ranks, uint64_t seed)
{
    struct world *world = malloc(sizeof *world);
    assert_non_null(world);
    *world = (struct world){.seed = seed, .random = seed, .size = size, .deaths_are_proven = true};
    world->eager_limit = world_random(world, 2) ? 16 << 10 : 64;
    assert_non_null(world->processes = calloc((size_t)size, sizeof *world->processes));
    for (int number = 0; number < size; number++) {
        struct process *process = &world->processes[number];
        *process = (struct process){.world = world, .number = number};
        assert_non_null(process->links = calloc((size_t)size, sizeof *process->links));
        list_init(&process->postponed);
        list_init(&process->transfers);
        list_init(&process->unexpected);
        struct transport transport = transport_of(process);
        teams_init(&process->teams, &transport, number < ranks ? 0 : (uint64_t)number, number, ranks);
        process->teams.env.instructions =
            (enum instruction_set)world_random(world, reduction_instructions() + 1);
    }
    return world;
}

void world_free(struct world *world)
{
    for (int number = 0; number < world->size; number++) {
        struct process *process = &world->processes[number];
        list_for_each (event, &process->postponed, struct event, node)
            free(event);
        transport_free(process);
        teams_free(&process->teams);
        free(process->links);
    }
    for (size_t i = 0; i < world->event_count; i++)
        free(world->heap[i]);
    free(world->heap);
    free(world->processes);
    free(world);
}

/* ---- Events, in a binary heap ---- */

static void push(struct world *world, struct event *event)
{
    size_t place = world->event_count++;
    if (!(place & (place - 1)))
        assert_non_null(world->heap = reallocarray(world->heap, 2 * place + 1, sizeof(struct event *)));
    for (; place && world->heap[(place - 1) / 2]->due > event->due; place = (place - 1) / 2)
        world->heap[place] = world->heap[(place - 1) / 2];
    world->heap[place] = event;
}

static struct event *pop(struct world *world)
{
    struct event **heap = world->heap;
    struct event *first = heap[0];
    struct event *last = heap[--world->event_count];
    size_t place = 0;
    for (size_t child; (child = 2 * place + 1) < world->event_count; place = child) {
        child += child + 1 < world->event_count && heap[child + 1]->due < heap[child]->due;
        if (heap[child]->due >= last->due)
            break;
        heap[place] = heap[child];
    }
    heap[place] = last;
    return first;
}

/* Most events are quick, and a few are overtaken by a great many. */
void world_post(struct event *event, struct process *at, int peer, void (*fire)(struct event *event))
{
    struct world *world = at->world;
    *event = (struct event){.at = at, .peer = peer, .fire = fire};
    event->due = world->now + 1 + world_random(world, world_random(world, 8) ? 100 : 3000);
    if (peer >= 0)
        at->links[peer].busy_until = event->due = MAX(event->due, at->links[peer].busy_until + 1);
    push(world, event);
}

void process_progress(struct process *process)
{
    do
        teams_progress(&process->teams);
    while (process->program && process->program(process));
}

static void fire(struct event *event)
{
    struct process *process = event->at;
    if (process->stopped || process->dead) {
        list_append(&process->postponed, &event->node);
        return;
    }
    event->fire(event);
    process_progress(process);
}

bool world_run(struct world *world, size_t events)
{
    for (; events && world->event_count; events--, world->events_run++) {
        struct event *event = pop(world);
        world->now = event->due;
        fire(event);
    }
    return world->event_count;
}

/* ---- Faults ---- */

void process_kill(struct process *process)
{
    process->dead = true;
    for (int other = 0; other < process->world->size; other++)
        transport_sever(process, &process->world->processes[other]);
}

void process_set_stopped(struct process *process, bool stopped)
{
    process->stopped = stopped;
    if (stopped)
        return;
    teams_review_peers(&process->teams);
    process_progress(process);
    for (struct event *event; (event = list_pop(&process->postponed, struct event, node));)
        fire(event);
}

void world_cut(struct world *world, int one, int other)
{
    world->processes[one].links[other].cut = true;
    world->processes[other].links[one].cut = true;
    transport_sever(&world->processes[one], &world->processes[other]);
}

/* ---- Collectives ---- */

static struct span *blocks_of(const struct part *part, const struct buffer *buffer)
{
    size_t width = type_size(part->call.type);
    struct span *blocks = buffer->counts ? calloc((size_t)part->size, sizeof *blocks) : NULL;
    for (int rank = 0; blocks && rank < part->size; rank++)
        blocks[rank] = (struct span){buffer->offsets[rank] * width, buffer->counts[rank] * width};
    return blocks;
}

void part_start(const struct part *part, struct team *team, struct outcome *outcome)
{
    const struct test_call *call = &part->call;
    enum collective_kind kind = (enum collective_kind)call->kind;
    size_t count = collective_input_has_blocks(kind) ? part->output.count : part->input.count;
    struct span *inputs = blocks_of(part, &part->input);
    struct span *outputs = blocks_of(part, &part->output);
    struct collective collective = {kind,
                                    call->type,
                                    call->reduction,
                                    call->root,
                                    call->uneven,
                                    part->in_place,
                                    count * type_size(call->type),
                                    part->input.bytes,
                                    part->output.bytes,
                                    inputs,
                                    outputs};
    outcome->done = false;
    assert_true(team_start_collective(team, &collective, call->uniform, outcome));
    free(inputs);
    free(outputs);
}
