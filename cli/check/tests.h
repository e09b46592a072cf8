/* These are the tests of a pairing. Both partners run each at the same time. */
#pragma once

#include "cli/check/checker.h"

typedef bool test_fn(struct checker *checker);

/* These are in messages.c. */
test_fn test_small_messages;
test_fn test_large_messages;
test_fn test_shaped_messages;
test_fn test_probes;
test_fn test_handlers;
test_fn test_matching;

/* These are in one_sided.c. */
test_fn test_large_puts;
test_fn test_notified_puts;
test_fn test_large_gets;
test_fn test_shaped_gets;
test_fn test_atomics;
