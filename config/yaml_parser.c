#include "config/yaml_parser.h"

#include "base/error.h"

#include <string.h>

#define NO_BREAK_SPACE "\xc2\xa0"

struct input {
    const char *bytes;
    size_t length;
    const struct source_location *location;
    yaml_document_t *document;
};

/* These count what the text has used of each limit so far. */
struct counts {
    int depth;
    int nodes;
    int anchors;
    int documents;
    int directives;
};

/* libyaml's reader gives only an offset. */
static yaml_mark_t mark_at(const struct input *input, size_t offset)
{
    yaml_mark_t mark = {0};
    for (size_t at = 0; at < MIN(offset, input->length); at++) {
        if (input->bytes[at] == '\n')
            mark = (yaml_mark_t){.line = mark.line + 1};
        else if ((input->bytes[at] & 0xc0) != 0x80)
            mark.column++;
    }
    return mark;
}

/* Returns a hint about something on this line that looks right and is not, or "". */
static const char *hint_for_line(const struct input *input, size_t line)
{
    const char *start = input->bytes;
    for (; line && *start; start++)
        line -= *start == '\n';
    if (start[strspn(start, " ")] == '\t')
        return "; indent with spaces, not tabs";
    if (strncmp(start, "```", strlen("```")) == 0)
        return "; remove this line, which belongs to Markdown";
    bool has_no_break = memmem(start, strcspn(start, "\n"), NO_BREAK_SPACE, strlen(NO_BREAK_SPACE));
    return has_no_break ? "; replace the no-break space (U+00A0) with a plain one" : "";
}

static rh_status report_error(const struct input *input, const yaml_parser_t *parser, rh_error *why)
{
    if (parser->error == YAML_MEMORY_ERROR || !parser->problem)
        return error_no_memory(why);
    yaml_mark_t mark = parser->problem_mark;
    const char *hint = hint_for_line(input, mark.line);
    if (parser->error == YAML_READER_ERROR) {
        mark = mark_at(input, parser->problem_offset);
        hint = "; save it as plain text in UTF-8";
    } else if (!*hint && parser->error == YAML_SCANNER_ERROR && parser->context) {
        mark = parser->context_mark; /* The token may begin lines before the scanner gave up. */
        hint = hint_for_line(input, mark.line);
    }

    error_set(why, RH_BAD_CONFIG, "%s", parser->problem);
    if (parser->context && parser->context_mark.line != mark.line)
        error_append(why, " (%s at line %zu)", parser->context, parser->context_mark.line + 1);
    error_append(why, "%s", hint);
    struct source_location location = location_of_mark(input->location, mark);
    return location_prefix(&location, NULL, RH_BAD_CONFIG, why);
}

static rh_status count_node(struct counts *counts, const yaml_char_t *anchor, bool is_empty, rh_error *why)
{
    if (counts->documents > 1 && !is_empty)
        return error_set(why, RH_BAD_CONFIG, "this is a second YAML document; remove the \"---\" before it");
    if (counts->depth > YAML_DEPTH_MAX)
        return error_set(why, RH_BAD_CONFIG, "this is nested deeper than the limit of %d levels",
                         YAML_DEPTH_MAX);
    if (++counts->nodes > YAML_NODES_MAX)
        return error_set(why, RH_BAD_CONFIG, "there are more than the limit of %d values", YAML_NODES_MAX);
    if (anchor && ++counts->anchors > YAML_ANCHORS_MAX)
        return error_set(why, RH_BAD_CONFIG, "there are more than the limit of %d anchors", YAML_ANCHORS_MAX);
    return RH_OK;
}

static rh_status count_event(struct counts *counts, const yaml_event_t *event, rh_error *why)
{
    switch (event->type) {
    case YAML_DOCUMENT_START_EVENT:
        counts->documents++;
        return RH_OK;
    case YAML_ALIAS_EVENT:
        return count_node(counts, NULL, false, why);
    case YAML_SCALAR_EVENT:
        if (memchr(event->data.scalar.value, '\0', event->data.scalar.length))
            return error_set(why, RH_BAD_CONFIG, "this has the control character 0x00; remove it");
        if (event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
            strstr((const char *)event->data.scalar.value, NO_BREAK_SPACE))
            return error_set(why, RH_BAD_CONFIG,
                             "this has a no-break space (U+00A0); replace it with a plain one");
        return count_node(counts, event->data.scalar.anchor, !event->data.scalar.length, why);
    case YAML_SEQUENCE_START_EVENT:
        counts->depth++;
        return count_node(counts, event->data.sequence_start.anchor, false, why);
    case YAML_MAPPING_START_EVENT:
        counts->depth++;
        return count_node(counts, event->data.mapping_start.anchor, false, why);
    case YAML_SEQUENCE_END_EVENT:
    case YAML_MAPPING_END_EVENT:
        counts->depth--;
        return RH_OK;
    default:
        return RH_OK;
    }
}

