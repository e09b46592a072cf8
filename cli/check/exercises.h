/* The exercises of a visit. Both partners run each at the same time. */
#pragma once

#include "cli/check/checker.h"

typedef bool exercise_fn(struct checker *checker);

/* messages.c */
exercise_fn exercise_small_messages;
exercise_fn exercise_large_messages;
exercise_fn exercise_shaped_messages;
exercise_fn exercise_probes;
exercise_fn exercise_handlers;
exercise_fn exercise_matching;

/* one_sided.c */
exercise_fn exercise_large_puts;
exercise_fn exercise_notified_puts;
exercise_fn exercise_large_gets;
exercise_fn exercise_shaped_gets;
exercise_fn exercise_atomics;
