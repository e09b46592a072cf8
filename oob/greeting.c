#include "oob/greeting.h"

#include "oob/transport/datagram/hub.h"

#include <errno.h>
#include <string.h>

static enum medium medium_of(const struct socket *socket)
{
    if (socket->calls)
        return MEDIUM_DATAGRAMS;
    return socket->nearby ? MEDIUM_UNIX : MEDIUM_TCP;
}

void greeting_begin(struct greeting *greeting, struct platform *platform, struct socket *socket,
                    const struct keyring *keys, bool dialler)
{
    const struct platform_calls *calls = platform->calls;
    greeting->platform = platform;
    greeting->socket = socket;
    greeting->calls = socket->calls
                          ? *socket->calls
                          : (struct socket_calls){calls->watch, calls->read, calls->write, calls->close};
    greeting->securing = false;
    handshake_init(&greeting->handshake, keys, medium_of(socket), dialler);
}

/* For what the handshake could not do. */
static int failure(const struct greeting *greeting)
{
    const struct handshake *handshake = &greeting->handshake;
    return handshake->key && !keyring_find(handshake->keys, handshake->key) ? -ECONNABORTED : -ENOMEM;
}

/* A Unix socket crosses no network. */
static int start_tls(struct greeting *greeting)
{
    struct handshake *handshake = &greeting->handshake;
    if (handshake->keys->level != SECURITY_ENCRYPT || handshake->medium != MEDIUM_TCP)
        return 0;
    uint8_t secret[TLS_SECRET_BYTES];
    if (!handshake_secret(handshake, "tls", secret))
        return failure(greeting);
    int error = greeting->platform->calls->start_tls(greeting->socket, secret, handshake->dialler);
    explicit_bzero(secret, sizeof secret);
    greeting->securing = !error;
    return error;
}

/* Each message is small and goes into an empty buffer, so a short write is a failure. */
static int send_whole(struct greeting *greeting, struct iovec message)
{
    const struct socket_calls *calls = &greeting->calls;
    if (!message.iov_base)
        return failure(greeting);
    ssize_t moved = calls->write(greeting->socket, &message, 1);
    if (moved < 0)
        return (int)moved;
    return (size_t)moved == message.iov_len ? calls->watch(greeting->socket, SOCKET_READABLE) : -ENOBUFS;
}

int greeting_send_nonce(struct greeting *greeting)
{
    uint8_t nonce[HANDSHAKE_NONCE_BYTES];
    int error = greeting->platform->calls->random(greeting->platform, nonce, sizeof nonce);
    if (!error)
        error = send_whole(greeting, handshake_nonce(&greeting->handshake, nonce));
    return error || greeting->handshake.dialler ? error : start_tls(greeting);
}

int greeting_send_proof(struct greeting *greeting, const ProtobufCMessage *message)
{
    return send_whole(greeting, handshake_prove(&greeting->handshake, message));
}

int greeting_send_rebuff(struct greeting *greeting)
{
    return send_whole(greeting, handshake_rebuff(&greeting->handshake));
}

static int read_message(struct greeting *greeting)
{
    enum handshake_result result = HANDSHAKE_MORE;
    while (result == HANDSHAKE_MORE) {
        struct iovec room = handshake_room(&greeting->handshake);
        if (!room.iov_base)
            return -ENOMEM;
        ssize_t moved = greeting->calls.read(greeting->socket, room.iov_base, room.iov_len);
        if (moved == -EAGAIN)
            break;
        if (moved <= 0)
            return moved ? (int)moved : -ECONNRESET;
        result = handshake_took(&greeting->handshake, (size_t)moved);
    }
    return result == HANDSHAKE_NO_MEMORY || result == HANDSHAKE_WITHDRAWN ? failure(greeting) : (int)result;
}

/* The dialler's turn comes only once TLS is up. */
static int secure(struct greeting *greeting)
{
    int error = greeting->platform->calls->shake_tls(greeting->socket);
    if (error == -EAGAIN)
        return HANDSHAKE_MORE;
    if (error)
        return error == -EPROTO ? HANDSHAKE_GARBAGE : error;
    greeting->securing = false;
    return greeting->handshake.dialler ? HANDSHAKE_NONCE : read_message(greeting);
}

int greeting_read(struct greeting *greeting)
{
    if (greeting->securing)
        return secure(greeting);
    int result = read_message(greeting);
    if (result != HANDSHAKE_NONCE || !greeting->handshake.dialler)
        return result;
    int error = start_tls(greeting);
    if (error)
        return error;
    return greeting->securing ? secure(greeting) : result;
}

static void give_keys(struct greeting *greeting)
{
    _Static_assert((int)SEAL_KEY_BYTES == MAC_BYTES, "a secret is a key");
    struct handshake *handshake = &greeting->handshake;
    struct seal_keys keys = {.encrypt = handshake->keys->level == SECURITY_ENCRYPT};
    if (handshake_secret(handshake, "datagrams of the dialler", keys.of_dialler) &&
        handshake_secret(handshake, "datagrams of the callee", keys.of_callee))
        conduit_seal(greeting->socket, &keys);
    explicit_bzero(&keys, sizeof keys);
}

static struct socket *end(struct greeting *greeting)
{
    struct socket *socket = greeting->socket;
    greeting->socket = NULL;
    handshake_free(&greeting->handshake);
    return socket;
}

struct socket *greeting_take(struct greeting *greeting)
{
    if (!greeting->socket)
        return NULL;
    greeting->socket->key = greeting->handshake.key;
    if (greeting->handshake.medium == MEDIUM_DATAGRAMS)
        give_keys(greeting);
    return end(greeting);
}

void greeting_close(struct greeting *greeting)
{
    if (greeting->socket)
        greeting->calls.close(end(greeting));
}
