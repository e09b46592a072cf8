/* This relays control connections through the server, between processes of which one cannot dial the other.
 * Such a circuit begins with the ordinary Hello and Answer; it needs no proof, since both hops have had
 * theirs.
 *
 * The server keeps nothing for a circuit. It passes each message on by name, drops what it cannot queue, and
 * answers with a hang-up if it does not know the name. For a member of another server that shares its
 * directory, it passes the message to that server. What travels outside a tree makes up for losses. */
#pragma once

#include "oob/peer/peer.h"

struct candidate;
struct circuit;

/* The answer, or the lack of one, goes to the candidate's attempt. NULL if there is no server to ask. */
struct circuit *relay_call(struct candidate *candidate, const Wire__Hello *hello);

/* Each ends the call: the first makes it the connection, and the second hangs up. */
struct connection *relay_open(struct circuit *circuit);
void relay_abandon(struct circuit *circuit);

/* All servers have one name, so between themselves each goes by a job of its own. */
void relay_write_alias(uint64_t incarnation, char alias[ALIAS_MAX]);

/* The server has gone. */
void relay_end_all(struct oob *oob);

void relay_take(struct peer *neighbour, Wire__Relayed *relayed);

/* Whether the peer's connection is a circuit, and much waits to leave for the server already. */
bool relay_is_clogged(const struct peer *peer);
