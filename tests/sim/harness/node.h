/* A simulated process that runs both planes. It joins them as the runtime does: the control plane calls the
 * data plane at once, and is called back a little later. */
#pragma once

#include "dataplane/dataplane.h"
#include "member.h"

struct node {
    struct member_tenant tenant;
    struct member *member;
    struct sim *sim;
    int rank;
    struct dataplane dp;
    bool ended;
    rh_error departure; /* what leaving came to */

    /* For the test to set. */
    size_t window;     /* the most for a new rail */
    bool resets_rails; /* as a firewall might, before any frame gets in or out */
    void (*heed)(void *user, struct node *node);
    void *user;

    uint64_t news_heeded;
    struct list errands;
    struct sim_event errands_due;
    struct sim_event tick;
    struct sim_event push;
};

/* Gives a member that has joined its job a data plane. */
struct node *node_open(struct member *member);

/* Ends the process, as a crash would. */
void node_kill(struct node *node);

/* Comes before the member is freed. */
void node_free(struct node *node);

/* Delivers what was sent, leaves the job, and ends. */
void node_leave(struct node *node);

bool node_is_running(const struct node *node);

/* These go around every batch of calls to the data plane. The second calls `heed` if there is news. */
struct dataplane *node_enter(struct node *node);
void node_settle(struct node *node);

/* Writes the state of every endpoint into the trace. */
void node_dump(struct node *node);

/* A link over a simulated connection that was handed over. */
struct link *node_link(struct node *node, const struct channel *channel);
