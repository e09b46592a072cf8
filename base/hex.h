/* Bytes as hexadecimal digits. Any thread may call these. */
#pragma once

#include <stddef.h>

/* `text` has room for two digits a byte, and the zero that ends them. */
void hex_encode(const void *bytes, size_t length, char *text);

/* Stops at the first pair that is not two digits, or when `bytes` is full. Returns how many it stored. */
size_t hex_decode(const char *text, void *bytes, size_t capacity);
