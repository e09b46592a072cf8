#include "oob/handshake.h"

#include "base/cursor.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <stdio.h>
#include <stdlib.h>

/* Every message starts with the magic, the lowest and highest version, and the length of the rest. No
 * version may change that. The transcript starts with one more byte, which says whose MAC is being made. */
#define MAGIC "RLHD"
enum { MAGIC_BYTES = 4, PREAMBLE_BYTES = 8, MAC_BYTES = 32, ROLE_BYTES = 1 };

void handshake_init(struct handshake *handshake, const char *key, bool dialler)
{
    *handshake = (struct handshake){.key = key, .dialler = dialler, .length = ROLE_BYTES};
}

void handshake_free(struct handshake *handshake)
{
    free(handshake->transcript);
    handshake->transcript = NULL;
}

static bool reserve(struct handshake *handshake, size_t length)
{
    uint8_t *transcript = realloc(handshake->transcript, handshake->length + length);
    if (transcript)
        handshake->transcript = transcript;
    return transcript != NULL;
}

/* Over all of the transcript but the place of the MAC itself, at its end. */
static bool compute_mac(struct handshake *handshake, bool by_dialler, uint8_t mac[MAC_BYTES])
{
    handshake->transcript[0] = by_dialler ? 'D' : 'C';
    return HMAC(EVP_sha256(), handshake->key, (int)strlen(handshake->key), handshake->transcript,
                handshake->length - MAC_BYTES, mac, NULL) != NULL;
}

/* Appends an outgoing message, and returns the place for what follows its preamble. */
static uint8_t *begin_message(struct handshake *handshake, size_t length)
{
    if (length > HANDSHAKE_BODY_MAX || !reserve(handshake, PREAMBLE_BYTES + length))
        return NULL;
    handshake->start = handshake->length;
    handshake->length += PREAMBLE_BYTES + length;
    struct cursor cursor = cursor_over(handshake->transcript + handshake->start, PREAMBLE_BYTES);
    cursor_put_bytes(&cursor, MAGIC, MAGIC_BYTES);
    cursor_put(&cursor, PROTOCOL_VERSION, 1);
    cursor_put(&cursor, PROTOCOL_VERSION, 1);
    cursor_put(&cursor, length, 2);
    return cursor.at;
}

static struct iovec latest(const struct handshake *handshake)
{
    return (struct iovec){handshake->transcript + handshake->start, handshake->length - handshake->start};
}

struct iovec handshake_nonce(struct handshake *handshake, const uint8_t nonce[HANDSHAKE_NONCE_BYTES])
{
    uint8_t *body = begin_message(handshake, HANDSHAKE_NONCE_BYTES);
    if (!body)
        return (struct iovec){0};
    memcpy(body, nonce, HANDSHAKE_NONCE_BYTES);
    return latest(handshake);
}

struct iovec handshake_prove(struct handshake *handshake, const ProtobufCMessage *message)
{
    size_t length = protobuf_c_message_get_packed_size(message);
    uint8_t *body = begin_message(handshake, length + MAC_BYTES);
    if (!body)
        return (struct iovec){0};
    protobuf_c_message_pack(message, body);
    return compute_mac(handshake, handshake->dialler, body + length) ? latest(handshake) : (struct iovec){0};
}

struct iovec handshake_rebuff(struct handshake *handshake)
{
    return begin_message(handshake, 0) ? latest(handshake) : (struct iovec){0};
}

struct iovec handshake_room(struct handshake *handshake)
{
    if (!handshake->missing) {
        handshake->start = handshake->length;
        handshake->missing = PREAMBLE_BYTES;
    }
    if (!reserve(handshake, handshake->missing))
        return (struct iovec){0};
    return (struct iovec){handshake->transcript + handshake->length, handshake->missing};
}

static enum handshake_result read_preamble(struct handshake *handshake)
{
    struct cursor cursor = cursor_over(handshake->transcript + handshake->start, PREAMBLE_BYTES);
    cursor_skip(&cursor, MAGIC_BYTES);
    handshake->lowest = (uint8_t)cursor_get(&cursor, 1);
    handshake->highest = (uint8_t)cursor_get(&cursor, 1);
    size_t length = cursor_get(&cursor, 2);
    if (handshake->lowest > PROTOCOL_VERSION || handshake->highest < PROTOCOL_VERSION)
        return HANDSHAKE_VERSION;
    if (handshake->received && handshake->dialler && !length)
        return HANDSHAKE_WRONG_KEY;
    size_t least = handshake->received ? MAC_BYTES : HANDSHAKE_NONCE_BYTES;
    if (length < least || length > HANDSHAKE_BODY_MAX)
        return HANDSHAKE_GARBAGE;
    handshake->missing = length;
    return HANDSHAKE_MORE;
}

static enum handshake_result check_proof(struct handshake *handshake)
{
    uint8_t mac[MAC_BYTES];
    if (!compute_mac(handshake, !handshake->dialler, mac))
        return HANDSHAKE_NO_MEMORY;
    const uint8_t *given = handshake->transcript + handshake->length - MAC_BYTES;
    return CRYPTO_memcmp(mac, given, MAC_BYTES) ? HANDSHAKE_WRONG_KEY : HANDSHAKE_PROVEN;
}

enum handshake_result handshake_took(struct handshake *handshake, size_t length)
{
    handshake->length += length;
    handshake->missing -= length;
    struct iovec message = latest(handshake);
    if (memcmp(message.iov_base, MAGIC, message.iov_len < MAGIC_BYTES ? message.iov_len : MAGIC_BYTES) != 0)
        return HANDSHAKE_GARBAGE;
    if (handshake->missing)
        return HANDSHAKE_MORE;
    if (message.iov_len == PREAMBLE_BYTES)
        return read_preamble(handshake);
    return handshake->received++ ? check_proof(handshake) : HANDSHAKE_NONCE;
}

struct iovec handshake_body(const struct handshake *handshake)
{
    size_t start = handshake->start + PREAMBLE_BYTES;
    return (struct iovec){handshake->transcript + start, handshake->length - MAC_BYTES - start};
}

void handshake_describe_versions(const struct handshake *handshake, char *words, size_t capacity)
{
    char theirs[32];
    if (handshake->lowest == handshake->highest)
        snprintf(theirs, sizeof theirs, "version %u", handshake->lowest);
    else
        snprintf(theirs, sizeof theirs, "versions %u to %u", handshake->lowest, handshake->highest);
    snprintf(words, capacity, "it speaks protocol %s, and this process speaks version %d", theirs,
             PROTOCOL_VERSION);
}