static rh_status check_events(const struct input *input, yaml_parser_t *parser, rh_error *why)
{
    struct counts counts = {0};
    rh_status status = RH_OK;
    for (bool ended = false; !ended && status == RH_OK;) {
        yaml_event_t event;
        if (!yaml_parser_parse(parser, &event))
            return report_error(input, parser, why);
        struct source_location location = location_of_mark(input->location, event.start_mark);
        status = location_prefix(&location, NULL, count_event(&counts, &event, why), why);
        ended = event.type == YAML_STREAM_END_EVENT;
        yaml_event_delete(&event);
    }
    return status;
}

static rh_status count_token(struct counts *counts, const yaml_token_t *token, rh_error *why)
{
    switch (token->type) {
    case YAML_TAG_DIRECTIVE_TOKEN:
        if (++counts->directives > YAML_DIRECTIVES_MAX)
            return error_set(why, RH_BAD_CONFIG, "there are more than the limit of %d %%TAG lines",
                             YAML_DIRECTIVES_MAX);
        if (strlen((const char *)token->data.tag_directive.prefix) > YAML_PREFIX_MAX)
            return error_set(why, RH_BAD_CONFIG, "this %%TAG prefix is longer than the limit of %d bytes",
                             YAML_PREFIX_MAX);
        return RH_OK;
    case YAML_BLOCK_SEQUENCE_START_TOKEN:
    case YAML_BLOCK_MAPPING_START_TOKEN:
    case YAML_FLOW_SEQUENCE_START_TOKEN:
    case YAML_FLOW_MAPPING_START_TOKEN:
        counts->depth++;
        return RH_OK;
    case YAML_BLOCK_END_TOKEN:
    case YAML_FLOW_SEQUENCE_END_TOKEN:
    case YAML_FLOW_MAPPING_END_TOKEN:
        counts->depth--;
        return RH_OK;
    default:
        return RH_OK;
    }
}

/* The parser takes all of a document's directives in one call, and compares each with all before it. This
 * stops at any other fault, at which the parser will stop too. */
static rh_status check_directives(const struct input *input, yaml_parser_t *parser, rh_error *why)
{
    struct counts counts = {0};
    rh_status status = RH_OK;
    for (bool ended = false; !ended && status == RH_OK;) {
        yaml_token_t token;
        if (!yaml_parser_scan(parser, &token))
            return parser->error == YAML_MEMORY_ERROR ? error_no_memory(why) : RH_OK;
        struct source_location location = location_of_mark(input->location, token.start_mark);
        status = location_prefix(&location, NULL, count_token(&counts, &token, why), why);
        ended = token.type == YAML_STREAM_END_TOKEN || counts.depth < 0 || counts.depth > YAML_DEPTH_MAX;
        yaml_token_delete(&token);
    }
    return status;
}

static rh_status load(const struct input *input, yaml_parser_t *parser, rh_error *why)
{
    return yaml_parser_load(parser, input->document) ? RH_OK : report_error(input, parser, why);
}

typedef rh_status pass(const struct input *input, yaml_parser_t *parser, rh_error *why);

static rh_status run_pass(pass *run, const struct input *input, rh_error *why)
{
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        return error_no_memory(why);
    yaml_parser_set_input_string(&parser, (const unsigned char *)input->bytes, input->length);
    rh_status status = run(input, &parser, why);
    yaml_parser_delete(&parser);
    return status;
}

rh_status parse_yaml(const char *bytes, size_t length, const struct source_location *location,
                     yaml_document_t *document, rh_error *why)
{
    if (length > YAML_BYTES_MAX)
        return error_set(why, RH_BAD_CONFIG, "%s is larger than the limit of %d KiB", location->source,
                         YAML_BYTES_MAX / 1024);
    /* libyaml has no limits, and is quadratic in directives, depth and anchors, so earlier passes count. */
    struct input input = {bytes, length, location, document};
    rh_status status = memchr(bytes, '%', length) ? run_pass(check_directives, &input, why) : RH_OK;
    if (status == RH_OK)
        status = run_pass(check_events, &input, why);
    return status == RH_OK ? run_pass(load, &input, why) : status;
}
