#include "config/yaml_parser.h"

#include "base/error.h"
#include "config/assign.h"
#include "config/files/key_file.h"
#include "config/types/suggest.h"
#include "config/types/type.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* This records where a setting or a section first appeared. */
struct occurrence {
    const yaml_node_t *key;
    const yaml_node_t *mapping;
};

struct reader {
    struct settings *settings;
    const struct source_location *location;
    rh_error *why;
    yaml_document_t document;
    size_t expanded; /* This counts the bytes read, with each alias expanded. */
    struct occurrence rows[SETTINGS_MAX];
    struct occurrence sections[SETTINGS_MAX];
};

/* A scope is a mapping that is being read. */
struct scope {
    const yaml_node_t *mapping;
    const char *section; /* It is "" at the top level. */
    int merges;          /* This many "<<" keys led here. */
};

static rh_status read_mapping(struct reader *reader, struct scope scope);

static const char *text_of(const yaml_node_t *node)
{
    return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : "";
}

static bool is_null(const yaml_node_t *node)
{
    const char *text = text_of(node);
    return node->type == YAML_SCALAR_NODE && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           (!*text || strcmp(text, "~") == 0 || text_same_word(text, "null"));
}

static const yaml_node_t *visit(struct reader *reader, int index)
{
    const yaml_node_t *node = yaml_document_get_node(&reader->document, index);
    reader->expanded += 1 + strlen(text_of(node));
    return node;
}

/* Puts the node's location in front of the message that has been set. */
static rh_status locate_error(const struct reader *reader, const yaml_node_t *node,
                              const struct setting *setting)
{
    struct source_location location = location_of_mark(reader->location, node->start_mark);
    return location_prefix(&location, setting, RH_BAD_CONFIG, reader->why);
}

static rh_status check_expansion(const struct reader *reader, const yaml_node_t *node, int merges)
{
    if (merges > YAML_DEPTH_MAX)
        error_set(reader->why, RH_BAD_CONFIG, "\"<<\" is nested deeper than the limit of %d levels",
                  YAML_DEPTH_MAX);
    else if (reader->expanded > YAML_BYTES_MAX)
        error_set(reader->why, RH_BAD_CONFIG, "aliases expand to more than the limit of %d KiB",
                  YAML_BYTES_MAX / 1024);
    else
        return RH_OK;
    return locate_error(reader, node, NULL);
}

/* A tag such as !ENV asks for work that nothing here does. No message quotes it, since it may be a key that
 * begins with "!". */
static rh_status check_tag(const struct reader *reader, const yaml_node_t *node,
                           const struct setting *setting)
{
    static const char *const plain[] = {
        YAML_STR_TAG,  YAML_INT_TAG, YAML_FLOAT_TAG, YAML_BOOL_TAG,
        YAML_NULL_TAG, YAML_SEQ_TAG, YAML_MAP_TAG,   "tag:yaml.org,2002:merge"};
    for (size_t i = 0; i < COUNT_OF(plain); i++)
        if (strcmp((const char *)node->tag, plain[i]) == 0)
            return RH_OK;
    error_set(reader->why, RH_BAD_CONFIG,
              "this has a YAML tag, which Railhead does not act on; write the value itself, in quotes if it "
              "begins with !");
    return locate_error(reader, node, setting);
}

/* ---- Values ---- */

/* Between brackets, YAML splits a URI at its commas. This joins the item at `*item` with its other parts. */
static char *join_item(struct reader *reader, const yaml_node_item_t **item, const yaml_node_item_t *end)
{
    struct text text = {0};
    const yaml_node_t *piece = visit(reader, *(*item)++);
    text_add(&text, "%s", text_of(piece));
    while (*item < end) {
        const yaml_node_t *next = yaml_document_get_node(&reader->document, **item);
        if (next->start_mark.index != piece->end_mark.index + 1 || !assign_continues_uri(text_of(next)))
            break;
        piece = visit(reader, *(*item)++);
        text_add(&text, ",%s", text_of(piece));
    }
    return text_finish(&text);
}

static rh_status check_item(const struct reader *reader, const struct setting *setting,
                            const yaml_node_t *node)
{
    if (check_tag(reader, node, setting) != RH_OK)
        return RH_BAD_CONFIG;
    if (node->type == YAML_MAPPING_NODE)
        error_set(reader->why, RH_BAD_CONFIG,
                  "an item is one value; remove the space after its colon, or put it in quotes");
    else if (node->type == YAML_SEQUENCE_NODE)
        error_set(reader->why, RH_BAD_CONFIG,
                  "an item is one value; remove its brackets, or put it in quotes");
    else if (is_null(node) || !*text_of(node))
        error_set(reader->why, RH_BAD_CONFIG, "this item is empty; fill it in or remove it");
    else
        return check_expansion(reader, node, 0);
    return locate_error(reader, node, setting);
}

