#include "cli/run/protocol/agent_channel.h"

#include "base/compiler.h"
#include "base/cursor.h"
#include "base/hex.h"

#include <errno.h>
#include <event2/buffer.h>
#include <signal.h>
#include <unistd.h>

/* Kind, rank, value and length. */
enum { FIELD = 4, HEADER = 4 * FIELD };

/* Enough for any file of settings. */
enum { LENGTH_MAX = 16 * 1024 * 1024 };

enum { PULSES_PER_SILENCE = 4 };

bool tether_open(struct tether *tether, int in, int out)
{
    *tether = (struct tether){
        .in = in,
        .out = out,
        .incoming = evbuffer_new(),
        .outgoing = evbuffer_new(),
        .unsealed = evbuffer_new(),
        .unopened = evbuffer_new(),
        .silence = NEVER,
        .heard_at = clock_now(),
    };
    if (tether->incoming && tether->outgoing && tether->unsealed && tether->unopened &&
        evutil_make_socket_nonblocking(in) == 0 && evutil_make_socket_nonblocking(out) == 0)
        return true;
    tether_close(tether);
    return false;
}

void tether_close(struct tether *tether)
{
    struct evbuffer *buffers[] = {tether->incoming, tether->outgoing, tether->unsealed, tether->unopened};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        if (buffers[i])
            evbuffer_free(buffers[i]);
    cipher_free(tether->cipher);
    if (tether->in >= 0)
        close(tether->in);
    if (tether->out >= 0 && tether->out != tether->in)
        close(tether->out);
    *tether = (struct tether){.in = -1, .out = -1, .broken = true};
}

size_t tether_backlog(const struct tether *tether)
{
    return evbuffer_get_length(tether->outgoing);
}

/* A failure is left for the reading side to find, after the notes that came before it. */
static void write_some(struct tether *tether)
{
    if (tether_backlog(tether) && evbuffer_write(tether->outgoing, tether->out) < 0 && errno != EAGAIN)
        evbuffer_drain(tether->outgoing, tether_backlog(tether));
}

/* Only a whole record is a sign of life, or one whose length was altered could be awaited for hours. */
static void open_records(struct tether *tether)
{
    size_t before = evbuffer_get_length(tether->incoming);
    tether->garbled = !cipher_open(tether->cipher, tether->unopened, tether->incoming);
    tether->broken |= tether->garbled;
    if (evbuffer_get_length(tether->incoming) > before)
        tether->heard_at = clock_now();
}

static bool read_some(struct tether *tether)
{
    char bytes[NOTE_CHUNK];
    ssize_t length = read(tether->in, bytes, sizeof bytes);
    if (length < 0 && errno == EAGAIN)
        return false;
    struct evbuffer *buffer = tether->cipher ? tether->unopened : tether->incoming;
    tether->broken = length <= 0 || evbuffer_add(buffer, bytes, (size_t)length) != 0;
    if (tether->cipher)
        open_records(tether);
    else
        tether->heard_at = clock_now();
    return !tether->broken;
}

void tether_send(struct tether *tether, const struct note *note)
{
    if (tether->broken)
        return;
    uint8_t header[HEADER];
    struct cursor cursor = cursor_over(header, sizeof header);
    cursor_put(&cursor, note->kind, FIELD);
    cursor_put(&cursor, (uint32_t)note->rank, FIELD);
    cursor_put(&cursor, (uint32_t)note->value, FIELD);
    cursor_put(&cursor, note->length, FIELD);
    struct evbuffer *buffer = tether->cipher ? tether->unsealed : tether->outgoing;
    if (evbuffer_add(buffer, header, sizeof header) != 0 ||
        (note->length && evbuffer_add(buffer, note->bytes, note->length) != 0) ||
        (tether->cipher && !cipher_seal(tether->cipher, buffer, tether->outgoing)))
        tether->broken = true;
    else
        write_some(tether);
}

void tether_watch(const struct tether *tether, struct pollfd watched[TETHER_WATCHES])
{
    bool writing = !tether->broken && tether_backlog(tether);
    watched[0] = (struct pollfd){.fd = tether->broken ? -1 : tether->in, .events = POLLIN};
    watched[1] = (struct pollfd){.fd = writing ? tether->out : -1, .events = POLLOUT};
}

bool tether_move(struct tether *tether)
{
    if (tether->broken)
        return false;
    write_some(tether);
    return read_some(tether);
}

static bool makes_sense(const struct note *note)
{
    if (note->length > LENGTH_MAX || note->rank < 0 || note->value < 0)
        return false;
    if (note->kind == NOTE_KILLED || note->kind == NOTE_SIGNAL || note->kind == NOTE_END)
        return note->value > 0 && note->value < NSIG;
    return (note->kind != NOTE_EXITED && note->kind != NOTE_UNSTARTED) || note->value <= UINT8_MAX;
}

