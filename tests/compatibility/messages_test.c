/* Every protobuf message is found by reflection, and is encoded with each field alone. A field is known by
 * the numbers that lead to it: 1.7.2 is field 2 of the message in field 7 of the first outermost message. */
#include "proto/control.pb-c.h"
#include "proto/directory.pb-c.h"
#include "proto/rdma.pb-c.h"
#include "proto/status.pb-c.h"
#include "proto/team.pb-c.h"
#include "specimen.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PATH_LENGTH = 64, REPEATS = 2 };

struct sample {
    const void *value;
    size_t size;
};

/* Samples are large and negative, so that another width, sign or byte order shows. The caller makes a
 * message's. */
static struct sample sample_of(ProtobufCType type)
{
    static const char *const text = "caf\xc3\xa9";
    static const ProtobufCBinaryData data = {3, (uint8_t *)"\x00\x01\xff"};
    static const uint32_t narrow = 0xf4030201;
    static const uint64_t wide = 0xf807060504030201;
    static const uint32_t one = 1;
    switch (type) {
    case PROTOBUF_C_TYPE_STRING:
        return (struct sample){&text, sizeof text};
    case PROTOBUF_C_TYPE_BYTES:
        return (struct sample){&data, sizeof data};
    case PROTOBUF_C_TYPE_BOOL:
    case PROTOBUF_C_TYPE_ENUM:
        return (struct sample){&one, sizeof one};
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_SFIXED64:
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
    case PROTOBUF_C_TYPE_DOUBLE:
        return (struct sample){&wide, sizeof wide};
    default:
        return (struct sample){&narrow, sizeof narrow};
    }
}

static bool is_sample(ProtobufCType type, struct sample sample, const void *value)
{
    if (type == PROTOBUF_C_TYPE_STRING)
        return !strcmp(*(char *const *)value, *(char *const *)sample.value);
    if (type == PROTOBUF_C_TYPE_MESSAGE)
        return *(void *const *)value != NULL;
    if (type != PROTOBUF_C_TYPE_BYTES)
        return !memcmp(value, sample.value, sample.size);
    const ProtobufCBinaryData *one = value;
    const ProtobufCBinaryData *other = sample.value;
    return one->len == other->len && !memcmp(one->data, other->data, one->len);
}

static void *new_message(const ProtobufCMessageDescriptor *descriptor)
{
    void *message = malloc(descriptor->sizeof_message);
    assert_non_null(message);
    protobuf_c_message_init(descriptor, message);
    return message;
}

static void set_field(char *message, const ProtobufCFieldDescriptor *field, struct sample sample, char *items)
{
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
        memcpy(message + field->quantifier_offset, &field->id, sizeof field->id);
    if (field->label != PROTOBUF_C_LABEL_REPEATED) {
        memcpy(message + field->offset, sample.value, sample.size);
        return;
    }
    for (size_t i = 0; i < REPEATS; i++)
        memcpy(items + i * sample.size, sample.value, sample.size);
    memcpy(message + field->offset, &items, sizeof items);
    memcpy(message + field->quantifier_offset, &(size_t){REPEATS}, sizeof(size_t));
}

static const void *last_value(const char *message, const ProtobufCFieldDescriptor *field, size_t size)
{
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return message + field->offset;
    assert_memory_equal(message + field->quantifier_offset, &(size_t){REPEATS}, sizeof(size_t));
    const char *items;
    memcpy(&items, message + field->offset, sizeof items);
    return items + (REPEATS - 1) * size;
}

static void check_field(const ProtobufCMessageDescriptor *descriptor, const ProtobufCFieldDescriptor *field,
                        const char *path)
{
    const ProtobufCMessageDescriptor *type =
        field->type == PROTOBUF_C_TYPE_MESSAGE ? field->descriptor : NULL;
    void *inner = type ? new_message(type) : NULL;
    struct sample sample = type ? (struct sample){&inner, sizeof inner} : sample_of(field->type);
    void *message = new_message(descriptor);
    ProtobufCBinaryData items[REPEATS];
    set_field(message, field, sample, (char *)items);

    uint8_t bytes[64];
    size_t length = protobuf_c_message_pack(message, bytes);
    const uint8_t *stored = specimen(bytes, length, "%s", path);
    ProtobufCMessage *decoded = protobuf_c_message_unpack(descriptor, NULL, length, stored);
    assert_non_null(decoded);
    assert_true(is_sample(field->type, sample, last_value((char *)decoded, field, sample.size)));
    protobuf_c_message_free_unpacked(decoded, NULL);
    free(message);
    free(inner);
}

static void check_enum(const ProtobufCEnumDescriptor *descriptor, const char *path)
{
    for (unsigned i = 0; i < descriptor->n_values; i++) {
        assert_in_range(descriptor->values[i].value, 0, UINT8_MAX);
        specimen(&(uint8_t){(uint8_t)descriptor->values[i].value}, 1, "%s=%d", path,
                 descriptor->values[i].value);
    }
}

static void check_message(const ProtobufCMessageDescriptor *descriptor, const char *path)
{
    /* renew.sh reads these lines, to find a message that is not checked. */
    if (getenv("RENEW"))
        printf("checked %s\n", descriptor->short_name);

    /* A later release might send field 1000. */
    ProtobufCMessage *decoded =
        protobuf_c_message_unpack(descriptor, NULL, 3, (const uint8_t *)"\xc0\x3e\x01");
    assert_non_null(decoded);
    protobuf_c_message_free_unpacked(decoded, NULL);

    const ProtobufCFieldDescriptor *end = descriptor->fields + descriptor->n_fields;
    for (const ProtobufCFieldDescriptor *field = descriptor->fields; field < end; field++) {
        char inner[PATH_LENGTH];
        assert_true(snprintf(inner, sizeof inner, "%s.%u", path, field->id) < PATH_LENGTH);
        check_field(descriptor, field, inner);
        if (field->type == PROTOBUF_C_TYPE_MESSAGE)
            check_message(field->descriptor, inner);
        else if (field->type == PROTOBUF_C_TYPE_ENUM)
            check_enum(field->descriptor, inner);
    }
}

static void every_message_and_field_is_as_stored(void **state)
{
    (void)state;
    const ProtobufCMessageDescriptor *const outermost[] = {
        &wire__hello__descriptor,     &wire__answer__descriptor,     &wire__message__descriptor,
        &wire__routed__descriptor,    &status__question__descriptor, &status__update__descriptor,
        &status__report__descriptor,  &team__notice__descriptor,     &wire__names__descriptor,
        &record__value__descriptor,   &record__member__descriptor,   &record__server__descriptor,
        &record__horizon__descriptor, &rdma__setup__descriptor,
    };
    for (size_t i = 0; i < COUNT_OF(outermost); i++)
        check_message(outermost[i], (char[]){"123456789abcdef"[i], '\0'});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_message_and_field_is_as_stored),
        cmocka_unit_test(no_stored_specimen_is_left_out),
    };
    specimens_open("messages");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
