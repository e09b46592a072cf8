/* Log lines, each under the process name. A context owns one logger and sets it up before its thread starts;
 * after that any thread may write to it. */
#pragma once

#include "base/compiler.h"

#include <railhead.h>
#include <stdbool.h>

enum { LOG_NAME_MAX = 96 };

enum log_format { LOG_TEXT, LOG_JSON };

struct logger {
    rh_log_level level;
    rh_log_fn *sink; /* NULL for stderr */
    void *user;
    char name[LOG_NAME_MAX];
    enum log_format format;
    bool timestamps;
};

/* Text with several lines becomes several log lines, or one of JSON. Control characters are replaced, so that
 * words from a peer cannot steer a terminal. */
void log_write(const struct logger *log, rh_log_level level, const char *format, ...) PRINTF_LIKE(3, 4) COLD;

#define log_error(log, ...) log_write(log, RH_LOG_ERROR, __VA_ARGS__)
#define log_warn(log, ...) log_write(log, RH_LOG_WARN, __VA_ARGS__)
#define log_info(log, ...) log_write(log, RH_LOG_INFO, __VA_ARGS__)
#define log_debug(log, ...) log_write(log, RH_LOG_DEBUG, __VA_ARGS__)
