#include "base/log.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { BODY_MAX = 2 * RH_DIAGNOSIS_MAX };

static void emit(const struct logger *log, rh_log_level level, const char *body)
{
    static const char *const words[] = {"", "error", "warning", "info", "debug"};
    char line[LOG_NAME_MAX + BODY_MAX + 16];
    snprintf(line, sizeof line, "%s: %s: %s", log->name, words[level], body);
    text_sanitize(line);
    if (log->sink)
        log->sink(log->user, level, line);
    else
        fprintf(stderr, "%s\n", line);
}

void log_write(const struct logger *log, rh_log_level level, const char *format, ...)
{
    if (level > log->level)
        return;
    char body[BODY_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(body, sizeof body, format, arguments);
    va_end(arguments);

    char *rest = NULL;
    for (char *line = strtok_r(body, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        emit(log, level, line);
}
