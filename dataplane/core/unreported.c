#include "dataplane/core/unreported.h"

#include "base/compiler.h"

#include <stdlib.h>

struct caller {
    pthread_t thread;
    uint64_t started; /* the epochs before this one have all its operations */
    bool flushing;
    struct failure failure;
};

static bool is_concerned(const struct unreported *unreported, const struct caller *caller)
{
    return caller->flushing || caller->started > unreported->confirmed;
}

static struct caller *find_caller(const struct unreported *unreported, pthread_t thread)
{
    for (size_t i = 0; i < unreported->caller_count; i++)
        if (pthread_equal(unreported->callers[i].thread, thread))
            return &unreported->callers[i];
    return NULL;
}

static struct caller *spare_caller(struct unreported *unreported)
{
    for (size_t i = 0; i < unreported->caller_count; i++) {
        struct caller *caller = &unreported->callers[i];
        if (!is_concerned(unreported, caller) && caller->failure.status == RH_OK)
            return caller;
    }
    struct caller *callers = reallocarray(unreported->callers, unreported->caller_count + 1, sizeof *callers);
    if (!callers)
        return NULL;
    unreported->callers = callers;
    return &callers[unreported->caller_count++];
}

static struct caller *enter_caller(struct unreported *unreported, pthread_t thread)
{
    struct caller *caller = find_caller(unreported, thread);
    if (caller)
        return caller;
    caller = spare_caller(unreported);
    if (caller)
        *caller = (struct caller){.thread = thread};
    return caller;
}

NOINLINE bool unreported_note_operation(struct unreported *unreported)
{
    struct caller *caller = enter_caller(unreported, pthread_self());
    if (caller)
        caller->started = unreported->epoch + 1;
    return caller;
}

NOINLINE bool unreported_note_new_accessor(struct unreported *unreported)
{
    if (!unreported_note_operation(unreported))
        return false;
    unreported->has_access = true;
    unreported->accessor = pthread_self();
    unreported->accessed = unreported->epoch + 1;
    return true;
}

bool unreported_note_flush(struct unreported *unreported)
{
    struct caller *caller = enter_caller(unreported, pthread_self());
    if (!caller)
        return false;
    caller->flushing = true;
    unreported->epoch++;
    unreported->has_access = false;
    return true;
}

void unreported_confirm(struct unreported *unreported, uint64_t epoch)
{
    unreported->confirmed = MAX(unreported->confirmed, epoch);
}

bool unreported_has_unconfirmed_access(const struct unreported *unreported)
{
    return unreported->accessed > unreported->confirmed;
}

static void keep_first(struct failure *kept, struct failure failure)
{
    if (kept->status == RH_OK)
        *kept = failure;
}

void unreported_add(struct unreported *unreported, struct failure failure)
{
    keep_first(&unreported->first, failure);
    for (size_t i = 0; i < unreported->caller_count; i++)
        if (is_concerned(unreported, &unreported->callers[i]))
            keep_first(&unreported->callers[i].failure, failure);
}

struct failure unreported_take(struct unreported *unreported)
{
    struct caller *caller = find_caller(unreported, pthread_self());
    struct failure failure = caller ? caller->failure : (struct failure){0};
    keep_first(&failure, unreported->first);
    unreported->first = (struct failure){0};
    if (caller) {
        caller->failure = (struct failure){0};
        caller->flushing = false;
    }
    return failure;
}

void unreported_move(struct unreported *to, struct unreported *from)
{
    *to = *from;
    *from = (struct unreported){0};
    to->confirmed = ++to->epoch;
    to->has_access = false;
}

void unreported_merge(struct unreported *to, const struct unreported *from)
{
    for (size_t i = 0; i < from->caller_count; i++) {
        const struct caller *owed = &from->callers[i];
        if (owed->failure.status == RH_OK)
            continue;
        struct caller *caller = enter_caller(to, owed->thread);
        keep_first(caller ? &caller->failure : &to->first, owed->failure);
    }
}

void unreported_free(struct unreported *unreported)
{
    free(unreported->callers);
}
