/* This chooses among the servers that the `server` setting lists. A survey calls them all at once, by no
 * name, so that each only says who it is and which directory it has. */
#pragma once

#include "oob/peer/peer.h"

struct listed_server {
    struct peer *call; /* NULL once it has answered or failed */
    Wire__Card *card;  /* NULL unless it has answered */
    char name[LOG_NAME_MAX];
    uint64_t directory; /* 0 while it has none */
    bool shared;
    bool available;
    rh_error *failure; /* or NULL */
};

struct server_list {
    struct listed_server *servers; /* one for each item; NULL unless a survey is under way */
    nanos began;
    nanos first_answer;
};

void server_list_begin(struct oob *oob);
void server_list_end(struct oob *oob);

/* In place of that, when the control plane closes. */
void server_list_free(struct oob *oob);

/* When the survey will have heard enough, as things stand. */
nanos server_list_due(const struct oob *oob);

/* Gives the URI of a server to call, which the caller frees, or else NULL and why. A status of RH_BAD_CONFIG
 * says that the listed servers are not one service. `current` is the incarnation of one to pass over. */
char *server_list_choose(const struct oob *oob, uint64_t current, rh_error *why);

/* These do nothing for a peer that is no call of the survey. */
void server_list_take_answer(struct peer *peer, const Wire__Answer *answer);
void server_list_forget_peer(struct peer *peer, const rh_error *why);

/* Appends what has become of each call. */
void server_list_explain(const struct oob *oob, rh_error *why);
