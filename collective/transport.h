/* All that teams need from the process around them. The runtime provides it with the data plane, and the
 * simulator with a model. None of these functions blocks or calls back in. */
#pragma once

#include "proto/team.pb-c.h"

#include <railhead.h>
#include <stdbool.h>

struct lane;

/* What is known of a member. Knowledge only moves down this list. */
enum condition {
    MEMBER_WELL,
    MEMBER_DOUBTED,     /* another member cannot reach it */
    MEMBER_UNREACHABLE, /* this process cannot, and has given it up; from here on a member is not trusted */
    MEMBER_EXCLUDED,    /* it takes no further part */
    MEMBER_EXPELLED,
    MEMBER_FENCED, /* expelled, and sure to learn that before anything else */
    MEMBER_LEFT,   /* from here on a member has ended */
    MEMBER_DEAD,

    PEER_HAS_EXPELLED_US, /* only the transport says this */
};

/* A transfer that goes on after its call. The driver later passes its lane to teams_end_transfer(). */
#define TRANSFER_PENDING RH_TIMEOUT

/* The messages of one peer with one tag match receives in order. */
struct transfer {
    struct lane *lane; /* NULL for a receive that only keeps a watch on its peer */
    rh_peer peer;
    uint64_t tag;
    void *data;
    size_t length;
    const uint64_t *header; /* optional, for a send: this goes before the data */
};

struct transport {
    void *user;

    /* These give RH_OK if the transfer is done, TRANSFER_PENDING, or a failure. */
    rh_status (*send)(void *user, const struct transfer *transfer);
    rh_status (*receive)(void *user, const struct transfer *transfer);

    /* Finds the number of the process with this URI, or leaves `*peer` alone. It counts as a transfer. */
    rh_status (*resolve)(void *user, struct lane *lane, const char *uri, rh_peer *peer);

    /* For the tags that equal `tag` in the bits of `mask`: hastens the end of all transfers, and drops the
     * messages that no receive has matched. */
    void (*cancel)(void *user, uint64_t tag, uint64_t mask);

    /* Notices to one peer arrive in order, unless it is gone first. */
    void (*notify)(void *user, rh_peer peer, const Team__Notice *notice);

    /* Fills `why`, which may be NULL, unless the peer is well. */
    enum condition (*condition)(void *user, rh_peer peer, rh_error *why);

    /* Gives up a peer: at once if it is MEMBER_DEAD, and after an attempt to tell it if it is
     * MEMBER_EXPELLED. One that is MEMBER_EXCLUDED is given up only if it stops answering while transfers
     * with it are pending. teams_review_peers() follows. */
    void (*give_up)(void *user, rh_peer peer, enum condition condition);

    /* Has the job go on without an expelled peer. */
    void (*drop_from_job)(void *user, rh_peer peer);

    /* Reports the end of an operation. `why` is NULL for success. */
    void (*complete)(void *user, void *owner, uint64_t number, const rh_error *why);
};
