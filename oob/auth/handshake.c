#include "oob/auth/handshake.h"

#include "base/cursor.h"

#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>

/* Every message starts with the magic, the lowest and highest version, and the length of the rest. No version
 * may change that. The transcript starts with two more bytes: whose MAC is being made, and the medium. */
#define MAGIC "RLHD"
enum {
    MAGIC_BYTES = 4,
    PREAMBLE_BYTES = 8,
    ROLE_BYTES = 1,
    MEDIUM_BYTES = 1,
    HINT_BYTES = 8,
    LOCALITY_BYTES = 8,
    REJECTION_BYTES = 1
};

void handshake_init(struct handshake *handshake, const struct keyring *keys, enum medium medium, bool dialler)
{
    *handshake = (struct handshake){
        .keys = keys, .medium = medium, .dialler = dialler, .length = ROLE_BYTES + MEDIUM_BYTES};
}

void handshake_free(struct handshake *handshake)
{
    free(handshake->transcript);
    free(handshake->body);
    key_pair_free(handshake->key_pair);
    explicit_bzero(handshake, sizeof *handshake);
}

bool handshake_needs_tls(const struct handshake *handshake)
{
    enum security level = handshake->keys->level;
    return handshake->medium == MEDIUM_TCP &&
           (level == SECURITY_ENCRYPT || (level == SECURITY_AUTO && !handshake->same_host));
}

/* TLS needs a stream, and reads ahead, which would take the first bytes from a socket of the program's
 * own. */
static bool exchanges_keys(const struct handshake *handshake)
{
    return handshake->keys->level != SECURITY_NONE &&
           (handshake->medium == MEDIUM_DATAGRAMS || handshake->medium == MEDIUM_OWN_SOCKET);
}

static bool reserve(struct handshake *handshake, size_t length)
{
    uint8_t *transcript = realloc(handshake->transcript, handshake->length + length);
    if (transcript)
        handshake->transcript = transcript;
    return transcript != NULL;
}

static const struct key *chosen_key(const struct handshake *handshake)
{
    return keyring_find(handshake->keys, handshake->key);
}

static bool sign(struct handshake *handshake, uint8_t role, size_t length, uint8_t mac[MAC_BYTES])
{
    const struct key *key = chosen_key(handshake);
    handshake->transcript[0] = role;
    handshake->transcript[ROLE_BYTES] = (uint8_t)handshake->medium;
    return key && key_mac(key, handshake->transcript, length, mac);
}

/* Over all of the transcript but the place of the MAC itself, at its end. */
static bool compute_mac(struct handshake *handshake, bool by_dialler, uint8_t mac[MAC_BYTES])
{
    return sign(handshake, by_dialler ? 'D' : 'C', handshake->length - MAC_BYTES, mac);
}

bool handshake_secret(struct handshake *handshake, const char *label, uint8_t secret[MAC_BYTES])
{
    struct key common;
    bool made = sign(handshake, 'S', handshake->initial, common.secret) &&
                (!exchanges_keys(handshake) ||
                 key_mac(&common, handshake->shared_secret, SHARED_SECRET_BYTES, common.secret)) &&
                key_mac(&common, label, strlen(label), secret);
    explicit_bzero(&common, sizeof common);
    return made;
}

/* Encrypts or decrypts a Hello or an Answer, where TLS does not. Each has a key of its own, so the counter
 * can start at zero; the message's MAC covers the encrypted bytes. */
static bool run_cipher(struct handshake *handshake, bool by_dialler, uint8_t *body, size_t length)
{
    if (!exchanges_keys(handshake))
        return true;
    static const uint8_t counter[16];
    uint8_t key[MAC_BYTES];
    int done = 0;
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    bool ran = cipher && handshake_secret(handshake, by_dialler ? "hello" : "answer", key) &&
               EVP_EncryptInit_ex2(cipher, EVP_aes_256_ctr(), key, counter, NULL) &&
               EVP_EncryptUpdate(cipher, body, &done, body, (int)length);
    EVP_CIPHER_CTX_free(cipher);
    explicit_bzero(key, sizeof key);
    return ran;
}

