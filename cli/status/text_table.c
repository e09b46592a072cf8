#include "cli/status/text_table.h"

#include "cli/ui/quote.h"

#include <railhead.h>

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void grid_add(struct grid *grid, const char *format, ...)
{
    char raw[RH_DIAGNOSIS_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    struct text cell = {0};
    quote_plain(&cell, raw);
    char *quoted = text_finish(&cell);
    words_add(&grid->cells, quoted ? quoted : command_allocate(1, 1));
}

static size_t columns_of(const struct grid *grid)
{
    size_t count = 1;
    while (grid->heads[count])
        count++;
    return count;
}

size_t grid_rows(const struct grid *grid)
{
    return grid->cells.count / columns_of(grid);
}

/* Row 0 has the heads. */
static const char *cell_at(const struct grid *grid, size_t row, size_t column)
{
    if (row)
        return grid->cells.items[(row - 1) * columns_of(grid) + column];
    return grid->heads[column] + (*grid->heads[column] == '>');
}

/* Space is put off until text follows, so that no line ends with any. */
static void print_row(const struct grid *grid, size_t row, const int *widths)
{
    int owed = 0;
    for (size_t column = 0; grid->heads[column]; column++) {
        const char *cell = cell_at(grid, row, column);
        int spare = widths[column] - (int)strlen(cell);
        bool right = *grid->heads[column] == '>';
        owed += right ? spare : 0;
        if (*cell) {
            printf("%*s%s", owed, "", cell);
            owed = 0;
        }
        owed += 2 + (right ? 0 : spare);
    }
    putchar('\n');
}

void grid_print(struct grid *grid)
{
    size_t rows = grid_rows(grid);
    int *widths = command_allocate(columns_of(grid), sizeof *widths);
    for (size_t row = 0; row <= rows; row++)
        for (size_t column = 0; grid->heads[column]; column++)
            widths[column] = MAX(widths[column], (int)strlen(cell_at(grid, row, column)));
    if (rows)
        putchar('\n');
    for (size_t row = 0; rows && row <= rows; row++)
        print_row(grid, row, widths);
    for (size_t i = 0; i < grid->cells.count; i++)
        free(grid->cells.items[i]);
    free(grid->cells.items);
    free(widths);
}
