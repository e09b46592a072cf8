/* Changes one field, at any depth, of any protobuf-c message. Bytes changed at random would hardly ever get
 * past the library's decoder, to the code that believes what a message says. */
#pragma once

#include "base/cursor.h"

#include <protobuf-c/protobuf-c.h>

/* The input says which field, and how. It takes over the message, and gives one that the decoder could have.
 */
ProtobufCMessage *spoil(ProtobufCMessage *message, struct cursor *input);

__typeof__(protobuf_c_message_unpack) __real_protobuf_c_message_unpack, __wrap_protobuf_c_message_unpack;
