/* The schedule decides which ranks pair up, and when they stop. In round k, rank r's partner is (k - r) mod
 * size, whose partner in turn is r. A sweep of `size` rounds covers every pair. No vote is needed to stop: a
 * pair is finished once either rank sends INTENT_LAST. */
#pragma once

#include "cli/check/checker.h"

/* Pairs with every peer at least once, and goes on until the deadline or a failure anywhere in the job. */
void schedule_run(struct checker *checker, nanos deadline);