bool tether_next(struct tether *tether, struct note *note)
{
    evbuffer_drain(tether->incoming, tether->taken);
    tether->taken = 0;

    uint8_t header[HEADER];
    if (evbuffer_copyout(tether->incoming, header, sizeof header) != HEADER)
        return false;
    struct cursor cursor = cursor_over(header, sizeof header);
    note->kind = (enum note_kind)cursor_get(&cursor, FIELD);
    note->rank = (int)cursor_get(&cursor, FIELD);
    note->value = (int)cursor_get(&cursor, FIELD);
    note->length = cursor_get(&cursor, FIELD);
    if (!makes_sense(note)) {
        tether->broken = true;
        return false;
    }
    if (evbuffer_get_length(tether->incoming) < HEADER + note->length)
        return false;

    const uint8_t *whole = evbuffer_pullup(tether->incoming, (ssize_t)(HEADER + note->length));
    if (!whole) {
        tether->broken = true;
        return false;
    }
    note->bytes = whole + HEADER;
    tether->taken = HEADER + note->length;

    /* A suspended launcher has no pulse. */
    if (note->kind == NOTE_SIGNAL && (note->value == SIGSTOP || note->value == SIGCONT))
        tether->excused = note->value == SIGSTOP;
    return true;
}

char *tether_next_line(struct tether *tether)
{
    char *line = evbuffer_readln(tether->incoming, NULL, EVBUFFER_EOL_LF);
    if (!line && evbuffer_get_length(tether->incoming) > NOTE_CHUNK)
        evbuffer_drain(tether->incoming, NOTE_CHUNK / 2);
    return line;
}

nanos tether_pulse(struct tether *tether, nanos now)
{
    if (tether->broken || tether->silence == NEVER)
        return NEVER;
    nanos interval = tether->silence / PULSES_PER_SILENCE;
    if (now >= tether->pulsed_at + interval) {
        tether->pulsed_at = now;
        if (!tether_backlog(tether))
            tether_send(tether, &(struct note){.kind = NOTE_PULSE});
    }
    return tether->pulsed_at + interval;
}

nanos tether_deadline(const struct tether *tether)
{
    return tether->silence == NEVER || tether->excused ? NEVER : tether->heard_at + tether->silence;
}

bool tether_holds(struct tether *tether, nanos polled_at)
{
    tether->broken |= polled_at >= tether_deadline(tether);
    return !tether->broken;
}

static bool wait_once(struct tether *tether)
{
    nanos now = clock_now();
    nanos pulse_at = tether_pulse(tether, now);
    struct pollfd watched[TETHER_WATCHES];
    tether_watch(tether, watched);
    if (!tether->broken)
        poll(watched, TETHER_WATCHES, clock_timeout_ms(now, MIN(pulse_at, tether_deadline(tether))));
    tether_move(tether);
    return tether_holds(tether, now);
}

bool tether_await(struct tether *tether, struct note *note)
{
    while (!tether_next(tether, note))
        if (!wait_once(tether))
            return false;
    return true;
}

void tether_flush(struct tether *tether)
{
    while (tether_backlog(tether) && wait_once(tether))
        for (struct note ignored; tether_next(tether, &ignored);)
            continue;
}

/* ---- The exchange of public keys ---- */

/* What has come behind the other end's public key is sealed already. */
static bool start_cipher(struct tether *tether, struct cipher *cipher, const uint8_t other[PUBLIC_KEY_BYTES])
{
    tether->cipher = cipher;
    tether->garbled = !cipher_agree(cipher, other);
    if (tether->garbled || evbuffer_add_buffer(tether->unopened, tether->incoming) != 0) {
        tether->broken = true;
        return false;
    }
    open_records(tether);
    return true;
}

bool tether_greet(struct tether *tether)
{
    uint8_t key[PUBLIC_KEY_BYTES];
    struct cipher *cipher = cipher_new(CIPHER_AGENT, key);
    if (!cipher)
        return false;
    char text[2 * PUBLIC_KEY_BYTES + 1];
    hex_encode(key, sizeof key, text);
    bool whole =
        evbuffer_add_printf(tether->outgoing, "\n" TETHER_GREETING "%d %s\n", TETHER_PROTOCOL, text) > 0;
    while (whole && evbuffer_get_length(tether->incoming) < sizeof key)
        whole = wait_once(tether);
    if (whole && evbuffer_remove(tether->incoming, key, sizeof key) == sizeof key)
        return start_cipher(tether, cipher, key);
    cipher_free(cipher);
    return false;
}

bool tether_answer(struct tether *tether, const char *hexadecimal)
{
    uint8_t other[PUBLIC_KEY_BYTES];
    if (hex_decode(hexadecimal, other, sizeof other) != sizeof other)
        return false;
    uint8_t own[PUBLIC_KEY_BYTES];
    struct cipher *cipher = cipher_new(CIPHER_LAUNCHER, own);
    return cipher && start_cipher(tether, cipher, other) &&
           evbuffer_add(tether->outgoing, own, sizeof own) == 0;
}
