/* YAML text to libyaml's tree, within limits that bound the time and memory it takes. Any thread may call
 * it. */
#pragma once

#include "config/origin.h"

#include <yaml.h>

enum {
    SYNTAX_BYTES_MAX = 8 * 1024 * 1024,
    SYNTAX_DEPTH_MAX = 16,
    SYNTAX_NODES_MAX = 200000,
    SYNTAX_ANCHORS_MAX = 256,
    SYNTAX_DIRECTIVES_MAX = 16,
    SYNTAX_PREFIX_MAX = 256, /* bytes that a %TAG directive puts in front of a tag */
};

/* `origin` names the text, and a zero byte follows its `length` bytes. After success the caller passes
 * `document` to yaml_document_delete(). */
rh_status syntax_parse(const char *bytes, size_t length, const struct origin *origin,
                       yaml_document_t *document, rh_error *why);

static inline struct origin syntax_origin(const struct origin *text, yaml_mark_t mark)
{
    return (struct origin){text->layer, text->source, mark.line + 1, mark.column + 1};
}
