/* The batch under way: which bytes each parcel has, where it lies, and whether it came exactly once. */
#pragma once

#include "cli/check/checker.h"

/* The book for payloads up to `largest`, or NULL. The caller frees it. */
uint8_t *pattern_create(size_t largest);
size_t pattern_size(size_t largest);

struct payload {
    const uint8_t *bytes; /* in the book */
    size_t length;
};

/* Takes the visit's next step. The batch has as many parcels as fit, and at most `most`. */
void batch_begin(struct checker *checker, const char *name, unsigned most, size_t largest, bool shaped);

struct payload batch_outgoing(const struct checker *checker, unsigned number);
struct payload batch_incoming(const struct checker *checker, unsigned number);

/* Lays out `length` bytes at place `index` of an arena. `turn` picks the shape, if the batch has shapes. */
void batch_place(const struct checker *checker, struct buffer *buffer, uint8_t *arena, unsigned index,
                 unsigned turn, size_t length);

/* A slot of the outbox that holds an outgoing parcel. Sending straight from the book would hide a library
 * that reads a buffer after it has given it back. */
struct buffer *batch_pack(struct checker *checker, unsigned number);

/* Each notes an arrival. The first is for parcels that must come in order. */
void batch_check_order(struct checker *checker, unsigned number);
void batch_accept(struct checker *checker, unsigned number, const struct buffer *buffer, size_t length);

/* Counts the parcels that never came. Always true. */
bool batch_end(struct checker *checker);

/* The empty message that follows a batch's last parcel, and shows that no more will come. */
bool batch_send_end(struct checker *checker);
bool batch_await_end(struct checker *checker);

/* Waits for every outgoing slot that has a request. */
bool batch_await_sent(struct checker *checker);
