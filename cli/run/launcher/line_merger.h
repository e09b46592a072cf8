/* The line merger joins what many ranks write into one stream of whole lines. It does no I/O and reads no
 * clock. A finished line is written at once. A partial line is written after a short delay, so that a prompt
 * appears. Its source then owns the stream, and the others wait for the end of that line. If that takes too
 * long, the merger ends the line itself. It adds no byte to the output of a single source. */
#pragma once

#include "base/clock.h"
#include "base/containers/list.h"

#define PARTIAL_LINE_DELAY (100 * MILLISECOND)
#define PARTIAL_LINE_TIMEOUT (3 * SECOND)

/* A source that has buffered this much is written out, even if that breaks a line. */
enum { LINE_SOURCE_BUFFER_MAX = 1024 * 1024 };

/* A source is one rank's stdout or stderr. A zeroed struct is a source that has written nothing. */
struct line_source {
    struct list node; /* It is in the merger's queue while it buffers anything. */
    char *buffer;
    size_t length;
    size_t whole; /* So many of the buffered bytes are finished lines. */
    nanos since;  /* The partial line began then. */
    bool midline; /* The last byte added was not a newline. */
    bool ended;
};

typedef void line_merger_write_fn(void *user, const char *bytes, size_t length);

struct line_merger {
    line_merger_write_fn *write;
    void *user;
    struct list queue;
    struct line_source *owner; /* Its partial line is showing; it may be NULL. */
    nanos owner_since;
};

void line_merger_init(struct line_merger *merger, line_merger_write_fn *write, void *user);

void line_merger_add(struct line_merger *merger, struct line_source *source, const char *bytes, size_t length,
                     nanos now);

/* Stops waiting for this source to finish its line. */
void line_merger_end(struct line_merger *merger, struct line_source *source, nanos now);

/* Writes what is due, and returns when to call again. With `now` as NEVER, everything is due. */
nanos line_merger_advance(struct line_merger *merger, nanos now);
