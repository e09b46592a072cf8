#include "cli/ui/progress.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FIRST_AFTER (500 * MILLISECOND)
#define REDRAW_EVERY (200 * MILLISECOND)

bool progress_has_terminal(void)
{
    const char *kind = getenv("TERM");
    if (isatty(STDOUT_FILENO))
        return !kind || strcmp(kind, "dumb") != 0;
    struct stat output;
    return getenv(PROGRESS_VARIABLE) && fstat(STDOUT_FILENO, &output) == 0 && S_ISFIFO(output.st_mode);
}

void progress_start(struct progress *progress)
{
    *progress = (struct progress){.wanted = progress_has_terminal(), .next_at = clock_now() + FIRST_AFTER};
}

void progress_show(struct progress *progress, const char *format, ...)
{
    if (!progress->wanted || clock_now() < progress->next_at)
        return;
    progress->next_at = clock_now() + REDRAW_EVERY;
    progress->showing = true;
    char line[72]; /* A line that wraps could not be erased. */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    printf(PROGRESS_ERASE "%s", line);
    fflush(stdout);
}

void progress_clear(struct progress *progress)
{
    if (!progress->showing)
        return;
    progress->showing = false;
    fputs(PROGRESS_ERASE, stdout);
    fflush(stdout);
}
