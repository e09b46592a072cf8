#include "base/log.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BODY_MAX = 2 * RH_DIAGNOSIS_MAX };

static const char *const level_names[] = {"", "error", "warning", "info", "debug"};

struct timestamp {
    char text[40];
};

/* As RFC 3339 has it. */
static struct timestamp timestamp_now(void)
{
    struct timespec now;
    struct tm parts;
    struct timestamp stamp;
    clock_gettime(CLOCK_REALTIME, &now);
    size_t length = strftime(stamp.text, sizeof stamp.text, "%FT%T", gmtime_r(&now.tv_sec, &parts));
    snprintf(stamp.text + length, sizeof stamp.text - length, ".%06ldZ", now.tv_nsec / 1000);
    return stamp;
}

static void emit(const struct logger *log, rh_log_level level, const char *line)
{
    if (log->sink)
        log->sink(log->user, level, line);
    else
        fprintf(stderr, "%s\n", line);
}

static void emit_text(const struct logger *log, rh_log_level level, const char *body)
{
    char line[sizeof(struct timestamp) + LOG_NAME_MAX + BODY_MAX + 16];
    snprintf(line, sizeof line, "%s%s%s: %s: %s", log->timestamps ? timestamp_now().text : "",
             log->timestamps ? " " : "", log->name, level_names[level], body);
    text_sanitize(line);
    emit(log, level, line);
}

static void emit_json(const struct logger *log, rh_log_level level, char *body)
{
    struct text line = {0};
    text_sanitize_lines(body);
    text_add(&line, "{\"time\": \"%s\", \"level\": \"%s\", \"process\": \"%s\", \"message\": \"",
             timestamp_now().text, level_names[level], log->name);
    text_add_escaped(&line, body);
    text_add(&line, "\"}");
    if (!line.failed)
        emit(log, level, line.data);
    free(line.data);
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

    if (log->format == LOG_JSON) {
        emit_json(log, level, body);
        return;
    }
    char *rest = NULL;
    for (char *line = strtok_r(body, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        emit_text(log, level, line);
}
