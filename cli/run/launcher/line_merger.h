/* Merges what many ranks write into one stream of whole lines. It does no I/O and reads no clock.
 *
 * A finished line goes out at once. An unfinished one goes out after a short pause, so that a prompt
 * appears, and its voice then has the floor: the others wait for the end of that line. If it takes too
 * long, the console ends the line itself. No byte is added to the output of a single voice. */
#pragma once

#include "base/clock.h"
#include "base/containers/list.h"

#define PARTIAL_LINE_DELAY (100 * MILLISECOND)
#define PARTIAL_LINE_TIMEOUT (3 * SECOND)

/* A voice that holds this much goes out whatever that does to the lines. */
enum { LINE_SOURCE_BUFFER_MAX = 1024 * 1024 };

/* One rank's stdout or stderr. All zeros is a voice that has said nothing. */
struct line_source {
    struct list node; /* in the console's queue while it holds anything */
    char *buffer;
    size_t length;
    size_t whole; /* how much of that is finished lines */
    nanos since;  /* when the unfinished line began */
    bool midline; /* the last byte added was no newline */
    bool ended;
};

typedef void line_merger_write_fn(void *user, const char *bytes, size_t length);

struct line_merger {
    line_merger_write_fn *write;
    void *user;
    struct list queue;
    struct line_source *owner; /* whose unfinished line is showing, or NULL */
    nanos owner_since;
};

void line_merger_init(struct line_merger *merger, line_merger_write_fn *write, void *user);

void line_merger_add(struct line_merger *merger, struct line_source *source, const char *bytes, size_t length,
                     nanos now);

/* Nobody waits any longer for this voice to finish a line. */
void line_merger_end(struct line_merger *merger, struct line_source *source, nanos now);

/* Writes what is due, and returns when to call again. With `now` as NEVER, everything is due. */
nanos line_merger_advance(struct line_merger *merger, nanos now);
