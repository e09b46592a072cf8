/* Carries the launcher's standard input to a rank 0 on another host. The agent asks for one chunk at a time,
 * so a rank that does not read holds up no order behind it. */
#pragma once

#include "cli/run/protocol/agent_channel.h"

/* ---- In the launcher, while the agent is hungry ---- */

struct pollfd feed_source(void);

/* False if there was nothing to read after all. */
bool feed_send(struct tether *tether);

/* ---- In the agent ---- */

struct feed {
    int fd; /* -1 without a feed, and after its end */
    size_t length;
    size_t written;
    char bytes[NOTE_CHUNK];
};

/* Makes this process's standard input a pipe, for rank 0 to inherit. */
bool feed_open(struct feed *feed, struct tether *tether);

void feed_take(struct feed *feed, const struct note *note);
struct pollfd feed_interest(const struct feed *feed);
void feed_move(struct feed *feed, struct tether *tether);
