/* One line on a terminal that says how far a long task has come, and is gone when the task is. Where standard
 * output leads to no terminal, nothing is written. Use it from one thread. */
#pragma once

#include "base/clock.h"
#include "base/compiler.h"

#include <stdbool.h>

/* Set by `railhead run` when its ranks' output goes on to a terminal unchanged. */
#define PROGRESS_VARIABLE "RH_TERMINAL"

/* Goes back to the start of the line, and clears it. */
#define PROGRESS_ERASE "\r\033[K"

/* All zeros never shows. */
struct progress {
    bool wanted;
    bool showing;
    nanos next_at;
};

bool progress_has_terminal(void);
void progress_start(struct progress *progress);

/* Cheap enough for a loop: the line appears after half a second, and changes a few times a second. */
void progress_show(struct progress *progress, const char *format, ...) PRINTF_LIKE(2, 3);

/* Before anything else is printed. */
void progress_clear(struct progress *progress);