/* A hint lets the holder of a key know it again, and differs with each nonce. It proves nothing. */
static bool make_hint(const struct key *key, const uint8_t *nonce, uint8_t hint[HINT_BYTES])
{
    uint8_t text[ROLE_BYTES + HANDSHAKE_NONCE_BYTES] = {'H'};
    uint8_t mac[MAC_BYTES];
    memcpy(text + ROLE_BYTES, nonce, HANDSHAKE_NONCE_BYTES);
    if (!key_mac(key, text, sizeof text, mac))
        return false;
    memcpy(hint, mac, HINT_BYTES);
    return true;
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

/* The same for either of the first two messages, which end with zeros if they are padded. */
static uint8_t *begin_padded(struct handshake *handshake, size_t length)
{
    size_t padded = MAX(PREAMBLE_BYTES + length, handshake->padded_length) - PREAMBLE_BYTES;
    uint8_t *body = begin_message(handshake, padded);
    return body ? memset(body, 0, padded) : NULL;
}

static struct iovec latest(const struct handshake *handshake)
{
    return (struct iovec){handshake->transcript + handshake->start, handshake->length - handshake->start};
}

static size_t public_key_length(const struct handshake *handshake)
{
    return exchanges_keys(handshake) ? PUBLIC_KEY_BYTES : 0;
}

static bool make_key_pair(struct handshake *handshake)
{
    if (exchanges_keys(handshake))
        handshake->key_pair = key_pair_new(handshake->public_key);
    return handshake->key_pair || !exchanges_keys(handshake);
}

static bool offer_keys(struct handshake *handshake, const uint8_t *nonce)
{
    const struct keyring *keys = handshake->keys;
    size_t length =
        HANDSHAKE_NONCE_BYTES + 3 + LOCALITY_BYTES + keys->count * HINT_BYTES + public_key_length(handshake);
    uint8_t *body = begin_padded(handshake, length);
    if (!body || !make_key_pair(handshake))
        return false;
    struct cursor cursor = cursor_over(body, length);
    cursor_put_bytes(&cursor, nonce, HANDSHAKE_NONCE_BYTES);
    cursor_put(&cursor, keys->level, 1);
    cursor_put(&cursor, handshake->medium == MEDIUM_OWN_SOCKET, 1);
    cursor_put(&cursor, handshake->locality, LOCALITY_BYTES);
    cursor_put(&cursor, keys->count, 1);
    for (size_t i = 0; i < keys->count; i++) {
        handshake->offered[i] = keys->keys[i].serial;
        if (!make_hint(&keys->keys[i], nonce, cursor_skip(&cursor, HINT_BYTES)))
            return false;
    }
    cursor_put_bytes(&cursor, handshake->public_key, public_key_length(handshake));
    return true;
}

/* By this the callee says that it has the dialler's locality. It covers the first message, and is made while
 * the second is the latest. */
static bool sign_locality(struct handshake *handshake, uint8_t mac[MAC_BYTES])
{
    return sign(handshake, 'L', handshake->start, mac);
}

static bool name_choice(struct handshake *handshake, const uint8_t *nonce)
{
    size_t length = HANDSHAKE_NONCE_BYTES + 1 + LOCALITY_BYTES + public_key_length(handshake);
    uint8_t *body = begin_padded(handshake, length);
    uint8_t mac[MAC_BYTES] = {0};
    if (!body || (handshake->same_host && !sign_locality(handshake, mac)))
        return false;
    struct cursor cursor = cursor_over(body, length);
    cursor_put_bytes(&cursor, nonce, HANDSHAKE_NONCE_BYTES);
    cursor_put(&cursor, handshake->choice, 1);
    cursor_put_bytes(&cursor, mac, LOCALITY_BYTES);
    cursor_put_bytes(&cursor, handshake->public_key, public_key_length(handshake));
    handshake->initial = handshake->length;
    return true;
}

struct iovec handshake_nonce(struct handshake *handshake, const uint8_t nonce[HANDSHAKE_NONCE_BYTES])
{
    bool made = handshake->dialler ? offer_keys(handshake, nonce) : name_choice(handshake, nonce);
    return made ? latest(handshake) : (struct iovec){0};
}

struct iovec handshake_prove(struct handshake *handshake, const ProtobufCMessage *message)
{
    size_t length = protobuf_c_message_get_packed_size(message);
    uint8_t *body = begin_message(handshake, length + MAC_BYTES);
    if (!body)
        return (struct iovec){0};
    protobuf_c_message_pack(message, body);
    bool made = run_cipher(handshake, handshake->dialler, body, length) &&
                compute_mac(handshake, handshake->dialler, body + length);
    return made ? latest(handshake) : (struct iovec){0};
}

struct iovec handshake_rejection(struct handshake *handshake)
{
    uint8_t *body = begin_message(handshake, REJECTION_BYTES);
    if (!body)
        return (struct iovec){0};
    *body = (uint8_t)handshake->keys->level;
    return latest(handshake);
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
    bool rejection = handshake->dialler && length == REJECTION_BYTES;
    size_t least = handshake->received ? MAC_BYTES : HANDSHAKE_NONCE_BYTES;
    if ((length < least && !rejection) || length > HANDSHAKE_BODY_MAX)
        return HANDSHAKE_GARBAGE;
    handshake->missing = length;
    return HANDSHAKE_MORE;
}

static enum handshake_result choose_key(struct handshake *handshake, const uint8_t *nonce,
                                        const uint8_t *hints, size_t count)
{
    const struct keyring *keys = handshake->keys;
    uint8_t own[KEYS_MAX][HINT_BYTES];
    for (size_t i = 0; i < keys->count; i++)
        if (!make_hint(&keys->keys[i], nonce, own[i]))
            return HANDSHAKE_NO_MEMORY;
    for (; handshake->choice < count; handshake->choice++, hints += HINT_BYTES) {
        for (size_t i = 0; i < keys->count; i++) {
            if (!CRYPTO_memcmp(own[i], hints, HINT_BYTES)) {
                handshake->key = keys->keys[i].serial;
                return HANDSHAKE_NONCE;
            }
        }
    }
    return HANDSHAKE_WRONG_KEY;
}

/* Takes the public key that ends either of the first two messages. */
static enum handshake_result take_public_key(struct handshake *handshake, struct cursor *body)
{
    if (!exchanges_keys(handshake))
        return HANDSHAKE_NONCE;
    const uint8_t *other = cursor_skip(body, PUBLIC_KEY_BYTES);
    if (other && !handshake->dialler && !make_key_pair(handshake))
        return HANDSHAKE_NO_MEMORY;
    bool derived = other && key_pair_derive(handshake->key_pair, other, handshake->shared_secret);
    key_pair_free(handshake->key_pair);
    handshake->key_pair = NULL;
    return derived ? HANDSHAKE_NONCE : HANDSHAKE_GARBAGE;
}

/* A later edition may add to the end of either of the first two messages. */
static enum handshake_result take_offer(struct handshake *handshake, struct cursor body)
{
    const uint8_t *nonce = cursor_skip(&body, HANDSHAKE_NONCE_BYTES);
    handshake->level = (uint8_t)cursor_get(&body, 1);
    bool own_socket = cursor_get(&body, 1);
    uint64_t locality = cursor_get(&body, LOCALITY_BYTES);
    size_t count = cursor_get(&body, 1);
    const uint8_t *hints = cursor_skip(&body, count * HINT_BYTES);
    if (!hints || !count || count > KEYS_MAX)
        return HANDSHAKE_GARBAGE;
    if (handshake->level != handshake->keys->level)
        return HANDSHAKE_LEVEL;
    if (own_socket && handshake->medium == MEDIUM_TCP)
        handshake->medium = MEDIUM_OWN_SOCKET;
    handshake->same_host = locality && locality == handshake->locality;
    enum handshake_result result = choose_key(handshake, nonce, hints, count);
    return result == HANDSHAKE_NONCE ? take_public_key(handshake, &body) : result;
}

/* TLS stays on unless the callee shows that it holds the key and is on this host. */
static enum handshake_result take_choice(struct handshake *handshake, struct cursor body)
{
    cursor_skip(&body, HANDSHAKE_NONCE_BYTES);
    size_t choice = cursor_get(&body, 1);
    const uint8_t *given = cursor_skip(&body, LOCALITY_BYTES);
    if (body.failed || choice >= KEYS_MAX || !handshake->offered[choice])
        return HANDSHAKE_GARBAGE;
    handshake->key = handshake->offered[choice];
    handshake->initial = handshake->length;
    if (!chosen_key(handshake))
        return HANDSHAKE_WITHDRAWN;
    uint8_t mac[MAC_BYTES];
    if (handshake->locality && !sign_locality(handshake, mac))
        return HANDSHAKE_NO_MEMORY;
    handshake->same_host = handshake->locality && !CRYPTO_memcmp(mac, given, LOCALITY_BYTES);
    return take_public_key(handshake, &body);
}

static enum handshake_result take_rejection(struct handshake *handshake, struct cursor body)
{
    handshake->level = (uint8_t)cursor_get(&body, 1);
    return handshake->level == handshake->keys->level ? HANDSHAKE_WRONG_KEY : HANDSHAKE_LEVEL;
}

static size_t body_length(const struct handshake *handshake)
{
    return latest(handshake).iov_len - PREAMBLE_BYTES - MAC_BYTES;
}

/* Into a copy, since the next MAC covers the message as it came. */
static bool open_body(struct handshake *handshake)
{
    size_t length = body_length(handshake);
    free(handshake->body);
    handshake->body = malloc(length + 1);
    if (!handshake->body)
        return false;
    memcpy(handshake->body, handshake->transcript + handshake->start + PREAMBLE_BYTES, length);
    return run_cipher(handshake, !handshake->dialler, handshake->body, length);
}

static enum handshake_result check_proof(struct handshake *handshake)
{
    uint8_t mac[MAC_BYTES];
    if (!chosen_key(handshake))
        return HANDSHAKE_WITHDRAWN;
    if (!compute_mac(handshake, !handshake->dialler, mac))
        return HANDSHAKE_NO_MEMORY;
    const uint8_t *given = handshake->transcript + handshake->length - MAC_BYTES;
    if (CRYPTO_memcmp(mac, given, MAC_BYTES))
        return HANDSHAKE_WRONG_KEY;
    return open_body(handshake) ? HANDSHAKE_PROVEN : HANDSHAKE_NO_MEMORY;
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
    struct cursor body = cursor_over(message.iov_base, message.iov_len);
    cursor_skip(&body, PREAMBLE_BYTES);
    if (body.left == REJECTION_BYTES)
        return take_rejection(handshake, body);
    if (handshake->received++)
        return check_proof(handshake);
    return handshake->dialler ? take_choice(handshake, body) : take_offer(handshake, body);
}

struct iovec handshake_body(const struct handshake *handshake)
{
    return (struct iovec){handshake->body, body_length(handshake)};
}

void handshake_describe_refusal(const struct handshake *handshake, enum handshake_result result, char *words,
                                size_t capacity)
{
    if (result == HANDSHAKE_VERSION && handshake->lowest == handshake->highest)
        snprintf(words, capacity, "it speaks protocol version %u, and this process speaks version %d",
                 handshake->lowest, PROTOCOL_VERSION);
    else if (result == HANDSHAKE_VERSION)
        snprintf(words, capacity, "it speaks protocol versions %u to %u, and this process speaks version %d",
                 handshake->lowest, handshake->highest, PROTOCOL_VERSION);
    else if (result == HANDSHAKE_LEVEL)
        snprintf(words, capacity, "it has `security: %s`, and this process has `security: %s`",
                 security_name(handshake->level), security_name(handshake->keys->level));
    else if (result == HANDSHAKE_OTHER_USER)
        snprintf(words, capacity, "it is another user's; with no key, only one user's processes can meet");
    else if (result == HANDSHAKE_UNKNOWN_USER)
        snprintf(words, capacity,
                 "it has not shown that it is this user's; meeting through a proxy takes a key");
    else if (handshake->keys->keyless)
        snprintf(words, capacity, "it has a key, and this process has none; give it the same key_file");
    else
        snprintf(words, capacity, "it has another key");
}
