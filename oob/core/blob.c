#include "oob/core/blob.h"

#include <stdlib.h>
#include <string.h>

struct blob *blob_new(size_t length)
{
    struct blob *blob = malloc(sizeof *blob + length);
    if (blob)
        *blob = (struct blob){.references = 1, .length = length};
    return blob;
}

struct blob *blob_copy(const void *bytes, size_t length)
{
    struct blob *blob = blob_new(length);
    if (blob && length)
        memcpy(blob->bytes, bytes, length);
    return blob;
}

struct blob *blob_pack(const ProtobufCMessage *message)
{
    struct blob *blob = blob_new(protobuf_c_message_get_packed_size(message));
    if (blob)
        protobuf_c_message_pack(message, blob->bytes);
    return blob;
}

struct blob *blob_hold(struct blob *blob)
{
    blob->references++;
    return blob;
}

void blob_release(struct blob *blob)
{
    if (blob && --blob->references == 0)
        free(blob);
}
