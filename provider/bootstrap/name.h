/* Applications exchange an endpoint's name, which is a Railhead URI packed into the 64 bytes that they have
 * room for. It holds up to ten addresses, and a peer learns any others when they meet. Any thread may use
 * these.
 *
 *   1 byte    the version, 1
 *   4 bytes   the launcher's rank of the process, or all ones; it serves only to make messages readable
 *   7 bytes   random
 *   then, up to a zero or the end, for each address:
 *   1 byte    its length; plus 0x40 if it is a host's name; plus 0x80 if its port is not that of the last
 *   the address, and any port in 2 bytes
 *
 * Numbers are big-endian. A name that is made from a node and a service has zeros for the rank and the random
 * bytes, and one address, which may be a wildcard or lack a port. */
#pragma once

#include <rdma/fabric.h>
#include <stdbool.h>
#include <sys/socket.h>

enum { NAME_IDENTITY_SIZE = 12, NAME_JOB_MAX = 32, NAME_HOST_MAX = 64, NAME_URI_MAX = 512 };

struct name {
    uint8_t bytes[FI_NAME_MAX];
};

/* Makes a new identity, without addresses. `rank` is negative if there is none. Returns false and sets
 * errno on failure. */
bool name_generate(struct name *name, long rank);

/* Adds as many of a URI's addresses as fit. Returns false if none does. */
bool name_add_addresses(struct name *name, const char *uri);

/* Gives the name of the job whose only process is this endpoint, such as rank3-9f2c1a7b44d0e1. */
void name_job(const struct name *name, char job[NAME_JOB_MAX]);

/* Recovers the identity, but no addresses, from a process's name. */
bool name_from_process(struct name *name, const char *process);

/* These make a name without an identity. The first works like getaddrinfo(). */
bool name_resolve(struct name *name, const char *node, const char *service, int flags, int family);
bool name_from_socket(struct name *name, const struct sockaddr *address, socklen_t length);
bool name_has_identity(const struct name *name);

struct name_location {
    char host[NAME_HOST_MAX];
    uint16_t port; /* This may be 0. */
    bool is_wildcard;
};

/* Gives one of the addresses. Returns false beyond the last, or if the bytes are no name. */
bool name_location(const struct name *name, size_t index, struct name_location *location);

/* Returns false if the bytes are not a name that can be dialled. One without an identity gives host:port. */
bool name_uri(const struct name *name, char uri[NAME_URI_MAX]);
