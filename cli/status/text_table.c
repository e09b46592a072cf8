#include "cli/status/text_table.h"

#include "cli/ui/quote.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void text_table_add(struct text_table *table, const char *format, ...)
{
    char raw[RH_DIAGNOSIS_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    words_add(&table->cells, quote_plain(raw));
}

static size_t columns_of(const struct text_table *table)
{
    size_t count = 1;
    while (table->headings[count])
        count++;
    return count;
}

/* Row 0 has the headings. */
static const char *cell_at(const struct text_table *table, size_t row, size_t column)
{
    if (row)
        return table->cells.items[(row - 1) * columns_of(table) + column];
    return table->headings[column] + (*table->headings[column] == '>');
}

/* Padding is deferred until text follows, so that no line ends with spaces. */
static void print_row(const struct text_table *table, size_t row, const int *widths)
{
    int owed = 0;
    for (size_t column = 0; table->headings[column]; column++) {
        const char *cell = cell_at(table, row, column);
        int spare = widths[column] - (int)strlen(cell);
        bool right = *table->headings[column] == '>';
        owed += right ? spare : 0;
        if (*cell) {
            printf("%*s%s", owed, "", cell);
            owed = 0;
        }
        owed += 2 + (right ? 0 : spare);
    }
    putchar('\n');
}

void text_table_print(struct text_table *table)
{
    size_t rows = table->cells.count / columns_of(table);
    int *widths = command_allocate(columns_of(table), sizeof *widths);
    for (size_t row = 0; row <= rows; row++)
        for (size_t column = 0; table->headings[column]; column++)
            widths[column] = MAX(widths[column], (int)strlen(cell_at(table, row, column)));
    if (rows)
        putchar('\n');
    for (size_t row = 0; rows && row <= rows; row++)
        print_row(table, row, widths);
    for (size_t i = 0; i < table->cells.count; i++)
        free(table->cells.items[i]);
    free(table->cells.items);
    free(widths);
}
