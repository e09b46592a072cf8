/* The TLS records of one socket: those that have come, and those that have yet to leave. Many go by one
 * system call, and only whole ones are given out. For base/tls/tls.c. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

/* What is sent or received at once, roughly. */
enum { RECORD_IO_BATCH = 240 << 10 };

/* It grows with use. */
struct record_buffer {
    uint8_t *bytes;
    size_t start;
    size_t end;
    size_t capacity;
};

/* Empty buffers that several sessions share, under one lock. A session then holds a buffer only while that
 * has bytes in it, and still need not allocate. All zeros is empty. */
struct record_spares {
    struct record_buffer in;
    struct record_buffer out;
};

void record_spares_free(struct record_spares *spares);

/* All zeros but `fd` is empty. */
struct record_io {
    int fd;
    struct record_buffer in;
    struct record_buffer out;
    struct record_spares *spares; /* or NULL */
};

void record_io_free(struct record_io *io);

/* Gives up the buffers that are empty. */
void record_io_trim(struct record_io *io);

bool record_io_have_whole(const struct record_io *io);

/* The next whole record, or nothing. It lasts until record_io_receive() or record_io_trim(). */
struct iovec record_io_take(struct record_io *io);

/* One read, for when there is no whole record. Gives what channel_read() would. */
ssize_t record_io_receive(struct record_io *io);

/* Whether that read has shown that the socket had no more. */
static inline bool record_io_drained_socket(const struct record_io *io)
{
    return io->in.end < io->in.capacity;
}

/* Where up to `length` more outgoing bytes can go, or NULL if memory ran out. Then add them to out.end. */
uint8_t *record_io_room(struct record_io *io, size_t length);

/* 0 once all have left, or a negated errno. */
int record_io_send(struct record_io *io);
