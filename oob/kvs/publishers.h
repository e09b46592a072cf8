/* A server keeps a record of each process that changes kept values, so that it applies no change twice. The
 * record outlasts their session, until the process says goodbye or very many others have gone without one. */
#pragma once

#include "oob/peer/peer.h"

enum { PUBLISHERS_ABSENT_MAX = 65536 };

struct publisher {
    uint64_t incarnation;
    struct peer *peer; /* NULL while it is absent */
    struct list in_absent;
    uint64_t last_answered; /* these two are numbers of changes */
    uint64_t last_refused;
    Wire__EntryStatus refusal;
    bool incomplete; /* an earlier record of it may have been dropped */
};

struct publishers {
    struct map by_incarnation;
    struct list absent; /* longest first */
    size_t absent_count;
    bool some_dropped;
};

/* NULL if there is no record. */
struct publisher *publisher_find(const struct oob *oob, uint64_t incarnation);

/* Makes a record if need be. NULL after oob_out_of_memory(). */
struct publisher *publisher_of(struct peer *peer);

/* Whether this change may have been answered before, and if so, what it gets now. */
bool publisher_may_repeat(const struct publisher *publisher, const Wire__Entry *entry,
                          Wire__EntryStatus *status);

void publisher_note_answer(struct publisher *publisher, const Wire__Entry *entry, Wire__EntryStatus status);

void publishers_forget_peer(const struct peer *peer);
