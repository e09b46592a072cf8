/* An endpoint's name, which applications exchange: a Railhead URI packed into the 64 bytes that they have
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
 * Numbers are big-endian. */
#pragma once

#include <rdma/fabric.h>
#include <stdbool.h>

enum { NAME_IDENTITY_SIZE = 12, NAME_JOB_MAX = 32, NAME_URI_MAX = 512 };

struct name {
    uint8_t bytes[FI_NAME_MAX];
};

/* A new identity, without addresses. `rank` is negative if there is none. False with errno on failure. */
bool name_invent(struct name *name, long rank);

/* Takes from a URI as many addresses as fit. False if none does. */
bool name_add_addresses(struct name *name, const char *uri);

/* The job whose only process is this endpoint, such as rank3-9f2c1a7b44d0e1. */
void name_job(const struct name *name, char job[NAME_JOB_MAX]);

/* The inverse, from a process's name. It fills in only the identity. */
bool name_from_process(struct name *name, const char *process);

/* False if the bytes are no name. */
bool name_uri(const struct name *name, char uri[NAME_URI_MAX]);
