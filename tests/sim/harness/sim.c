/* Time, chance and the trace. */
#include "world.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

void *sim_allocate(size_t length)
{
    void *memory = calloc(1, length);
    if (!memory)
        abort();
    return memory;
}

struct sim *sim_new(uint64_t seed)
{
    struct sim *sim = sim_allocate(sizeof *sim);
    sim->seed = seed;
    sim->chance = seed;
    sim->now = 1000 * SECOND;
    sim->echo = getenv("SIM_TRACE") != NULL;
    list_init(&sim->hosts);
    list_init(&sim->starved);
    list_init(&sim->flying);
    const char *loss = getenv("SIM_LOSS");
    unsigned chance = loss ? (unsigned)strtoul(loss, NULL, 10) : 0;
    sim->weather = (struct sim_weather){chance, chance, chance, MILLISECOND};
    return sim;
}

void sim_free(struct sim *sim)
{
    list_for_each (host, &sim->hosts, struct sim_host, node)
        streams_free(host);
    list_for_each (host, &sim->hosts, struct sim_host, node)
        free(host);
    carriers_free(sim);
    map_free(&sim->cuts);
    map_free(&sim->owners);
    blob_release(sim->shared);
    free(sim->heap);
    free(sim);
}

nanos sim_now(const struct sim *sim)
{
    return sim->now;
}

struct sim_counters sim_counters(const struct sim *sim)
{
    return sim->counters;
}

/* SplitMix64. */
uint64_t sim_random(struct sim *sim, uint64_t bound)
{
    uint64_t mixed = sim->chance += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111ebU;
    return (mixed ^ (mixed >> 31)) % bound;
}

static bool comes_before(const struct sim_event *one, const struct sim_event *other)
{
    return one->due != other->due ? one->due < other->due : one->order < other->order;
}

static void put(struct sim *sim, struct sim_event *event, size_t place)
{
    sim->heap[place] = event;
    event->place = place;
}

static void settle(struct sim *sim, struct sim_event *event, size_t place)
{
    for (; place > 1 && comes_before(event, sim->heap[place / 2]); place /= 2)
        put(sim, sim->heap[place / 2], place);
    for (size_t child; (child = 2 * place) <= sim->events; place = child) {
        child += child < sim->events && comes_before(sim->heap[child + 1], sim->heap[child]);
        if (!comes_before(sim->heap[child], event))
            break;
        put(sim, sim->heap[child], place);
    }
    put(sim, event, place);
}

void sim_cancel(struct sim *sim, struct sim_event *event)
{
    if (!event->place)
        return;
    struct sim_event *last = sim->heap[sim->events--];
    if (last != event)
        settle(sim, last, event->place);
    event->place = 0;
}

void sim_schedule(struct sim *sim, struct sim_event *event, nanos delay)
{
    sim_cancel(sim, event);
    if (sim->events + 1 >= sim->capacity) {
        sim->capacity = 2 * sim->capacity + 64;
        struct sim_event **heap = realloc(sim->heap, sim->capacity * sizeof *heap);
        if (!heap)
            abort();
        sim->heap = heap;
    }
    event->due = sim->now + delay;
    event->order = ++sim->last_order;
    settle(sim, event, ++sim->events);
}

bool sim_step(struct sim *sim, nanos until)
{
    if (!sim->events || sim->heap[1]->due > until) {
        sim->now = MAX(sim->now, until);
        return false;
    }
    struct sim_event *event = sim->heap[1];
    sim_cancel(sim, event);
    sim->now = event->due;
    sim->counters.events++;
    event->fire(event->owner);
    return true;
}

void sim_run(struct sim *sim, nanos duration)
{
    for (nanos until = sim->now + duration; sim_step(sim, until);)
        continue;
}

void sim_trace(struct sim *sim, const char *format, ...)
{
    char *line = sim->trace[sim->lines++ % SIM_TRACE_LINES];
    int used = snprintf(line, SIM_LINE_MAX, "%10.6f  ", clock_seconds(sim->now) - 1000);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + used, (size_t)(SIM_LINE_MAX - used), format, arguments);
    va_end(arguments);
    if (sim->echo)
        fprintf(stderr, "%s\n", line);
}

void sim_fail(struct sim *sim, const char *file, int line, const char *condition)
{
    sim_trace(sim, "this does not hold: %s", condition);
    for (size_t i = sim->lines - MIN(sim->lines, SIM_TRACE_LINES); i < sim->lines && !sim->echo; i++)
        fprintf(stderr, "%s\n", sim->trace[i % SIM_TRACE_LINES]);
    fprintf(stderr, "SIM_SEED=%" PRIu64 " repeats this\n", sim->seed);
    _fail(file, line);
}

const char *sim_control(void)
{
    const char *control = getenv("SIM_CONTROL");
    return control ? control : "tcp";
}

nanos sim_crash_delay(void)
{
    return strcmp(sim_control(), "tcp") ? 4500 * MILLISECOND : 0;
}

void sim_for_seeds(uint64_t count, void (*scenario)(uint64_t seed))
{
    const char *only = getenv("SIM_SEED");
    const char *more = getenv("SIM_SEEDS");
    if (only) {
        scenario(strtoull(only, NULL, 10));
        return;
    }
    if (getenv("SIM_CONTROL"))
        count = (count + 9) / 10;
    for (uint64_t seed = 1; seed <= (more ? strtoull(more, NULL, 10) : count); seed++)
        scenario(seed);
}
