/* A simulated process that runs the control plane and notes what it is told. In place of the data plane it
 * has rails that carry nothing: they are kept until they break, and closed when descriptors run short. */
#pragma once

#include "base/containers/map.h"
#include "oob/oob.h"
#include "sim.h"

struct member_rail {
    struct list node;
    struct member *member;
    rh_peer peer;
    struct path path;
    struct socket *socket;
};

struct member_parcel {
    struct list node;
    rh_peer origin;
    struct blob *user_message;
};

/* How often an answer has come, and the last. */
struct answer {
    int count;
    rh_status status;
    nanos at;
    char *text;
};

/* A data plane that takes the place of the empty rails. */
struct member_tenant {
    void (*rail_ready)(struct member_tenant *tenant, rh_peer peer, struct channel *channel);
    void (*peer_gone)(struct member_tenant *tenant, rh_peer peer, const rh_error *why);
    void (*descriptors_short)(struct member_tenant *tenant);
};

struct member {
    struct sim *sim;
    struct sim_host *host;
    struct platform *process;
    struct settings settings;
    struct logger log;
    struct oob *oob; /* NULL if it could not open, and once it has ended */
    struct sim_event chores;
    struct member_tenant *tenant; /* or NULL */

    struct answer opened, joined, fenced, left, warned, dead_path, stalled;
    struct answer found; /* its text is the value */
    uint64_t version;
    struct answer gone;
    struct map final_statuses; /* by peer */
    struct list rails;
    struct map railed; /* peers that there has been a rail to */

    struct answer met, done;
    rh_peer met_peer, done_peer;
    int failures; /* among those that are done */
    int sockets;  /* each is closed at once */
    struct list parcels;
    size_t parcel_count;

    uint64_t follower; /* and the id of its request */
    struct sim_event next_listing;
    struct map view; /* versions, by name */
    int views;       /* whole listings */
    size_t removals; /* from the view */
};

/* `settings` is a list such as "rank=1 size=2". It has a key unless that sets another, or says "keyless". */
struct member *member_open(struct sim *sim, struct sim_host *host, size_t descriptors, const char *settings);

/* Ends the process, as a crash would, but keeps its notes. One that has left ends by itself. */
void member_kill(struct member *member);
void member_free(struct member *member);

void member_stop(struct member *member, bool stopped);
void member_want(struct member *member, rh_peer peer);

/* Sends a user message whose bytes follow from its tag and length. */
void member_send(struct member *member, rh_peer peer, uint64_t tag, size_t length);

/* Takes the oldest user message and checks its bytes. Gives its origin, or RH_ANY_PEER if there is none. */
rh_peer member_take(struct member *member, uint64_t *tag, size_t *length);

/* Keeps `view` current from now on. The second gives a name's version there, or 0. */
void member_follow(struct member *member, const char *prefix);
uint64_t member_sees(const struct member *member, const char *name);

/* RH_OK if there has been none. */
rh_status member_verdict(const struct member *member, rh_peer peer);

/* A NULL device counts all. */
int member_rails(const struct member *member, rh_peer peer, const char *device);

bool answer_says(const struct answer *answer, const char *words);
