/* A candidate is one way to reach a peer: an address with the device to leave by, a host name that yields
 * such addresses, or the server's relay. candidates.c and source.c list them, attempt.c takes one through a
 * handshake, and dial.c says when. */
#pragma once

#include "oob/auth/handshake_io.h"
#include "oob/dial/dial.h"
#include "oob/naming/ib_address.h"

enum attempt {
    ATTEMPT_NONE,
    ATTEMPT_RESOLVING,
    ATTEMPT_CONNECTING,
    ATTEMPT_HANDSHAKE, /* the host has accepted; the process has yet to answer */
    ATTEMPT_READY,     /* to prove the key, which a dial's attempts do one at a time */
    ATTEMPT_COMMITTED, /* the peer may have accepted already */
};

enum outcome {
    OUTCOME_NONE,
    OUTCOME_SKIPPED, /* never tried; or shared memory, given up for TCP */
    OUTCOME_RESOLVED,
    OUTCOME_REACHED,
    OUTCOME_FAILED,
    OUTCOME_REFUSED, /* nothing listens there */
    OUTCOME_OTHER_PROCESS,
    OUTCOME_OTHER_KEY, /* or another level of security, or another user */
    OUTCOME_OTHER_VERSION,
};

/* The first has been listed as it is. The others stand in for such a one that does not work. */
enum source {
    SOURCE_OBVIOUS, /* a device on the address's subnet, or else the routing table's choice */
    SOURCE_ROUTED,  /* the routing table's choice, although a device is on that subnet */
    SOURCE_OTHERS,  /* some of this host's other addresses, one after another */
};

struct candidate {
    struct list node;
    struct dial *dial;
    enum control_transport transport;
    struct connect_params params;
    struct ib_address ib;       /* in its place, with CONTROL_UD */
    struct device_pair devices; /* a guess, until an attempt has shown it */
    bool given;                 /* by the user, so it is tried whatever the network settings say */
    bool last_resort;           /* tried only while there is no connection at all */
    bool relayed;
    int promise; /* the greatest begins the race */
    enum source source;
    size_t choice;         /* with SOURCE_OTHERS, the current one */
    bool is_detour;        /* it stands in for one by a device on the address's subnet */
    bool has_alternatives; /* other sources have been listed for it */
    enum path_priority remote_priority;
    struct candidate *name; /* the one that it was resolved from, or NULL */

    enum attempt attempt;
    struct handshake_io io;
    struct resolution *resolution;
    struct circuit *circuit;
    bool has_slot;
    bool discovering; /* see transport_order.h */
    uint64_t id;
    nanos began;          /* the attempt, or its commitment */
    struct address local; /* of the latest attempt */
    nanos answered;
    nanos inspect_at;
    bool lacked_segment; /* when it was last inspected */
    bool broke_off;      /* the last attempt did, after the call was accepted */
    bool refused;        /* the last call that failed was */
    nanos due;
    nanos backoff;

    unsigned attempts;
    bool worked; /* ever */
    bool reported;
    enum outcome outcome;
    char words[192];
    char host[]; /* empty for an address */
};

#define ATTEMPT_STALL (100 * MILLISECOND) /* an attempt that takes longer may have met a stopped process */
#define COMMIT_TIME (500 * MILLISECOND)   /* after which a commitment no longer holds up its rivals */

#define NO_ANSWER_ADVICE "(a firewall may be dropping it; network.ports sets the range to open)"

/* Whether its last attempt did not get as far as the peer. */
static inline bool candidate_has_failed(const struct candidate *candidate)
{
    return candidate->outcome >= OUTCOME_FAILED && candidate->outcome <= OUTCOME_OTHER_PROCESS;
}

/* The one whose Hello is out, or NULL. */
struct candidate *dial_committed(const struct dial *dial);

/* ---- candidates.c ---- */

void candidates_gather(struct dial *dial);
void candidates_resolved(struct candidate *name, const struct resolved *resolved);
void candidates_discovered(struct dial *dial, const Wire__Card *card);
void candidate_free(struct candidate *candidate);

/* Lists the same address again, without a source. NULL after oob_out_of_memory(). */
struct candidate *candidate_duplicate(const struct candidate *original, enum source source);

/* With NULL, the routing table chooses. */
void candidate_leave_from(struct candidate *candidate, const struct interface *from, bool by_its_device);

/* The address or name, for people. */
struct address_text candidate_label(const struct candidate *candidate);

/* Standby at either end makes a path standby; otherwise preferred at either end makes it preferred. */
enum path_priority priority_of_both(int one, int other);

/* ---- source.c ---- */

/* Lists other sources for one that is SOURCE_OBVIOUS, if it has not done as expected. Returns when to ask
 * again. */
nanos source_review(struct candidate *candidate, nanos now);

/* For one that is SOURCE_OTHERS: moves on to a source that is worth trying, unless it has one. False if there
 * is none. */
bool source_settle(struct candidate *candidate);

/* After a failure, moves on to its next source. False if it has had them all, or has no other. */
bool source_advance(struct candidate *candidate);

/* ---- dial_result.c ---- */

/* Whether it takes the very path by which the peer was last reached, or called. */
bool candidate_is_proven(const struct candidate *candidate);

/* ---- attempt.c ---- */

void attempt_begin(struct candidate *candidate);
void attempt_commit(struct candidate *candidate);
void attempt_time_out(struct candidate *candidate);

/* For one that has been accepted and waits for an answer: ends it if none can come. Returns when to look
 * again. */
nanos attempt_inspect(struct candidate *candidate, nanos now);

void attempt_abandon(struct candidate *candidate);
void attempt_free_slot(struct candidate *candidate);

/* How a relayed attempt ends. `answer` is NULL if it could not be read. */
void attempt_take_answer(struct candidate *candidate, const Wire__Answer *answer);
void attempt_relay_failed(struct candidate *candidate, const char *words);
