/* Long payloads between two processes on one host, copied once, by cross-memory attach.
 *
 * The writer passes their addresses through its ring, and the reader fetches the bytes. No process ever
 * writes into another, so the data plane may give a buffer back between any two reads, as with a socket. */
#pragma once

#include "dataplane/link/shm/ring.h"

#include <sys/types.h>

/* Below these, the system call and pinning the pages cost more than a second copy. */
enum { CMA_SHORTEST = 32 << 10, CMA_SHORTEST_PIECE = 16 << 10 };

/* The process at the other end. */
struct cma_peer {
    pid_t pid; /* 0 unless its memory can be read */
    uint64_t secret;
    uint64_t secret_address;
};

/* Tries to read the secret of the ring's writer, who is at the other end of `socket`. If that works, the
 * writer may use CMA. */
void cma_prove(struct cma_peer *cma_peer, struct ring *incoming, int socket);

/* Passes the address of a piece, or gives false if the ring is full. The writer takes the piece's page faults
 * itself, since a program may serve them (userfaultfd), and the reader must not wait for that. */
bool cma_make(struct ring *outgoing, struct iovec piece);

/* Fills `to` from the addresses at the front of the ring. Returns 0 or a negated errno, which is -EFAULT for
 * memory that cannot be read this way. What a failed fetch has copied may be from memory that the writer had
 * taken back, so it is wiped. */
int cma_fetch(const struct cma_peer *cma_peer, struct ring *incoming, struct iov_iter *to);
