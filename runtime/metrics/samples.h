/* This takes a context's metrics, for a status report. exposition.h turns reports into text. */
#pragma once

#include "proto/status.pb-c.h"

#include <railhead.h>

enum { SAMPLES_MAX = 256, SAMPLE_LABELS_MAX = 2 };

/* All that the report's list points to. */
struct samples {
    Status__Sample items[SAMPLES_MAX];
    Status__Sample *list[SAMPLES_MAX];
    char *labels[SAMPLES_MAX][SAMPLE_LABELS_MAX];
    size_t count;
};

/* On the event thread, and under the context's lock. */
void samples_take(struct samples *samples, const rh_context *rh, Status__Report *report);
