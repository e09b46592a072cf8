/* A table whose columns are as wide as what they hold. Cells may hold any bytes. */
#pragma once

#include "cli/ui/command.h"

struct grid {
    const char *const *heads; /* ends with NULL; one that starts with '>' is for numbers */
    struct words cells;       /* row by row */
};

void grid_add(struct grid *grid, const char *format, ...) PRINTF_LIKE(2, 3);
size_t grid_rows(const struct grid *grid);

/* Prints it after an empty line, unless it has no rows, and frees it. */
void grid_print(struct grid *grid);
