/* A user message is a control message of the application's. It travels as its tag and then its bytes. Any
 * thread may make one and pass it on whole. */
#pragma once

#include "base/cursor.h"
#include "oob/core/blob.h"

enum { USER_MESSAGE_HEADER = 8, USER_MESSAGE_MAX = 16 * 1024 * 1024 };

/* NULL if memory ran out. */
static inline struct blob *user_message_new(uint64_t tag, size_t length)
{
    struct blob *message = blob_new(USER_MESSAGE_HEADER + length);
    struct cursor cursor = cursor_over(message ? message->bytes : NULL, USER_MESSAGE_HEADER);
    if (message)
        cursor_put(&cursor, tag, USER_MESSAGE_HEADER);
    return message;
}

static inline uint64_t user_message_tag(const struct blob *message)
{
    struct cursor cursor = cursor_over(message->bytes, USER_MESSAGE_HEADER);
    return cursor_get(&cursor, USER_MESSAGE_HEADER);
}

static inline uint8_t *user_message_data(struct blob *message)
{
    return message->bytes + USER_MESSAGE_HEADER;
}

static inline size_t user_message_length(const struct blob *message)
{
    return message->length - USER_MESSAGE_HEADER;
}
