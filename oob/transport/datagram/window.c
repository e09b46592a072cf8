/* A chunk counts as lost when later datagrams have arrived without it. Silence repeats only the oldest chunk,
 * whose acknowledgement then shows what else is missing. So a peer that is merely slow is not buried in
 * repeats. */
#include "oob/transport/datagram/window.h"

#include "base/compiler.h"

#include <stdlib.h>

#define FIRST_TIMEOUT (50 * MILLISECOND)
#define TIMEOUT_MARGIN (5 * MILLISECOND)
#define BACKOFF_MOST (250 * MILLISECOND)

enum { OVERTAKERS = 3, DOUBLINGS_MAX = 8 };

void window_init(struct window *window)
{
    *window = (struct window){.size = WINDOW_FIRST};
}

static void retire_first(struct window *window)
{
    blob_release(window_flight(window, window->first++)->message);
}

void window_free(struct window *window)
{
    while (!window_is_empty(window))
        retire_first(window);
}

nanos window_timeout(const struct window *window)
{
    return window->round_trip ? window->round_trip + MAX(4 * window->variation, TIMEOUT_MARGIN)
                              : FIRST_TIMEOUT;
}

nanos window_due(const struct window *window)
{
    if (window_is_empty(window))
        return NEVER;
    nanos timeout = window_timeout(window);
    nanos doubled = timeout << MIN(window->timeouts, DOUBLINGS_MAX);
    return window->last_sent + MAX(MIN(doubled, BACKOFF_MOST), timeout);
}

/* Once for all the losses among what was out together. */
static void yield(struct window *window, const struct flight *lost)
{
    if (lost->number <= window->yielded_at)
        return;
    window->size = MAX(window->size / 2, WINDOW_LEAST);
    window->arrivals = 0;
    window->yielded_at = window->latest;
}

static void grow(struct window *window)
{
    if (++window->arrivals < window->size)
        return;
    window->arrivals = 0;
    window->size = MIN(window->size + 1, WINDOW_MOST);
}

bool window_pick_repeat(struct window *window, nanos now, uint32_t *sequence)
{
    *sequence = window->first;
    if (now >= window_due(window)) {
        window->timeouts++;
        yield(window, window_flight(window, window->first));
        return true;
    }
    for (; *sequence != window->next && window->out < window->size; ++*sequence)
        if (window_flight(window, *sequence)->state == FLIGHT_LOST)
            return true;
    return false;
}

bool window_has_room(const struct window *window)
{
    return window->out < window->size && window->next - window->first < WINDOW_MOST;
}

uint32_t window_add(struct window *window, struct flight flight)
{
    if (flight.message)
        blob_hold(flight.message);
    flight.state = FLIGHT_OUT;
    window->out++;
    *window_flight(window, window->next) = flight;
    return window->next++;
}

void window_sent(struct window *window, uint32_t sequence, uint64_t number, nanos now)
{
    struct flight *flight = window_flight(window, sequence);
    window->out += flight->state != FLIGHT_OUT;
    flight->state = FLIGHT_OUT;
    flight->number = number;
    flight->sent = now;
    window->latest = number;
    window->last_sent = now;
}

/* As TCP does it (RFC 6298). Each datagram has its own number, so a repeat gives a true sample too. */
static void measure(struct window *window, nanos sample)
{
    sample = MAX(sample, 1);
    if (!window->round_trip) {
        window->round_trip = sample;
        window->variation = sample / 2;
        return;
    }
    window->variation += (llabs(window->round_trip - sample) - window->variation) / 4;
    window->round_trip += (sample - window->round_trip) / 8;
}

static void note_arrival(struct window *window, struct flight *flight, uint64_t echo, nanos now)
{
    if (flight->state == FLIGHT_ARRIVED)
        return;
    if (flight->number == echo)
        measure(window, now - flight->sent);
    window->out -= flight->state == FLIGHT_OUT;
    flight->state = FLIGHT_ARRIVED;
    window->timeouts = 0;
    grow(window);
}

static void note_absence(struct window *window, struct flight *flight, uint64_t echo, nanos now)
{
    bool late = now - flight->sent > window->round_trip + window->round_trip / 4;
    if (flight->state != FLIGHT_OUT || echo < flight->number + (late ? 1 : OVERTAKERS))
        return;
    flight->state = FLIGHT_LOST;
    window->out--;
    yield(window, flight);
}

void window_take_ack(struct window *window, const struct ack *ack, nanos now)
{
    if (ack->next - window->first > window->next - window->first)
        return; /* overtaken by a later one */
    while (window->first != ack->next) {
        note_arrival(window, window_flight(window, window->first), ack->echo, now);
        retire_first(window);
    }
    for (uint32_t i = 0; i < window->next - window->first; i++) {
        struct flight *flight = window_flight(window, window->first + i);
        if (ack->held >> i & 1)
            note_arrival(window, flight, ack->echo, now);
        else
            note_absence(window, flight, ack->echo, now);
    }
}
