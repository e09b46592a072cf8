/* What the fuzz targets share. A target takes any bytes, and ends the process if the code misbehaves. */
#pragma once

#include "base/cursor.h"

#include <railhead.h>
#include <stdio.h>
#include <stdlib.h>

/* NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

#define REQUIRE(condition) require(condition, #condition, __FILE__, __LINE__)

static inline void require(bool holds, const char *condition, const char *file, int line)
{
    if (holds)
        return;
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

/* The bytes with a zero after them, for the caller to free. */
static inline char *fuzz_text(const uint8_t *bytes, size_t length)
{
    char *text = calloc(1, length + 1);
    REQUIRE(text);
    return memcpy(text, bytes, length);
}

/* A refusal says why, and nothing from the input can steer a terminal. */
static inline void require_diagnosis(rh_status status, const rh_error *why)
{
    REQUIRE(why->status == status && *why->message);
    for (const char *at = why->message; *at; at++)
        REQUIRE(*at == '\n' || ((unsigned char)*at >= ' ' && *at != '\x7f'));
}
