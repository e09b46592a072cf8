/* Two ends that hold the key shake hands, and the input is XORed into the bytes between them. An end that
 * waits for more than was sent gets the input's next bytes. Neither may take a spoilt exchange for proof. */
#include "fuzz.h"

#include "oob/auth/handshake.h"
#include "proto/control.pb-c.h"

struct wire {
    struct cursor noise;
    bool spoilt;
};

static enum handshake_result carry(struct wire *wire, struct iovec message, struct handshake *to)
{
    REQUIRE(message.iov_base);
    struct cursor sent = cursor_over(message.iov_base, message.iov_len);
    enum handshake_result result = HANDSHAKE_MORE;
    while (result == HANDSHAKE_MORE && (sent.left || wire->noise.left)) {
        struct iovec room = handshake_room(to);
        REQUIRE(room.iov_len > 0 && room.iov_len <= HANDSHAKE_BODY_MAX);
        uint8_t noise = (uint8_t)cursor_get(&wire->noise, 1);
        wire->spoilt |= noise != 0;
        *(uint8_t *)room.iov_base = (uint8_t)cursor_get(&sent, 1) ^ noise;
        result = handshake_took(to, 1);
    }
    REQUIRE(wire->spoilt ? result != HANDSHAKE_PROVEN
                         : result == HANDSHAKE_NONCE || result == HANDSHAKE_PROVEN);
    if (result == HANDSHAKE_VERSION || result == HANDSHAKE_LEVEL || result == HANDSHAKE_WRONG_KEY) {
        char words[256];
        handshake_describe_refusal(to, result, words, sizeof words);
        REQUIRE(to->dialler || handshake_rejection(to).iov_base);
    }
    return result;
}

static bool shake(struct wire *wire, struct handshake *dialler, struct handshake *callee)
{
    static const uint8_t nonces[2][HANDSHAKE_NONCE_BYTES] = {{1}, {2}};
    Wire__Hello hello = WIRE__HELLO__INIT;
    Wire__Answer answer = WIRE__ANSWER__INIT;
    hello.rank = answer.rank = 1;
    return carry(wire, handshake_nonce(dialler, nonces[0]), callee) == HANDSHAKE_NONCE &&
           carry(wire, handshake_nonce(callee, nonces[1]), dialler) == HANDSHAKE_NONCE &&
           carry(wire, handshake_prove(dialler, &hello.base), callee) == HANDSHAKE_PROVEN &&
           carry(wire, handshake_prove(callee, &answer.base), dialler) == HANDSHAKE_PROVEN;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct keyring keys = {.level = SECURITY_AUTH};
    REQUIRE(keyring_replace(&keys, "a key for the fuzzer\nand another one for it"));
    struct handshake dialler;
    struct handshake callee;
    handshake_init(&dialler, &keys, MEDIUM_TCP, true);
    handshake_init(&callee, &keys, MEDIUM_TCP, false);
    struct wire wire = {.noise = cursor_over(bytes, length)};
    REQUIRE(shake(&wire, &dialler, &callee) || wire.spoilt);
    handshake_free(&dialler);
    handshake_free(&callee);
    return 0;
}
