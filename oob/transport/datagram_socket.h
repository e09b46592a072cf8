/* What takes datagrams to any number of peers and promises nothing: a UDP socket, or an InfiniBand queue pair
 * of the Unreliable Datagram kind. The platform makes it, and its rules hold here too. */
#pragma once

#include "oob/naming/ib_address.h"

/* The way to one peer. UDP uses the first three, and UD the last. */
struct track {
    struct address remote;
    struct address local; /* or no address, to leave it to the routing table */
    uint32_t device;      /* or 0 for the same */
    struct fabric_address fabric;
};

struct datagram {
    struct track track; /* back to the sender */
    uint8_t *bytes;     /* they may be written to, and last until the next receive() */
    size_t length;
    int error; /* if not 0, this is the start of one of our own, which the network has returned */
};

struct carrier {
    const struct carrier_calls *calls;
    size_t mtu;
    struct fabric_address fabric; /* its own, if it is UD */

    /* Set by the owner. It comes for as long as there is something to receive. */
    void (*ready)(void *owner);
    void *owner;
};

struct carrier_calls {
    /* Fails only if the datagram can never get there. One for which there is no room is just lost. */
    int (*send)(struct carrier *carrier, const struct track *track, const uint8_t *bytes, size_t length);

    /* False if there is none. */
    bool (*receive)(struct carrier *carrier, struct datagram *datagram);

    /* Keeps whatever it takes to send on a track, until it is released as often. Both may be NULL. */
    int (*hold)(struct carrier *carrier, const struct track *track);
    void (*release)(struct carrier *carrier, const struct track *track);

    void (*close)(struct carrier *carrier);
};
