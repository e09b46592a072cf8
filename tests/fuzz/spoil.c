#include "spoil.h"

#include "fuzz.h"

#include <protobuf-c/protobuf-c.h>

__typeof__(protobuf_c_message_unpack) __real_protobuf_c_message_unpack, __wrap_protobuf_c_message_unpack;
__typeof__(protobuf_c_message_pack) __real_protobuf_c_message_pack, __wrap_protobuf_c_message_pack;

enum { FIELD_MAX = 300, SMALL = 0x80 };
enum how { SET, DESCEND, REMOVE, SET_ALONE, HOWS };

static void *member_at(ProtobufCMessage *message, size_t offset)
{
    return (char *)message + offset;
}

static const ProtobufCFieldDescriptor *pick_field(ProtobufCMessage *message, uint64_t choice)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;
    const ProtobufCFieldDescriptor *field = &type->fields[choice % type->n_fields];
    if (!(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) || choice >= SMALL)
        return field;
    uint32_t present = *(uint32_t *)member_at(message, field->quantifier_offset);
    return present ? protobuf_c_message_descriptor_get_field(type, present) : field;
}

/* Where the message in this field is, or the last of several; NULL if there is none. */
static ProtobufCMessage **find_inner(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
    void *quantifier = member_at(message, field->quantifier_offset);
    ProtobufCMessage **inner = member_at(message, field->offset);
    if (field->type != PROTOBUF_C_TYPE_MESSAGE)
        return NULL;
    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        return *(size_t *)quantifier ? *(ProtobufCMessage ***)inner + *(size_t *)quantifier - 1 : NULL;
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF && *(uint32_t *)quantifier != field->id)
        return NULL;
    return *inner ? inner : NULL;
}

static void put_varint(struct cursor *out, uint64_t value)
{
    for (; value >= SMALL; value >>= 7)
        cursor_put(out, value | SMALL, 1);
    cursor_put(out, value, 1);
}

static uint64_t take_number(struct cursor *input)
{
    uint64_t first = cursor_get(input, 1);
    return first < SMALL ? first % 8 : first == UINT8_MAX ? UINT64_MAX : cursor_get(input, 1 + first % 8);
}

static void put_field(struct cursor *out, const ProtobufCFieldDescriptor *field, struct cursor *input)
{
    ProtobufCType type = field->type;
    if (type == PROTOBUF_C_TYPE_STRING || type == PROTOBUF_C_TYPE_BYTES || type == PROTOBUF_C_TYPE_MESSAGE) {
        size_t length = cursor_get(input, 1);
        length = length < input->left ? length : input->left;
        put_varint(out, field->id << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
        put_varint(out, length);
        cursor_put_bytes(out, cursor_skip(input, length), length);
    } else if (type == PROTOBUF_C_TYPE_FIXED64) {
        put_varint(out, field->id << 3 | PROTOBUF_C_WIRE_TYPE_64BIT);
        cursor_put(out, take_number(input), 8);
    } else {
        put_varint(out, field->id << 3 | PROTOBUF_C_WIRE_TYPE_VARINT);
        put_varint(out, take_number(input));
    }
}

/* Of two values for a field, the decoder takes the later. */
static ProtobufCMessage *set_field(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                                   bool alone, struct cursor *input)
{
    uint8_t *packed = malloc(protobuf_c_message_get_packed_size(message) + FIELD_MAX);
    REQUIRE(packed);
    size_t length = alone ? 0 : protobuf_c_message_pack(message, packed);
    struct cursor out = cursor_over(packed + length, FIELD_MAX);
    put_field(&out, field, input);
    ProtobufCMessage *spoilt =
        __real_protobuf_c_message_unpack(message->descriptor, NULL, (size_t)(out.at - packed), packed);
    free(packed);
    if (!spoilt)
        return message;
    protobuf_c_message_free_unpacked(message, NULL);
    return spoilt;
}

static ProtobufCMessage *spoil(ProtobufCMessage *message, struct cursor *input)
{
    if (!message->descriptor->n_fields)
        return message;
    const ProtobufCFieldDescriptor *field = pick_field(message, cursor_get(input, 1));
    enum how how = (enum how)(cursor_get(input, 1) % HOWS);
    ProtobufCMessage **inner = find_inner(message, field);
    bool optional =
        field->label != PROTOBUF_C_LABEL_REPEATED && !(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF);
    if (inner && how == REMOVE && optional) {
        protobuf_c_message_free_unpacked(*inner, NULL);
        *inner = NULL;
    } else if (inner && how != SET_ALONE) {
        *inner = spoil(*inner, input);
    } else {
        return set_field(message, field, how == SET_ALONE, input);
    }
    return message;
}

static struct cursor steps;
static uint64_t to_pass;

/* What is unpacked where it was just packed is a process's own copy, which no peer can alter. */
static const uint8_t *last_packed;

size_t __wrap_protobuf_c_message_pack(const ProtobufCMessage *message, uint8_t *bytes)
{
    last_packed = bytes;
    return __real_protobuf_c_message_pack(message, bytes);
}

ProtobufCMessage *__wrap_protobuf_c_message_unpack(const ProtobufCMessageDescriptor *type,
                                                   ProtobufCAllocator *allocator, size_t length,
                                                   const uint8_t *bytes)
{
    ProtobufCMessage *message = __real_protobuf_c_message_unpack(type, allocator, length, bytes);
    if (bytes == last_packed)
        return message;
    for (; message && steps.left && !steps.failed && to_pass == 0; to_pass = cursor_get(&steps, 1))
        message = spoil(message, &steps);
    to_pass--;
    return message;
}

void spoil_by(const uint8_t *bytes, size_t length)
{
    steps = cursor_over(bytes, length);
    to_pass = cursor_get(&steps, 1);
}
