#include "config/syntax.h"

#include "base/error.h"

#include <string.h>

#define NO_BREAK_SPACE "\xc2\xa0"

struct input {
    const char *bytes;
    size_t length;
    const struct origin *origin;
    yaml_document_t *document; /* to fill */
};

/* What the text has used of each limit so far. */
struct tally {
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

/* What an editor or a paste left on this line that YAML does not allow, or NULL. */
static const char *stray_on_line(const struct input *input, size_t line)
{
    const char *start = input->bytes;
    for (; line && *start; start++)
        line -= *start == '\n';
    start += strspn(start, " ");
    if (*start == '\t')
        return "indent with spaces, not tabs";
    if (strncmp(start, "```", 3) == 0)
        return "remove the lines of backquotes";
    if (strncmp(start, "//", 2) == 0)
        return "begin a comment with #, not //";
    if (memmem(start, strcspn(start, "\n"), NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)))
        return "replace the no-break space (U+00A0) with a plain one";
    return NULL;
}

/* libyaml says what it expected; this says what people usually did. */
static const char *advice_for(const struct input *input, const yaml_parser_t *parser)
{
    static const struct {
        const char *problem;
        const char *advice;
    } known[] = {
        {"mapping values are not allowed",
         "check the indentation, and that the line before has \": \" after its key"},
        {"could not find expected ':'", "write \"key: value\", with a space after the colon"},
        {"expected key", "line up the keys of a section, and put a value that starts with [ in quotes"},
        {"expected '-' indicator",
         "line up the items of a list, and put a value that starts with [ in quotes"},
        {"expected node content",
         "remove a stray comma or bracket, or put a value that has brackets in quotes"},
        {"expected ',' or ']'", "close the list with ], and put an item that has brackets in quotes"},
        {"expected ',' or '}'", "separate the keys with commas, and close with }"},
        {"unexpected end of stream", "close the quotes"},
        {"unknown escape", "use single quotes around a value with a backslash"},
        {"alias", "put a value that starts with * in quotes, or define its anchor earlier"},
        {"alphabetic or numeric", "put a value that starts with * or & in quotes"},
        {"cannot start any token", "put the value in quotes"},
        {"second occurrence", "give each anchor its own name"},
    };
    if (parser->error == YAML_READER_ERROR)
        return "save it as plain text in UTF-8";
    /* A plain value runs on, so the cause is often a line or two earlier. */
    for (size_t back = 0; back <= MIN(parser->problem_mark.line, 2); back++) {
        const char *stray = stray_on_line(input, parser->problem_mark.line - back);
        if (stray)
            return stray;
    }
    for (size_t at = 0; at < COUNT_OF(known); at++)
        if (strstr(parser->problem, known[at].problem))
            return known[at].advice;
    return "check the indentation, brackets and quotes here";
}

static rh_status explain(const struct input *input, const yaml_parser_t *parser, rh_error *why)
{
    if (parser->error == YAML_MEMORY_ERROR || !parser->problem)
        return error_no_memory(why);
    yaml_mark_t mark = parser->problem_mark;
    if (parser->error == YAML_READER_ERROR)
        mark = mark_at(input, parser->problem_offset);
    else if (parser->error == YAML_SCANNER_ERROR && !stray_on_line(input, mark.line) && parser->context)
        mark = parser->context_mark; /* the token's start, perhaps lines before the scanner gave up */

    error_set(why, RH_BAD_CONFIG, "%s", parser->problem);
    if (parser->context && parser->context_mark.line != mark.line)
        error_append(why, " (%s at line %zu)", parser->context, parser->context_mark.line + 1);
    error_append(why, "; %s", advice_for(input, parser));
    struct origin origin = syntax_origin(input->origin, mark);
    return origin_blame(&origin, NULL, RH_BAD_CONFIG, why);
}

static rh_status count_node(struct tally *tally, const yaml_char_t *anchor, bool is_empty, rh_error *why)
{
    if (tally->documents > 1 && !is_empty)
        return error_set(why, RH_BAD_CONFIG, "this is a second YAML document; remove the \"---\" before it");
    if (tally->depth > SYNTAX_DEPTH_MAX)
        return error_set(why, RH_BAD_CONFIG, "this is nested deeper than the limit of %d levels",
                         SYNTAX_DEPTH_MAX);
    if (++tally->nodes > SYNTAX_NODES_MAX)
        return error_set(why, RH_BAD_CONFIG, "there are more than the limit of %d values", SYNTAX_NODES_MAX);
    if (anchor && ++tally->anchors > SYNTAX_ANCHORS_MAX)
        return error_set(why, RH_BAD_CONFIG, "there are more than the limit of %d anchors",
                         SYNTAX_ANCHORS_MAX);
    return RH_OK;
}

