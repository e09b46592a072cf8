/* Unpredictable bytes from the kernel. Any thread may call it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* False, with errno set, if the kernel gives none. */
bool random_fill(void *bytes, size_t length);
