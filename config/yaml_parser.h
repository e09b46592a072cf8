/* yaml_parser.c parses YAML into libyaml's tree, within limits on time and memory, and yaml_settings.c reads
 * settings from the tree. Any thread may call them. */
#pragma once

#include "config/location.h"

#include <yaml.h>

enum {
    YAML_BYTES_MAX = 8 * 1024 * 1024,
    YAML_DEPTH_MAX = 16,
    YAML_NODES_MAX = 200000,
    YAML_ANCHORS_MAX = 256,
    YAML_DIRECTIVES_MAX = 16,
    YAML_PREFIX_MAX = 256, /* This limits the bytes that a %TAG directive puts in front of a tag. */
};

/* `location` names the text, and a zero byte follows its `length` bytes. libyaml decodes them, since YAML
 * may be in UTF-16. After a success, the caller passes `document` to yaml_document_delete(). */
rh_status parse_yaml(const char *bytes, size_t length, const struct source_location *location,
                     yaml_document_t *document, rh_error *why);

/* Parses the text in the same way, and assigns its values to settings that are being loaded. */
rh_status yaml_settings_read(struct settings *settings, const char *bytes, size_t length,
                             const struct source_location *location, rh_error *why);

static inline struct source_location location_of_mark(const struct source_location *text, yaml_mark_t mark)
{
    return (struct source_location){text->layer, text->source, .line = mark.line + 1,
                                    .column = mark.column + 1};
}
