/* This parses the lines in which the library lists each of a peer's addresses with its outcome. */
#pragma once

#include <railhead.h>
#include <stdbool.h>

struct attempt_line {
    char address[RH_DIAGNOSIS_MAX];
    char outcome[RH_DIAGNOSIS_MAX];
};

/* Takes the next such line from `*text`, and skips any others. Returns false at the end. */
bool attempts_next(const char **text, struct attempt_line *line);
