/* A progress line shows on a terminal how far a long task has come, and is erased when the task ends. If
 * standard output leads to no terminal, nothing is written. Use it from one thread. */
#pragma once

#include "base/clock.h"
#include "base/compiler.h"

#include <stdbool.h>

/* `railhead run` sets this when its ranks' output goes on to a terminal unchanged. */
#define PROGRESS_VARIABLE "RH_TERMINAL"

/* This goes back to the start of the line, and clears it. */
#define PROGRESS_ERASE "\r\033[K"

/* A zeroed struct never shows anything. */
struct progress {
    bool wanted;
    bool showing;
    nanos next_at;
};

bool progress_has_terminal(void);
void progress_start(struct progress *progress);

/* This is cheap enough for a loop. The line appears after half a second, and changes a few times a second. */
void progress_show(struct progress *progress, const char *format, ...) PRINTF_LIKE(2, 3);

/* Call this before printing anything else. */
void progress_clear(struct progress *progress);
