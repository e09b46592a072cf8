/* The state of the name server, which any process is for those that have it as their `server`.
 *
 * Each member's requests wait in a queue. The server decides as many as fit into one transaction, has the
 * store commit it, and only then answers them. If another server has changed what a decision relied on, the
 * requests go back to their queues. docs/internals/name-service.md has the rules. */
#pragma once

#include "oob/dynamic/state.h"
#include "oob/server/transaction.h"

/* A member's clock, and the server's when that reading came. */
struct clock_reading {
    nanos theirs;
    nanos own;
};

/* What the server keeps for a peer. */
struct client {
    struct peer *peer;
    struct clock_reading clock;
    uint64_t session; /* 0 until it has asked to register */
    bool registered;
    bool is_unstored;     /* its registration, so it can only read */
    struct list requests; /* undecided, oldest first */
    size_t unanswered_bytes;
    uint64_t last_unstored; /* the number of a change whose refusal no record has */
    struct list in_turn;    /* among the ready or the blocked */
    struct list in_contested;
    struct list followers;
};

struct client_request {
    struct list node;
    struct client *client; /* NULL if it has gone while the request was in a transaction */
    Wire__Routed *routed;
    size_t size;
    nanos made_at;   /* of a change or a registration, by oob_real_time() */
    nanos came_at;   /* 0 if an outage had delayed it */
    bool challenged; /* a registration has asked whether the name's holder lives */
    bool unstorable; /* it was in a transaction that failed */
    bool contended;  /* another server changed its name during the last transaction */

    /* The decision. */
    enum { REQUEST_ANSWERED, REQUEST_WRITTEN, REQUEST_CHALLENGING } verdict;
    uint32_t index; /* of the value that it wrote */
    Wire__EntryResult result;
    bool is_duplicate;
};

/* The outcome of trying to decide a request. */
enum decision {
    DECIDED,
    DECIDED_SO_FAR, /* it is in the transaction, and will be decided again */
    DECIDE_NEXT,    /* it needs a transaction of its own */
    DECIDE_LATER,   /* once the directory has changed */
};

struct server {
    struct store *store;
    struct store own_store;
    uint64_t id;         /* of the directory; 0 while it is not loaded */
    const char *trouble; /* the store's, or NULL */
    char failure[200];   /* why the last transaction failed, or empty */

    struct map clients; /* that have asked to register, by incarnation */
    struct list ready;
    struct list blocked;
    struct transaction transaction;
    struct list decided; /* the requests in it */
    nanos commit_began;  /* NEVER unless the store has it */
    uint64_t based_on;   /* the directory's revision when it was made */
    bool has_failed;     /* the one before it */
    nanos tidy_after;
    struct timer timer;
    struct timer heartbeat;

    struct list unattended; /* members that no server has a session with, or whose name is contested */
    nanos next_expiry;
    struct list contested; /* clients */
    struct timer contests;

    struct map prefixes;                             /* see followers.c */
    uint32_t prefix_lengths[OOB_VALUE_NAME_MAX + 1]; /* how many followers have each */
    struct list unflushed;
    size_t follower_count;

    struct oob_server_counters counters;
};

/* ---- server.c ---- */

void server_init(struct oob *oob);
void server_start(struct oob *oob);
void server_free(struct oob *oob);
void server_init_peer(struct peer *peer);
void server_forget_peer(struct peer *peer);
void server_free_peer(struct peer *peer);

/* For any routed message that a member sends its server. False if it has to come again. */
bool server_take(struct peer *peer, const Wire__Routed *routed);

void server_take_clock(struct peer *peer, nanos theirs);

/* Whether this process has started, and could serve. */
bool server_is_ready(const struct oob *oob);

/* Fills in what an Answer says of the directory. */
void server_describe(const struct oob *oob, Wire__Answer *answer);

/* ---- members.c ---- */

struct client *client_find(const struct oob *oob, uint64_t incarnation);

void members_init(struct oob *oob);
enum decision members_decide(struct transaction *transaction, struct client_request *request);
void members_answer(struct client_request *request);

/* Whether this incarnation has registered the name that the peer goes by. */
bool members_hold_name(const struct peer *peer, uint64_t incarnation);

/* The member's record, if the client has registered or does so in this transaction. */
const Record__Member *members_record_of(struct transaction *transaction, const struct client *client);

/* Acts on the members whose records have changed. */
void members_review_changed(struct oob *oob);

/* Gives every member that no server has a session with its full time again. */
void members_review_all(struct oob *oob);

void members_forget_client(struct client *client);

/* Adds what is due without a request: ends of members, and of contests. */
void members_tidy(struct transaction *transaction);

/* ---- changes.c ---- */

enum { TOMBSTONES_MAX = 65536, ABSENT_MEMBERS_MAX = 65536 };

/* Notes when a change was made. False if that needs a new reading of the member's clock. */
bool changes_date(const struct client *client, struct client_request *request, nanos theirs);

enum decision changes_decide(struct transaction *transaction, struct client_request *request);
void changes_answer(struct client_request *request, uint64_t revision);
void changes_tell_replaced(struct oob *oob, const struct entry *old);

/* Drops the oldest tombstones and absent members, if there are too many. */
void changes_tidy(struct transaction *transaction);

/* ---- followers.c ---- */

/* False if the client has too many. */
bool followers_add(struct client *client, const Wire__Follow *follow);
void followers_remove(struct client *client, uint64_t id);
void followers_remove_all(struct client *client);

/* The topic has a new version. What that gives its followers leaves with followers_flush(). */
void followers_notify(struct oob *oob, const struct topic *topic);
void followers_flush(struct oob *oob);

/* There may be room for more routed messages to this peer. */
void followers_resume(struct peer *peer);
