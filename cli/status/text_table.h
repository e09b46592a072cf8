/* A text table's columns are as wide as what they hold. Cells may hold any bytes. */
#pragma once

#include "cli/ui/command.h"

struct text_table {
    const char *const *headings; /* These end with NULL. A leading '>' aligns a column to the right. */
    struct words cells;          /* These are in order, row by row. */
};

void text_table_add(struct text_table *table, const char *format, ...) PRINTF_LIKE(2, 3);

/* Prints the table after an empty line, unless it has no rows, and frees it. */
void text_table_print(struct text_table *table);
