/* A datagram socket sends to any number of peers and promises nothing. It is a UDP socket, or an InfiniBand
 * queue pair of the Unreliable Datagram kind. The platform makes it, and its rules hold here too. */
#pragma once

#include "oob/naming/ib_address.h"

/* The path to one peer. UDP uses the first three, and UD the last. */
struct datagram_path {
    struct address remote;
    struct address local; /* or no address, to leave it to the routing table */
    uint32_t device;      /* or 0 for the same */
    struct ib_address ib;
};

struct datagram {
    struct datagram_path path; /* back to the sender */
    uint8_t *bytes;            /* they may be written to, and last until the next receive() */
    size_t length;
    int error; /* if not 0, this is the start of one of our own, which the network has returned */
};

struct datagram_socket {
    const struct datagram_socket_calls *calls;
    size_t mtu;
    struct ib_address ib; /* its own, if it is UD */

    /* Set by the owner. It comes for as long as there is something to receive. */
    void (*ready)(void *owner);
    void *owner;
};

struct datagram_socket_calls {
    /* Fails only if the datagram can never get there. One for which there is no room is just lost. */
    int (*send)(struct datagram_socket *socket, const struct datagram_path *path, const uint8_t *bytes,
                size_t length);

    /* False if there is none. */
    bool (*receive)(struct datagram_socket *socket, struct datagram *datagram);

    /* Keeps whatever it takes to send on a path, until it is released as often. Both may be NULL. */
    int (*hold)(struct datagram_socket *socket, const struct datagram_path *path);
    void (*release)(struct datagram_socket *socket, const struct datagram_path *path);

    void (*close)(struct datagram_socket *socket);
};
