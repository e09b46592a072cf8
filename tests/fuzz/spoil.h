/* Changes fields, at any depth, of the protobuf-c messages that the program decodes. Bytes changed at random
 * would hardly ever get past the decoder, to the code that believes what a message says. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The bytes are a list of steps: how many messages to let pass, and then how to spoil the next. */
void spoil_by(const uint8_t *bytes, size_t length);
