#include "cli/run/tether.h"

#include "base/cursor.h"

#include <errno.h>
#include <event2/buffer.h>
#include <sys/socket.h>
#include <unistd.h>

/* Kind, rank, value and length. */
enum { FIELD = 4, HEADER = 4 * FIELD };

bool tether_open(struct tether *tether, int fd)
{
    *tether = (struct tether){.fd = fd, .incoming = evbuffer_new(), .outgoing = evbuffer_new()};
    if (tether->incoming && tether->outgoing && evutil_make_socket_nonblocking(fd) == 0)
        return true;
    tether_close(tether);
    return false;
}

void tether_close(struct tether *tether)
{
    if (tether->incoming)
        evbuffer_free(tether->incoming);
    if (tether->outgoing)
        evbuffer_free(tether->outgoing);
    if (tether->fd >= 0)
        close(tether->fd);
    *tether = (struct tether){.fd = -1, .broken = true};
}

size_t tether_backlog(const struct tether *tether)
{
    return evbuffer_get_length(tether->outgoing);
}

/* A failure is left for the reading side to find, after the notes that came before it. */
static void write_some(struct tether *tether)
{
    if (tether_backlog(tether) && evbuffer_write(tether->outgoing, tether->fd) < 0 && errno != EAGAIN)
        evbuffer_drain(tether->outgoing, tether_backlog(tether));
}

static void read_some(struct tether *tether)
{
    char bytes[NOTE_BYTES_MAX];
    ssize_t length = read(tether->fd, bytes, sizeof bytes);
    if (length < 0 && errno == EAGAIN)
        return;
    if (length <= 0 || evbuffer_add(tether->incoming, bytes, (size_t)length) != 0)
        tether->broken = true;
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
    if (evbuffer_add(tether->outgoing, header, sizeof header) != 0 ||
        (note->length && evbuffer_add(tether->outgoing, note->bytes, note->length) != 0))
        tether->broken = true;
    else
        write_some(tether);
}

struct pollfd tether_interest(const struct tether *tether)
{
    if (tether->broken)
        return (struct pollfd){.fd = -1};
    return (struct pollfd){.fd = tether->fd, .events = tether_backlog(tether) ? POLLIN | POLLOUT : POLLIN};
}

void tether_move(struct tether *tether)
{
    write_some(tether);
    read_some(tether);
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
    if (note->length > NOTE_BYTES_MAX) {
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
    return true;
}
