/* The sealed records between a TLS session and its socket. OpenSSL alone would make a system call for each
 * record that it writes, and two for each that it reads; here many go by one. Its writes never block, and it
 * sees only records that have come whole. For base/tls.c. */
#pragma once

#include <openssl/bio.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* What is sent or received at once, roughly. */
enum { RECORDS_BATCH = 240 << 10 };

/* It grows with use. */
struct spool {
    uint8_t *bytes;
    size_t start;
    size_t end;
    size_t capacity;
};

struct records {
    int fd;
    BIO_METHOD *method;
    struct spool in;
    struct spool out;
    size_t unread; /* of the record that OpenSSL has begun */
    bool starved;  /* OpenSSL has asked for one that is not there */
};

/* The BIO must be freed before records_free(), which follows even a failure. NULL if memory ran out. */
BIO *records_open(struct records *records, int fd);
void records_free(struct records *records);

/* Frees the spools that are empty. */
void records_trim(struct records *records);

bool records_have_whole(const struct records *records);

/* One read, for when there is no whole record. Gives what channel_read() would. */
ssize_t records_receive(struct records *records);

/* Whether that read has shown that the socket had no more. */
static inline bool records_drained_socket(const struct records *records)
{
    return records->in.end < records->in.capacity;
}

/* 0 once all have left, or a negated errno. */
int records_send(struct records *records);
