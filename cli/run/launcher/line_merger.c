#include "cli/run/launcher/line_merger.h"

#include <stdlib.h>
#include <string.h>

void line_merger_init(struct line_merger *merger, line_merger_write_fn *write, void *user)
{
    *merger = (struct line_merger){.write = write, .user = user};
    list_init(&merger->queue);
}

static void show(struct line_merger *merger, struct line_source *source, const char *bytes, size_t length,
                 nanos now)
{
    if (merger->owner != source) {
        if (merger->owner)
            merger->write(merger->user, "\n", 1);
        merger->owner_since = now;
    }
    merger->write(merger->user, bytes, length);
    merger->owner = bytes[length - 1] == '\n' ? NULL : source;
}

static void show_buffered(struct line_merger *merger, struct line_source *source, size_t length, nanos now)
{
    show(merger, source, source->buffer, length, now);
    source->length -= length;
    source->whole = 0;
    memmove(source->buffer, source->buffer + length, source->length);
    if (source->length)
        return;
    free(source->buffer);
    source->buffer = NULL;
    list_remove(&source->node);
}

/* Returns when a source's finished lines may be written, or else its partial line. */
static nanos due(const struct line_merger *merger, const struct line_source *source)
{
    if (merger->owner == source || source->length >= LINE_SOURCE_BUFFER_MAX)
        return 0;
    bool finished = source->whole || source->ended;
    if (!merger->owner || merger->owner->ended)
        return finished ? 0 : source->since + PARTIAL_LINE_DELAY;
    return (finished ? merger->owner_since : MAX(merger->owner_since, source->since)) + PARTIAL_LINE_TIMEOUT;
}

nanos line_merger_advance(struct line_merger *merger, nanos now)
{
    for (;;) {
        struct line_source *first = NULL;
        nanos when = NEVER;
        list_for_each (source, &merger->queue, struct line_source, node) {
            nanos its_turn = due(merger, source);
            if (its_turn < when || source == merger->owner) {
                first = source;
                when = its_turn;
            }
        }
        if (!first || when > now)
            return when;
        show_buffered(merger, first, first->whole ? first->whole : first->length, now == NEVER ? 0 : now);
    }
}

static bool buffer_bytes(struct line_merger *merger, struct line_source *source, const char *bytes,
                         size_t length, nanos now)
{
    char *buffer = realloc(source->buffer, source->length + length);
    if (!buffer)
        return false;
    if (!source->length)
        list_append(&merger->queue, &source->node);
    const char *newline = memrchr(bytes, '\n', length);
    if (newline || source->whole == source->length)
        source->since = now;
    if (newline)
        source->whole = source->length + (size_t)(newline - bytes) + 1;
    memcpy(buffer + source->length, bytes, length);
    source->buffer = buffer;
    source->length += length;
    return true;
}

void line_merger_add(struct line_merger *merger, struct line_source *source, const char *bytes, size_t length,
                     nanos now)
{
    source->midline = length ? bytes[length - 1] != '\n' : source->midline;
    /* Without memory, a broken line is better than a lost one. */
    if (length && !buffer_bytes(merger, source, bytes, length, now)) {
        if (source->length)
            show_buffered(merger, source, source->length, now);
        show(merger, source, bytes, length, now);
    }
    line_merger_advance(merger, now);
}

void line_merger_end(struct line_merger *merger, struct line_source *source, nanos now)
{
    source->ended = true;
    line_merger_advance(merger, now);
}
