/* One way to try a peer: an address with the device to leave by, a host name that yields such addresses, or
 * the server's relay. path.c lists them, attempt.c takes one through a handshake, and dial.c says when. */
#pragma once

#include "oob/dial.h"
#include "oob/fabric.h"
#include "oob/greeting.h"

enum attempt {
    ATTEMPT_NONE,
    ATTEMPT_RESOLVING,
    ATTEMPT_CONNECTING,
    ATTEMPT_GREETING,  /* the host has accepted; the process has yet to answer */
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

struct candidate {
    struct list node;
    struct dial *dial;
    enum control_transport transport;
    struct route route;
    struct fabric_address fabric; /* in its place, with CONTROL_UD */
    struct way way;               /* a guess, until an attempt has shown it */
    bool given;                   /* by the user, so it is tried whatever the network settings say */
    bool relayed;
    struct candidate *name; /* the one that it was resolved from, or NULL */

    enum attempt attempt;
    struct greeting greeting;
    struct resolution *resolution;
    struct circuit *circuit;
    bool has_slot;
    bool scouting; /* see preference.h */
    uint64_t id;
    nanos began; /* the attempt, or its commitment */
    nanos answered;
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

/* The one whose Hello is out, or NULL. */
struct candidate *dial_committed(const struct dial *dial);

/* ---- path.c ---- */

void candidates_gather(struct dial *dial);
void candidates_resolved(struct candidate *name, const struct resolved *resolved);
void candidates_scouted(struct dial *dial, const Wire__Card *card);
void candidate_free(struct candidate *candidate);

/* The address or name, for people. */
struct address_text candidate_label(const struct candidate *candidate);

/* Standby at either end makes a path standby; otherwise preferred at either end makes it preferred. */
enum path_priority priority_of_both(int one, int other);

/* ---- attempt.c ---- */

void attempt_begin(struct candidate *candidate);
void attempt_commit(struct candidate *candidate);
void attempt_time_out(struct candidate *candidate);
void attempt_abandon(struct candidate *candidate);
void attempt_free_slot(struct candidate *candidate);

/* How a relayed attempt ends. `answer` is NULL if it could not be read. */
void attempt_take_answer(struct candidate *candidate, const Wire__Answer *answer);
void attempt_relay_failed(struct candidate *candidate, const char *words);
