#include "oob/auth/handshake_io.h"

#include "base/hex.h"
#include "oob/transport/datagram/demux.h"

#include <errno.h>
#include <inttypes.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>

static enum medium medium_of(const struct socket *socket)
{
    if (socket->calls)
        return MEDIUM_DATAGRAMS;
    return socket->unix_domain ? MEDIUM_UNIX : MEDIUM_TCP;
}

/* A loopback address alone proves nothing, since a tunnel or a proxy may listen there. But then the two
 * processes do not see the same pair of addresses, or are not on the same host. */
static uint64_t locality_of(const struct platform *platform, const struct socket *socket, bool dialler)
{
    if (!socket_stays_on_host(socket) || !platform->host.network || medium_of(socket) != MEDIUM_TCP)
        return 0;
    char text[2 * CHANNEL_ADDRESS_MAX + 32];
    int length = snprintf(text, sizeof text, "%" PRIx64 " %s %s", platform->host.network,
                          address_format(dialler ? &socket->local : &socket->remote).text,
                          address_format(dialler ? &socket->remote : &socket->local).text);
    uint8_t digest[SHA256_DIGEST_LENGTH];
    uint64_t locality = 0;
    if (SHA256((const uint8_t *)text, (size_t)length, digest))
        memcpy(&locality, digest, sizeof locality);
    return locality;
}

void handshake_io_begin(struct handshake_io *io, struct platform *platform, struct socket *socket,
                        const struct keyring *keys, bool dialler)
{
    const struct platform_calls *calls = platform->calls;
    io->platform = platform;
    io->socket = socket;
    io->calls = socket->calls ? *socket->calls
                              : (struct socket_calls){calls->watch, calls->read, calls->write, calls->close};
    io->securing = false;
    io->user_proof = NULL;
    handshake_init(&io->handshake, keys, medium_of(socket), dialler);
    io->handshake.locality = locality_of(platform, socket, dialler);
}

/* For what the handshake could not do. */
static int failure(const struct handshake_io *io)
{
    return keyring_has_withdrawn(io->handshake.keys, io->handshake.key) ? -ECONNABORTED : -ENOMEM;
}

/* ---- The user, where there is no key ---- */

static bool must_be_own_user(const struct handshake_io *io)
{
    const struct keyring *keys = io->handshake.keys;
    return keys->keyless && keys->level != SECURITY_NONE;
}

/* Names one end of this very connection, so that whoever relays a handshake gains nothing by it. A
 * demultiplexer's socket is bound to the handshake by its exchange of keys, and any other by its
 * addresses. */
static bool make_token(struct handshake_io *io, bool own, char token[USER_TOKEN_LENGTH + 1])
{
    const struct socket *socket = io->socket;
    char label[2 * CHANNEL_ADDRESS_MAX + 16];
    int length =
        snprintf(label, sizeof label, "user of %s", own == io->handshake.dialler ? "dialler" : "callee");
    if (!socket->calls)
        snprintf(label + length, sizeof label - (size_t)length, " %s %s",
                 address_format(own ? &socket->local : &socket->remote).text,
                 address_format(own ? &socket->remote : &socket->local).text);
    uint8_t secret[MAC_BYTES];
    if (!handshake_secret(&io->handshake, label, secret))
        return false;
    hex_encode(secret, USER_TOKEN_LENGTH / 2, token);
    return true;
}

/* A Unix socket shows its user by itself. */
static int prove_user(struct handshake_io *io)
{
    if (!must_be_own_user(io) || io->socket->unix_domain)
        return 0;
    char token[USER_TOKEN_LENGTH + 1];
    if (!make_token(io, true, token))
        return failure(io);
    return io->platform->calls->prove_user(io->platform, token, &io->user_proof);
}

/* Gives `success`, a refusal, or a negated errno. */
static int check_user(struct handshake_io *io, enum handshake_result success)
{
    if (!must_be_own_user(io))
        return (int)success;
    char token[USER_TOKEN_LENGTH + 1];
    if (!make_token(io, false, token))
        return failure(io);
    int error = io->platform->calls->check_user(io->socket, token);
    if (error == -EACCES)
        return HANDSHAKE_OTHER_USER;
    if (error == -ECONNREFUSED)
        return HANDSHAKE_UNKNOWN_USER;
    return error ? error : (int)success;
}

/* ---- The messages ---- */

static int start_tls(struct handshake_io *io)
{
    struct handshake *handshake = &io->handshake;
    if (!handshake_needs_tls(handshake))
        return 0;
    uint8_t secret[TLS_SECRET_BYTES];
    if (!handshake_secret(handshake, "tls", secret))
        return failure(io);
    int error = io->platform->calls->start_tls(io->socket, secret, handshake->dialler);
    explicit_bzero(secret, sizeof secret);
    io->securing = !error;
    return error;
}

