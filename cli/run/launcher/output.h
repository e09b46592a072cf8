/* The launcher's stdout and stderr carry every rank's lines and its own. A write waits for a slow reader,
 * which in turn slows the ranks. Meanwhile it keeps calling back, so that the launcher still handles
 * signals. */
#pragma once

#include "base/compiler.h"
#include "cli/run/job/plan.h"
#include "cli/run/launcher/line_merger.h"

struct output_stream {
    struct output *output;
    struct line_merger merger;
    int fd;
    int error; /* This errno value ended writing, or is 0. */
};

/* Returns when it wants to be called again. */
typedef nanos output_wake_fn(void *user);

struct output {
    struct output_stream streams[2];
    bool merged;                 /* Both streams lead to one file or terminal, so the first takes all. */
    struct line_source *sources; /* Each rank has two, and the launcher's comes last. */
    int size;
    bool tag;

    int wake_fd; /* While a write waits, `wake` is also called when this is readable. */
    output_wake_fn *wake;
    void *user;
    nanos give_up_at; /* From then on, what cannot be written at once is dropped. */
};

bool output_open(struct output *output, const struct run_plan *plan, int wake_fd, output_wake_fn *wake,
                 void *user);

/* Writes all that is still buffered. */
void output_close(struct output *output);

/* `fd` is the descriptor to which the rank wrote. */
void output_add(struct output *output, int rank, int fd, const char *bytes, size_t length);
void output_end(struct output *output, int rank);

/* Writes a line of the launcher's own to stderr. */
void output_message(struct output *output, const char *format, ...) PRINTF_LIKE(2, 3);

/* Writes what is due, and returns when to call again. */
nanos output_advance(struct output *output);

/* Returns the errno value that keeps the ranks' stdout from being written, or 0. */
int output_error(const struct output *output);
