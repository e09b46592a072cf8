/* Bytes that do not change once written, shared by counting references. All references to one blob stay on
 * one thread. */
#pragma once

#include <protobuf-c/protobuf-c.h>

struct blob {
    size_t references;
    size_t length;
    uint8_t bytes[];
};

/* These give one reference, or NULL if memory ran out. */
struct blob *blob_new(size_t length);
struct blob *blob_copy(const void *bytes, size_t length);
struct blob *blob_pack(const ProtobufCMessage *message);

struct blob *blob_hold(struct blob *blob);

/* Does nothing for NULL. */
void blob_release(struct blob *blob);