static rh_status count_event(struct tally *tally, const yaml_event_t *event, rh_error *why)
{
    switch (event->type) {
    case YAML_DOCUMENT_START_EVENT:
        tally->documents++;
        return RH_OK;
    case YAML_ALIAS_EVENT:
        return count_node(tally, NULL, false, why);
    case YAML_SCALAR_EVENT:
        if (memchr(event->data.scalar.value, '\0', event->data.scalar.length))
            return error_set(why, RH_BAD_CONFIG, "this has the control character 0x00; remove it");
        if (event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
            strstr((const char *)event->data.scalar.value, NO_BREAK_SPACE))
            return error_set(why, RH_BAD_CONFIG,
                             "this has a no-break space (U+00A0); replace it with a plain one");
        return count_node(tally, event->data.scalar.anchor, !event->data.scalar.length, why);
    case YAML_SEQUENCE_START_EVENT:
        tally->depth++;
        return count_node(tally, event->data.sequence_start.anchor, false, why);
    case YAML_MAPPING_START_EVENT:
        tally->depth++;
        return count_node(tally, event->data.mapping_start.anchor, false, why);
    case YAML_SEQUENCE_END_EVENT:
    case YAML_MAPPING_END_EVENT:
        tally->depth--;
        return RH_OK;
    default:
        return RH_OK;
    }
}

static rh_status check_events(const struct input *input, yaml_parser_t *parser, rh_error *why)
{
    struct tally tally = {0};
    rh_status status = RH_OK;
    for (bool ended = false; !ended && status == RH_OK;) {
        yaml_event_t event;
        if (!yaml_parser_parse(parser, &event))
            return explain(input, parser, why);
        struct origin origin = syntax_origin(input->origin, event.start_mark);
        status = origin_blame(&origin, NULL, count_event(&tally, &event, why), why);
        ended = event.type == YAML_STREAM_END_EVENT;
        yaml_event_delete(&event);
    }
    return status;
}

static rh_status count_token(struct tally *tally, const yaml_token_t *token, rh_error *why)
{
    switch (token->type) {
    case YAML_TAG_DIRECTIVE_TOKEN:
        if (++tally->directives > SYNTAX_DIRECTIVES_MAX)
            return error_set(why, RH_BAD_CONFIG, "there are more than the limit of %d %%TAG lines",
                             SYNTAX_DIRECTIVES_MAX);
        if (strlen((const char *)token->data.tag_directive.prefix) > SYNTAX_PREFIX_MAX)
            return error_set(why, RH_BAD_CONFIG, "this %%TAG prefix is longer than the limit of %d bytes",
                             SYNTAX_PREFIX_MAX);
        return RH_OK;
    case YAML_BLOCK_SEQUENCE_START_TOKEN:
    case YAML_BLOCK_MAPPING_START_TOKEN:
    case YAML_FLOW_SEQUENCE_START_TOKEN:
    case YAML_FLOW_MAPPING_START_TOKEN:
        tally->depth++;
        return RH_OK;
    case YAML_BLOCK_END_TOKEN:
    case YAML_FLOW_SEQUENCE_END_TOKEN:
    case YAML_FLOW_MAPPING_END_TOKEN:
        tally->depth--;
        return RH_OK;
    default:
        return RH_OK;
    }
}

/* The parser takes all of a document's directives in one call, and compares each with all before it. This
 * stops at any other fault, at which the parser will stop too. */
static rh_status check_directives(const struct input *input, yaml_parser_t *parser, rh_error *why)
{
    struct tally tally = {0};
    rh_status status = RH_OK;
    for (bool ended = false; !ended && status == RH_OK;) {
        yaml_token_t token;
        if (!yaml_parser_scan(parser, &token))
            return parser->error == YAML_MEMORY_ERROR ? error_no_memory(why) : RH_OK;
        struct origin origin = syntax_origin(input->origin, token.start_mark);
        status = origin_blame(&origin, NULL, count_token(&tally, &token, why), why);
        ended = token.type == YAML_STREAM_END_TOKEN || tally.depth < 0 || tally.depth > SYNTAX_DEPTH_MAX;
        yaml_token_delete(&token);
    }
    return status;
}

static rh_status load(const struct input *input, yaml_parser_t *parser, rh_error *why)
{
    return yaml_parser_load(parser, input->document) ? RH_OK : explain(input, parser, why);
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

rh_status syntax_parse(const char *bytes, size_t length, const struct origin *origin,
                       yaml_document_t *document, rh_error *why)
{
    if (length > SYNTAX_BYTES_MAX)
        return error_set(why, RH_BAD_CONFIG, "%s is larger than the limit of %d KiB", origin->source,
                         SYNTAX_BYTES_MAX / 1024);
    /* libyaml has no limits, and is quadratic in directives, depth and anchors, so earlier passes count. */
    struct input input = {bytes, length, origin, document};
    rh_status status = memchr(bytes, '%', length) ? run_pass(check_directives, &input, why) : RH_OK;
    if (status == RH_OK)
        status = run_pass(check_events, &input, why);
    return status == RH_OK ? run_pass(load, &input, why) : status;
}
