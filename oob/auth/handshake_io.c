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
    return socket->nearby ? MEDIUM_UNIX : MEDIUM_TCP;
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
    greeting->user_proof = NULL;
    handshake_init(&greeting->handshake, keys, medium_of(socket), dialler);
    greeting->handshake.locality = locality_of(platform, socket, dialler);
}

void greeting_make_own_socket(struct greeting *greeting)
{
    greeting->handshake.medium = MEDIUM_OWN_SOCKET;
}

/* For what the handshake could not do. */
static int failure(const struct greeting *greeting)
{
    const struct handshake *handshake = &greeting->handshake;
    return handshake->key && !keyring_find(handshake->keys, handshake->key) ? -ECONNABORTED : -ENOMEM;
}

/* ---- The user, where there is no key ---- */

static bool must_be_own_user(const struct greeting *greeting)
{
    const struct keyring *keys = greeting->handshake.keys;
    return keys->keyless && keys->level != SECURITY_NONE;
}

/* Names one end of this very connection, so that whoever relays a handshake gains nothing by it. A hub's
 * socket is bound to the handshake by its exchange of keys, and any other by its addresses. */
static bool make_token(struct greeting *greeting, bool own, char token[USER_TOKEN_LENGTH + 1])
{
    const struct socket *socket = greeting->socket;
    char label[2 * CHANNEL_ADDRESS_MAX + 16];
    int length = snprintf(label, sizeof label, "user of %s",
                          own == greeting->handshake.dialler ? "dialler" : "callee");
    if (!socket->calls)
        snprintf(label + length, sizeof label - (size_t)length, " %s %s",
                 address_format(own ? &socket->local : &socket->remote).text,
                 address_format(own ? &socket->remote : &socket->local).text);
    uint8_t secret[MAC_BYTES];
    if (!handshake_secret(&greeting->handshake, label, secret))
        return false;
    hex_encode(secret, USER_TOKEN_LENGTH / 2, token);
    return true;
}

/* A Unix socket shows its user by itself. */
static int prove_user(struct greeting *greeting)
{
    if (!must_be_own_user(greeting) || greeting->socket->nearby)
        return 0;
    char token[USER_TOKEN_LENGTH + 1];
    if (!make_token(greeting, true, token))
        return failure(greeting);
    return greeting->platform->calls->prove_user(greeting->platform, token, &greeting->user_proof);
}

/* Gives `success`, a refusal, or a negated errno. */
static int check_user(struct greeting *greeting, enum handshake_result success)
{
    if (!must_be_own_user(greeting))
        return (int)success;
    char token[USER_TOKEN_LENGTH + 1];
    if (!make_token(greeting, false, token))
        return failure(greeting);
    int error = greeting->platform->calls->check_user(greeting->socket, token);
    if (error == -EACCES)
        return HANDSHAKE_OTHER_USER;
    if (error == -ECONNREFUSED)
        return HANDSHAKE_UNKNOWN_USER;
    return error ? error : (int)success;
}

/* ---- The messages ---- */

static int start_tls(struct greeting *greeting)
{
    struct handshake *handshake = &greeting->handshake;
    if (!handshake_needs_tls(handshake))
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

/* One full segment and a short one. A stream of larger segments than a message may have goes untested. */
static size_t padded_length(const struct greeting *greeting)
{
    struct socket *socket = greeting->socket;
    if (medium_of(socket) != MEDIUM_TCP || socket_stays_on_host(socket))
        return 0;
    size_t segment = greeting->platform->calls->segment_size(socket);
    return segment < HANDSHAKE_BODY_MAX ? segment + 1 : 0;
}

int greeting_send_nonce(struct greeting *greeting)
{
    uint8_t nonce[HANDSHAKE_NONCE_BYTES];
    int error = greeting->platform->calls->random(greeting->platform, nonce, sizeof nonce);
    if (error)
        return error;
    greeting->handshake.padded_length = padded_length(greeting);
    struct iovec message = handshake_nonce(&greeting->handshake, nonce);
    if (greeting->handshake.dialler || !message.iov_base)
        return send_whole(greeting, message);
    error = prove_user(greeting);
    if (!error)
        error = send_whole(greeting, message);
    return error ? error : start_tls(greeting);
}

int greeting_send_proof(struct greeting *greeting, const ProtobufCMessage *message)
{
    int error = greeting->handshake.dialler ? prove_user(greeting) : 0;
    return error ? error : send_whole(greeting, handshake_prove(&greeting->handshake, message));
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
    if (result == (greeting->handshake.dialler ? HANDSHAKE_NONCE : HANDSHAKE_PROVEN))
        return check_user(greeting, result);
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
    enum security level = handshake->keys->level;
    struct seal_keys keys = {.encrypt = level == SECURITY_AUTO || level == SECURITY_ENCRYPT};
    if (handshake_secret(handshake, "datagrams of the dialler", keys.of_dialler) &&
        handshake_secret(handshake, "datagrams of the callee", keys.of_callee))
        conduit_seal(greeting->socket, &keys);
    explicit_bzero(&keys, sizeof keys);
}

static struct socket *end(struct greeting *greeting)
{
    struct socket *socket = greeting->socket;
    greeting->socket = NULL;
    if (greeting->user_proof)
        greeting->platform->calls->close(greeting->user_proof);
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
