/* The TLS records of one socket: those that have come, and those that have yet to leave. Many go by one
 * system call, and only whole ones are given out. For base/tls/tls.c. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

/* What is sent or received at once, roughly. */
enum { RECORDS_BATCH = 240 << 10 };

/* It grows with use. */
struct spool {
    uint8_t *bytes;
    size_t start;
    size_t end;
    size_t capacity;
};

/* All zeros but `fd` is empty. */
struct records {
    int fd;
    struct spool in;
    struct spool out;
};

void records_free(struct records *records);

/* Frees the spools that are empty. */
void records_trim(struct records *records);

bool records_have_whole(const struct records *records);

/* The next whole record, or nothing. It lasts until records_receive() or records_trim(). */
struct iovec records_take(struct records *records);

/* One read, for when there is no whole record. Gives what channel_read() would. */
ssize_t records_receive(struct records *records);

/* Whether that read has shown that the socket had no more. */
static inline bool records_drained_socket(const struct records *records)
{
    return records->in.end < records->in.capacity;
}

/* Where up to `length` more outgoing bytes can go, or NULL if memory ran out. Then add them to out.end. */
uint8_t *records_room(struct records *records, size_t length);

/* 0 once all have left, or a negated errno. */
int records_send(struct records *records);