/* Each message is small and goes into an empty buffer, so a short write is a failure. */
static int send_whole(struct handshake_io *io, struct iovec message)
{
    const struct socket_calls *calls = &io->calls;
    if (!message.iov_base)
        return failure(io);
    ssize_t moved = calls->write(io->socket, &message, 1);
    if (moved < 0)
        return (int)moved;
    return (size_t)moved == message.iov_len ? calls->watch(io->socket, SOCKET_READABLE) : -ENOBUFS;
}

/* One full segment and a short one. A stream of larger segments than a message may have goes untested. */
static size_t padded_length(const struct handshake_io *io)
{
    struct socket *socket = io->socket;
    if (medium_of(socket) != MEDIUM_TCP || socket_stays_on_host(socket))
        return 0;
    size_t segment = io->platform->calls->segment_size(socket);
    return segment < HANDSHAKE_BODY_MAX ? segment + 1 : 0;
}

int handshake_io_send_nonce(struct handshake_io *io)
{
    uint8_t nonce[HANDSHAKE_NONCE_BYTES];
    int error = io->platform->calls->random(io->platform, nonce, sizeof nonce);
    if (error)
        return error;
    io->handshake.padded_length = padded_length(io);
    struct iovec message = handshake_nonce(&io->handshake, nonce);
    if (io->handshake.dialler || !message.iov_base)
        return send_whole(io, message);
    error = prove_user(io);
    if (!error)
        error = send_whole(io, message);
    return error ? error : start_tls(io);
}

int handshake_io_send_proof(struct handshake_io *io, const ProtobufCMessage *message)
{
    int error = io->handshake.dialler ? prove_user(io) : 0;
    return error ? error : send_whole(io, handshake_prove(&io->handshake, message));
}

int handshake_io_send_rejection(struct handshake_io *io)
{
    return send_whole(io, handshake_rejection(&io->handshake));
}

static int read_message(struct handshake_io *io)
{
    enum handshake_result result = HANDSHAKE_MORE;
    while (result == HANDSHAKE_MORE) {
        struct iovec room = handshake_room(&io->handshake);
        if (!room.iov_base)
            return -ENOMEM;
        ssize_t moved = io->calls.read(io->socket, room.iov_base, room.iov_len);
        if (moved == -EAGAIN)
            break;
        if (moved <= 0)
            return moved ? (int)moved : -ECONNRESET;
        result = handshake_took(&io->handshake, (size_t)moved);
    }
    if (result == (io->handshake.dialler ? HANDSHAKE_NONCE : HANDSHAKE_PROVEN))
        return check_user(io, result);
    return result == HANDSHAKE_NO_MEMORY || result == HANDSHAKE_WITHDRAWN ? failure(io) : (int)result;
}

/* The dialler's turn comes only once TLS is up. */
static int secure(struct handshake_io *io)
{
    int error = io->platform->calls->shake_tls(io->socket);
    if (error == -EAGAIN)
        return HANDSHAKE_MORE;
    if (error)
        return error == -EPROTO ? HANDSHAKE_GARBAGE : error;
    io->securing = false;
    return io->handshake.dialler ? HANDSHAKE_NONCE : read_message(io);
}

int handshake_io_read(struct handshake_io *io)
{
    if (io->securing)
        return secure(io);
    int result = read_message(io);
    if (result != HANDSHAKE_NONCE || !io->handshake.dialler)
        return result;
    int error = start_tls(io);
    if (error)
        return error;
    return io->securing ? secure(io) : result;
}

static void give_keys(struct handshake_io *io)
{
    _Static_assert((int)SEAL_KEY_BYTES == MAC_BYTES, "a secret is a key");
    struct handshake *handshake = &io->handshake;
    enum security level = handshake->keys->level;
    struct seal_keys keys = {.encrypt = level == SECURITY_AUTO || level == SECURITY_ENCRYPT};
    if (handshake_secret(handshake, "datagrams of the dialler", keys.of_dialler) &&
        handshake_secret(handshake, "datagrams of the callee", keys.of_callee))
        datagram_conn_seal(io->socket, &keys);
    explicit_bzero(&keys, sizeof keys);
}

static struct socket *end(struct handshake_io *io)
{
    struct socket *socket = io->socket;
    io->socket = NULL;
    if (io->user_proof)
        io->platform->calls->close(io->user_proof);
    handshake_free(&io->handshake);
    return socket;
}

struct socket *handshake_io_take(struct handshake_io *io)
{
    if (!io->socket)
        return NULL;
    io->socket->key = io->handshake.key;
    if (io->handshake.medium == MEDIUM_DATAGRAMS)
        give_keys(io);
    return end(io);
}

void handshake_io_close(struct handshake_io *io)
{
    if (io->socket)
        io->calls.close(end(io));
}
