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
 * Numbers are big-endian. */
#pragma once

#include <rdma/fabric.h>
#include <stdbool.h>

enum { NAME_IDENTITY_SIZE = 12, NAME_JOB_MAX = 32, NAME_URI_MAX = 512 };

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

/* Returns false if the bytes are not a valid name. */
bool name_uri(const struct name *name, char uri[NAME_URI_MAX]);
