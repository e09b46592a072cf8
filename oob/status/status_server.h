/* This answers `railhead status`. A client asks one rank, which answers for itself, sends the question
 * through the tree (tree_query.c), and calls directly on those that the tree did not reach the last time
 * (direct_query.h). The client sets the pace and keeps the answers, so nothing here waits for a rank.
 *
 * Being asked changes nothing: it makes no peer, and leads to no event or final status. */
#pragma once

#include "oob/peer/peer.h"

struct handshake_io;

struct status_server {
    struct list clients;
    uint64_t last_client;
    struct socket *admin_socket; /* NULL if there is none */
    struct timer reopen;         /* after a pause for want of descriptors */
};

void status_server_init(struct oob *oob);
void status_server_free(struct oob *oob);

/* Lets this user's processes on this host ask without the key. A process runs on if it cannot. */
void status_server_listen(struct oob *oob);

/* For a caller that has proven the key. It takes the handshake's socket, or leaves it to be closed. */
void status_server_accept(struct oob *oob, struct handshake_io *io, const Wire__Hello *hello);

/* Hangs up on the clients that came in by a key that has been withdrawn. */
void status_server_review_keys(struct oob *oob);

/* For a control plane that has failed. From then on it answers only about itself, and only on this host. */
void status_server_hang_up(struct oob *oob);

/* A report has come back through the tree. */
void status_server_take_report(struct oob *oob, const Wire__TreeQuery *query);

/* ---- tree_query.c ---- */

void tree_query_begin(struct oob *oob, uint64_t client);
void tree_query_take(struct peer *peer, const Wire__TreeQuery *query);
void tree_query_take_report(struct oob *oob, const Wire__TreeQuery *query);