/* Adds the item that begins at `node`, and frees `text`, which is NULL if memory ran out. */
static rh_status add_item(struct reader *reader, const struct setting *setting, const yaml_node_t *node,
                          char *text)
{
    struct source_location location = location_of_mark(reader->location, node->start_mark);
    rh_status status = text ? assign_items(reader->settings, setting, text, &location, reader->why)
                            : error_no_memory(reader->why);
    free(text);
    return status;
}

static rh_status read_items(struct reader *reader, const struct setting *setting, const yaml_node_t *list)
{
    const yaml_node_item_t *end = list->data.sequence.items.top;
    rh_status status = RH_OK;
    for (const yaml_node_item_t *item = list->data.sequence.items.start; status == RH_OK && item < end;) {
        const yaml_node_t *node = yaml_document_get_node(&reader->document, *item);
        status = check_item(reader, setting, node);
        if (status == RH_OK)
            status = add_item(reader, setting, node, join_item(reader, &item, end));
    }
    return status;
}

/* "NAME: VALUE" is the item NAME=VALUE, and "NAME:" is the item NAME. */
static rh_status read_variable(struct reader *reader, const struct setting *setting,
                               const yaml_node_pair_t *pair)
{
    const yaml_node_t *name = visit(reader, pair->key);
    const yaml_node_t *value = visit(reader, pair->value);
    rh_status status = check_item(reader, setting, name);
    if (status == RH_OK)
        status = value->type == YAML_SCALAR_NODE ? check_tag(reader, value, setting)
                                                 : check_item(reader, setting, value);
    if (status != RH_OK)
        return status;
    struct text text = {0};
    text_add(&text, "%s", text_of(name));
    if (!is_null(value))
        text_add(&text, "=%s", text_of(value));
    return add_item(reader, setting, name, text_finish(&text));
}

static rh_status read_value(struct reader *reader, const struct setting *setting, const yaml_node_t *node)
{
    struct source_location location = location_of_mark(reader->location, node->start_mark);
    if (check_tag(reader, node, setting) != RH_OK)
        return RH_BAD_CONFIG;
    if (is_null(node))
        return RH_OK;
    if (node->type == YAML_SCALAR_NODE)
        return assign(reader->settings, setting, text_of(node), &location, reader->why);
    bool is_mapping = node->type == YAML_MAPPING_NODE;
    if (is_mapping ? setting->type != &type_variables : !setting->type->is_list) {
        type_reject(setting, reader->why, "this cannot be %s", is_mapping ? "a section of keys" : "a list");
        return locate_error(reader, node, setting);
    }
    rh_status status = assign_empty(reader->settings, setting, &location, reader->why);
    if (!is_mapping)
        return status == RH_OK ? read_items(reader, setting, node) : status;
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         status == RH_OK && pair < node->data.mapping.pairs.top; pair++)
        status = read_variable(reader, setting, pair);
    return status;
}

/* ---- Keys ---- */

/* Gives the key that leads from this section to a setting. Returns false if the setting lies elsewhere. */
static bool key_within(const struct setting *setting, const char *section, char key[SETTING_NAME_MAX])
{
    setting_section(setting, key);
    bool is_inside = strcmp(key, section) == 0;
    if (is_inside)
        text_copy(key, SETTING_NAME_MAX, setting_key(setting));
    return is_inside || !*section;
}

static void list_keys(const char *section, rh_error *why)
{
    char previous[SETTING_NAME_MAX] = "";
    char key[SETTING_NAME_MAX];
    setting_for_each (row) {
        if (!key_within(row, section, key) || strcmp(key, previous) == 0)
            continue;
        error_append(why, "%s%s", *previous ? ", " : "; the keys here are ", key);
        text_copy(previous, sizeof previous, key);
    }
}

static void suggest(const char *section, const char *name, rh_error *why)
{
    const struct setting *nearest = setting_suggest(name);
    if (nearest) {
        error_append(why, "; did you mean %s?", nearest->name);
        return;
    }
    setting_for_each (row) {
        char other[SETTING_NAME_MAX];
        setting_section(row, other);
        if (*other && suggest_is_close(name, other)) {
            error_append(why, "; did you mean %s?", other);
            return;
        }
    }
    list_keys(section, why);
}

static rh_status reject_key(const struct reader *reader, struct scope scope, const yaml_node_t *key,
                            char *name)
{
    bool has_key = strncmp(name, "key ", strlen("key ")) == 0 && strlen(name) > KEY_LENGTH_MIN;
    size_t plain = strcspn(name, has_key ? " " : ":=");
    if (name[plain]) {
        /* What follows is a value, and may be the job key. */
        name[plain] = '\0';
        error_set(reader->why, RH_BAD_CONFIG, "write a colon and a space after " QUOTED, name);
    } else {
        error_set(reader->why, RH_BAD_CONFIG, QUOTED " is not a setting", name);
        suggest(scope.section, name, reader->why);
    }
    return locate_error(reader, key, NULL);
}

