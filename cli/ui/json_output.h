/* These helpers build and print JSON with Jansson. Each exits if memory runs out. */
#pragma once

#include <jansson.h>

/* Returns a string for any bytes. Those that are not valid UTF-8 become U+FFFD. */
json_t *json_from_text(const char *text);

/* Returns a number that is rounded as printf() rounds it. */
json_t *json_from_double(double value, int decimals);

/* These add `item` to an array, and the members of `more` to an object. Both take over the second value. */
void json_append(json_t *array, json_t *item);
void json_extend(json_t *object, json_t *more);

/* Prints `value` as one line of printable ASCII, and frees it. */
void json_print_line(json_t *value);
