#include "cli/run/launcher/line_merger.h"

#include <stdlib.h>
#include <string.h>

void console_init(struct console *console, console_write_fn *write, void *user)
{
    *console = (struct console){.write = write, .user = user};
    list_init(&console->queue);
}

static void show(struct console *console, struct voice *voice, const char *bytes, size_t length, nanos now)
{
    if (console->floor != voice) {
        if (console->floor)
            console->write(console->user, "\n", 1);
        console->floor_since = now;
    }
    console->write(console->user, bytes, length);
    console->floor = bytes[length - 1] == '\n' ? NULL : voice;
}

static void show_held(struct console *console, struct voice *voice, size_t length, nanos now)
{
    show(console, voice, voice->held, length, now);
    voice->length -= length;
    voice->whole = 0;
    memmove(voice->held, voice->held + length, voice->length);
    if (voice->length)
        return;
    free(voice->held);
    voice->held = NULL;
    list_remove(&voice->node);
}

/* When a voice's finished lines may go out, or else its unfinished one. */
static nanos due(const struct console *console, const struct voice *voice)
{
    if (console->floor == voice || voice->length >= VOICE_HELD_MAX)
        return 0;
    bool finished = voice->whole || voice->ended;
    if (!console->floor || console->floor->ended)
        return finished ? 0 : voice->since + CONSOLE_PAUSE;
    return (finished ? console->floor_since : MAX(console->floor_since, voice->since)) + CONSOLE_PATIENCE;
}

nanos console_advance(struct console *console, nanos now)
{
    for (;;) {
        struct voice *first = NULL;
        nanos when = NEVER;
        list_for_each (voice, &console->queue, struct voice, node) {
            nanos its_turn = due(console, voice);
            if (its_turn < when || voice == console->floor) {
                first = voice;
                when = its_turn;
            }
        }
        if (!first || when > now)
            return when;
        show_held(console, first, first->whole ? first->whole : first->length, now == NEVER ? 0 : now);
    }
}

static bool hold(struct console *console, struct voice *voice, const char *bytes, size_t length, nanos now)
{
    char *held = realloc(voice->held, voice->length + length);
    if (!held)
        return false;
    if (!voice->length)
        list_append(&console->queue, &voice->node);
    const char *newline = memrchr(bytes, '\n', length);
    if (newline || voice->whole == voice->length)
        voice->since = now;
    if (newline)
        voice->whole = voice->length + (size_t)(newline - bytes) + 1;
    memcpy(held + voice->length, bytes, length);
    voice->held = held;
    voice->length += length;
    return true;
}

void console_add(struct console *console, struct voice *voice, const char *bytes, size_t length, nanos now)
{
    voice->midline = length ? bytes[length - 1] != '\n' : voice->midline;
    /* Without memory, a broken line is better than a lost one. */
    if (length && !hold(console, voice, bytes, length, now)) {
        if (voice->length)
            show_held(console, voice, voice->length, now);
        show(console, voice, bytes, length, now);
    }
    console_advance(console, now);
}

void console_end(struct console *console, struct voice *voice, nanos now)
{
    voice->ended = true;
    console_advance(console, now);
}