static rh_status reject_shape(const struct reader *reader, const yaml_node_t *node, const char *section)
{
    error_set(reader->why, RH_BAD_CONFIG,
              "%s%sexpected lines of \"key: value\", with a space after the colon", section,
              *section ? ": " : "");
    list_keys(section, reader->why);
    return locate_error(reader, node, NULL);
}

static rh_status read_section(struct reader *reader, struct scope scope)
{
    if (check_tag(reader, scope.mapping, NULL) != RH_OK)
        return RH_BAD_CONFIG;
    if (is_null(scope.mapping))
        return RH_OK;
    if (scope.mapping->type != YAML_MAPPING_NODE)
        return reject_shape(reader, scope.mapping, scope.section);
    return read_mapping(reader, scope);
}

static rh_status read_pair(struct reader *reader, struct scope scope, const yaml_node_t *key,
                           const yaml_node_t *value)
{
    char name[2 * SETTING_NAME_MAX];
    snprintf(name, sizeof name, "%s%s%s", scope.section, *scope.section ? "." : "", text_of(key));
    text_sanitize(name);
    const struct setting *setting = setting_find(name);
    const struct setting *section = setting_find_section(name);
    if (!setting && !section)
        return reject_key(reader, scope, key, name);

    struct occurrence *first =
        setting ? &reader->rows[setting_index(setting)] : &reader->sections[setting_index(section)];
    if (first->key && scope.merges && (first->mapping != scope.mapping || first->key == key))
        return RH_OK; /* A merged key never overrides one that is present. */
    if (first->key) {
        error_set(reader->why, RH_BAD_CONFIG, "%s is given twice, here and at line %zu; %s", name,
                  first->key->start_mark.line + 1, setting ? "remove one" : "join the two");
        return locate_error(reader, key, NULL);
    }
    *first = (struct occurrence){key, scope.mapping};
    return setting ? read_value(reader, setting, value)
                   : read_section(reader, (struct scope){value, name, scope.merges});
}

/* The value of a "<<" key is a mapping, or a list of them. */
static rh_status merge(struct reader *reader, struct scope scope, const yaml_node_t *value)
{
    scope.merges++;
    scope.mapping = value;
    if (value->type != YAML_SEQUENCE_NODE)
        return read_section(reader, scope);
    rh_status status = check_tag(reader, value, NULL);
    for (const yaml_node_item_t *item = value->data.sequence.items.start;
         status == RH_OK && item < value->data.sequence.items.top; item++) {
        scope.mapping = visit(reader, *item);
        status = read_section(reader, scope);
    }
    return status;
}

static rh_status read_pairs(struct reader *reader, struct scope scope, bool merging)
{
    const yaml_node_pair_t *pair = scope.mapping->data.mapping.pairs.start;
    rh_status status = check_expansion(reader, scope.mapping, scope.merges);
    for (; status == RH_OK && pair < scope.mapping->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = yaml_document_get_node(&reader->document, pair->key);
        reader->expanded++;
        if (key->type != YAML_SCALAR_NODE)
            return reject_shape(reader, key, scope.section);
        if (merging != (strcmp(text_of(key), "<<") == 0) || strncmp(text_of(key), "x-", 2) == 0)
            continue;
        if (check_tag(reader, key, NULL) != RH_OK)
            return RH_BAD_CONFIG;
        const yaml_node_t *value = visit(reader, pair->value);
        status = merging ? merge(reader, scope, value) : read_pair(reader, scope, key, value);
        if (status == RH_OK)
            status = check_expansion(reader, key, scope.merges);
    }
    return status;
}

/* A mapping's own keys come first, since they win over those that it merges. */
static rh_status read_mapping(struct reader *reader, struct scope scope)
{
    rh_status status = read_pairs(reader, scope, false);
    return status == RH_OK ? read_pairs(reader, scope, true) : status;
}

rh_status yaml_settings_read(struct settings *settings, const char *bytes, size_t length,
                             const struct source_location *location, rh_error *why)
{
    struct reader reader = {.settings = settings, .location = location, .why = why};
    rh_status status = parse_yaml(bytes, length, location, &reader.document, why);
    if (status != RH_OK)
        return status;
    const yaml_node_t *root = yaml_document_get_root_node(&reader.document);
    if (root)
        status = read_section(&reader, (struct scope){.mapping = root, .section = ""});
    yaml_document_delete(&reader.document);
    return status;
}
