/* Makes calls of the C library fail, one site after another.
 *
 * A site is a function together with the last four of Railhead's own frames that lead to it. Counting sites,
 * and not calls, gives the same set of faults however the threads interleave. A campaign is shared with
 * forked children, each of which runs one trial: it breaks the first site that no trial has broken yet. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum fault_kind { FAULT_MEMORY, FAULT_SYSTEM };
enum { FAULT_DEPTH = 24, FAULT_TRIALS_AT_ONCE = 4 };

/* Where a trial's fault struck. */
struct fault {
    const char *function; /* NULL if no site was left */
    size_t depth;
    size_t frames[FAULT_DEPTH]; /* offsets into the program, innermost first */
};

struct fault_plan {
    enum fault_kind kind;
    unsigned visits; /* a site fails at its first visit, in another trial at its second, and so on */
    unsigned spell;  /* so many calls fail after the first, wherever they are */
};

void fault_campaign_begin(struct fault_plan plan);
void fault_campaign_end(void);

/* In a child. Trials that run at the same time have different seats. */
void fault_arm(size_t seat);
void fault_disarm(void);

/* The parent reads it after the trial, and clears it before the next. */
struct fault *fault_of(size_t seat);

/* With function names and lines, to stderr. */
void fault_print(const struct fault *fault);

/* For calls.c: whether this call is to fail. Any thread may ask. */
bool fault_strikes(enum fault_kind kind, const char *function, const void *caller);
