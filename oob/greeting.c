#include "oob/greeting.h"

#include <errno.h>

void greeting_begin(struct greeting *greeting, struct platform *platform, struct socket *socket,
                    const char *key, bool dialler)
{
    greeting->platform = platform;
    greeting->socket = socket;
    handshake_init(&greeting->handshake, key, dialler);
}

/* Each message is small and goes into an empty buffer, so a short write is a failure. */
static int send_whole(struct greeting *greeting, struct iovec message)
{
    const struct platform_calls *calls = greeting->platform->calls;
    if (!message.iov_base)
        return -ENOMEM;
    ssize_t moved = calls->write(greeting->socket, &message, 1);
    if (moved < 0)
        return (int)moved;
    return (size_t)moved == message.iov_len ? calls->watch(greeting->socket, SOCKET_READABLE) : -ENOBUFS;
}

int greeting_send_nonce(struct greeting *greeting)
{
    uint8_t nonce[HANDSHAKE_NONCE_BYTES];
    int error = greeting->platform->calls->random(greeting->platform, nonce, sizeof nonce);
    return error ? error : send_whole(greeting, handshake_nonce(&greeting->handshake, nonce));
}

int greeting_send_proof(struct greeting *greeting, const ProtobufCMessage *message)
{
    return send_whole(greeting, handshake_prove(&greeting->handshake, message));
}

int greeting_send_rebuff(struct greeting *greeting)
{
    return send_whole(greeting, handshake_rebuff(&greeting->handshake));
}

int greeting_read(struct greeting *greeting)
{
    enum handshake_result result = HANDSHAKE_MORE;
    while (result == HANDSHAKE_MORE) {
        struct iovec room = handshake_room(&greeting->handshake);
        if (!room.iov_base)
            return -ENOMEM;
        ssize_t moved = greeting->platform->calls->read(greeting->socket, room.iov_base, room.iov_len);
        if (moved == -EAGAIN)
            break;
        if (moved <= 0)
            return moved ? (int)moved : -ECONNRESET;
        result = handshake_took(&greeting->handshake, (size_t)moved);
    }
    return result == HANDSHAKE_NO_MEMORY ? -ENOMEM : (int)result;
}

struct socket *greeting_take(struct greeting *greeting)
{
    struct socket *socket = greeting->socket;
    greeting->socket = NULL;
    handshake_free(&greeting->handshake);
    return socket;
}

void greeting_close(struct greeting *greeting)
{
    if (greeting->socket)
        greeting->platform->calls->close(greeting_take(greeting));
}
