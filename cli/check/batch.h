/* These functions choose the bytes and address of each payload, and check that it arrives exactly once. */
#pragma once

#include "cli/check/checker.h"

/* Returns the pattern for payloads of up to `largest` bytes, or NULL. The caller frees it. */
uint8_t *pattern_create(size_t largest);
size_t pattern_size(size_t largest);

struct payload {
    const uint8_t *bytes; /* This points into the pattern. */
    size_t length;
};

/* Starts the pairing's next step: a batch of as many payloads as fit, up to `most`. */
void batch_begin(struct checker *checker, const char *name, unsigned most, size_t largest, bool shaped);

struct payload batch_outgoing(const struct checker *checker, unsigned number);
struct payload batch_incoming(const struct checker *checker, unsigned number);

/* Lays out `length` bytes at place `index` of an arena. `turn` picks the shape, if the batch has shapes. */
void batch_place(const struct checker *checker, struct buffer *buffer, uint8_t *arena, unsigned index,
                 unsigned turn, size_t length);

/* Copies a payload to the send arena. Sending straight from the pattern would hide a library that reads a
 * buffer after the send has completed. */
struct buffer *batch_pack(struct checker *checker, unsigned number);

/* Both record an arrival. The first is for payloads that must arrive in order. */
void batch_check_order(struct checker *checker, unsigned number);
void batch_accept(struct checker *checker, unsigned number, const struct buffer *buffer, size_t length);

/* Counts the payloads that never arrived, and returns true. */
bool batch_end(struct checker *checker);

/* The end marker is an empty message that follows a batch's last payload. */
bool batch_send_end(struct checker *checker);
bool batch_await_end(struct checker *checker);

/* Waits for every outgoing buffer that has a request. */
bool batch_await_sent(struct checker *checker);
