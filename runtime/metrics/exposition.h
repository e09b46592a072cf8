/* This writes metrics in Prometheus's text format. Any thread may call it. */
#pragma once

#include "base/text.h"
#include "proto/status.pb-c.h"

struct metrics_source {
    const char *process;
    const Status__Report *report; /* NULL if it has not answered */
};

void exposition_write(struct text *out, const struct metrics_source *sources, size_t count);
