/* This manages peers outside the tree: those met by URI, and the ranks of an open job. Two such processes
 * keep a control connection between them, and each judges the other for itself.
 *
 * A session is one lifetime of such a pairing. Each side numbers its own, and a call names both numbers, so
 * that one side cannot go on with what the other has ended. A final status frees all that was kept, and the
 * same two processes may then begin anew. */
#pragma once

#include "oob/listen/accept.h"
#include "oob/peer/peer.h"

/* A process whose name another claims has this long to show that it lives. */
#define CONTEST_TIME (2500 * MILLISECOND)

#define DUPLICATE_WORDS                                                                                      \
    "two processes claim to be %s.%u: the first on %s, and a second on %s, which is refused"

struct sessions {
    struct map by_name;       /* of other jobs' processes */
    struct list awaiting_uri; /* connect requests that wait for the server to give a URI */
    size_t count;
    size_t watched; /* see successor.h */
    uint64_t last_own;
};

/* Makes one for every other rank. */
rh_status sessions_open_job(struct oob *oob, rh_error *why);
void sessions_leave(struct oob *oob);

/* One that has not ended, or NULL. */
struct peer *session_find(const struct oob *oob, const char *job, uint32_t rank);

/* RH_LIMIT unless another process outside the job may be met. */
rh_status sessions_check_room(const struct oob *oob, rh_error *why);

/* Takes over `given`, which may be NULL. Gives NULL after oob_out_of_memory(). */
struct peer *session_begin(struct oob *oob, const char *job, uint32_t rank, struct uri *given);

/* Dials it at these addresses, which it takes over, in place of those given earlier. */
void session_readdress(struct peer *peer, struct uri *given);

/* Gives the final status, and frees the peer soon. It is first told `goodbye`, unless that is RH_OK. */
void session_end(struct peer *peer, const rh_error *why, rh_status goodbye);

/* ---- From handshakes ---- */

/* Another incarnation claims its name. Asked again later, it knows whether the peer has answered a probe. */
enum claim session_contest(struct peer *peer);

/* `known` is the peer of that name, or NULL. Gives the one that the call belongs to. */
struct peer *session_accept(struct oob *oob, struct peer *known, const Wire__Hello *hello);
void session_meet(struct peer *peer, uint64_t theirs);
void session_refused(struct peer *peer, const rh_error *why);

/* ---- From the control connection. The first three do nothing for a rank of the tree. ---- */

void session_progress(struct peer *peer);
void session_connected(struct peer *peer);
void session_free(struct peer *peer);
void session_hung_up(struct peer *peer);
void session_take(struct peer *peer, const Wire__Message *message);

/* ---- Calls of oob_add_peer() that wait for an answer, in connect.c ---- */

void connect_requests_succeed(struct peer *peer);
void connect_requests_fail(struct peer *peer, const rh_error *why);
void connect_requests_free(struct list *connect_requests);
void session_learn_name(struct peer *peer, const Wire__Answer *answer);
