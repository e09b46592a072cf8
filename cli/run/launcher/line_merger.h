/* Merges what many ranks write into one stream of whole lines. It does no I/O and reads no clock.
 *
 * A finished line goes out at once. An unfinished one goes out after a short pause, so that a prompt
 * appears, and its voice then has the floor: the others wait for the end of that line. If it takes too
 * long, the console ends the line itself. No byte is added to the output of a single voice. */
#pragma once

#include "base/clock.h"
#include "base/containers/list.h"

#define CONSOLE_PAUSE (100 * MILLISECOND)
#define CONSOLE_PATIENCE (3 * SECOND)

/* A voice that holds this much goes out whatever that does to the lines. */
enum { VOICE_HELD_MAX = 1024 * 1024 };

/* One rank's stdout or stderr. All zeros is a voice that has said nothing. */
struct voice {
    struct list node; /* in the console's queue while it holds anything */
    char *held;
    size_t length;
    size_t whole; /* how much of that is finished lines */
    nanos since;  /* when the unfinished line began */
    bool midline; /* the last byte added was no newline */
    bool ended;
};

typedef void console_write_fn(void *user, const char *bytes, size_t length);

struct console {
    console_write_fn *write;
    void *user;
    struct list queue;
    struct voice *floor; /* whose unfinished line is showing, or NULL */
    nanos floor_since;
};

void console_init(struct console *console, console_write_fn *write, void *user);

void console_add(struct console *console, struct voice *voice, const char *bytes, size_t length, nanos now);

/* Nobody waits any longer for this voice to finish a line. */
void console_end(struct console *console, struct voice *voice, nanos now);

/* Writes what is due, and returns when to call again. With `now` as NEVER, everything is due. */
nanos console_advance(struct console *console, nanos now);
