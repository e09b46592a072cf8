/* The memory under a ring: made without a name, so that nothing outlasts its two users, and passed over a
 * Unix socket. These return 0 or a negated errno, and keep no descriptor. */
#pragma once

#include "dataplane/link/shm/ring.h"

/* Makes an outgoing ring and sends it. `secret` must stay where it is, and not be 0. */
int mapping_send(int socket, size_t capacity, const uint64_t *secret, struct ring *ring);

/* Gives -EAGAIN if the other side's has yet to come, and -ECONNRESET if it never will. */
int mapping_receive(int socket, struct ring *ring);

/* Does nothing for a ring without memory. */
void mapping_free(struct ring *ring);

/* ---- The parts, which also serve shared_memory.h ---- */

/* Gives the descriptor of a file of zeros, whose length is sealed. */
int mapping_make_file(const char *name, size_t length);

/* 0 unless it is such a file. */
size_t mapping_sealed_size(int fd);

/* Sends one byte, with a descriptor. */
int mapping_pass(int socket, int fd);

/* Reads and drops at most so many bytes. `*fd` gets the descriptor that came with them, or a negated errno.
 */
int mapping_read(int socket, size_t most, int *fd);
