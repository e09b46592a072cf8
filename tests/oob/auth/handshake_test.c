#include "oob/auth/handshake.h"
#include "proto/control.pb-c.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define KEY "the key of this test"

enum { MESSAGES = 4, MESSAGE_MAX = 128 };

struct recording {
    uint8_t bytes[MESSAGES][MESSAGE_MAX];
    size_t lengths[MESSAGES];
};

static struct keyring keyrings[2]; /* the dialler's and the callee's */

static enum medium medium = MEDIUM_TCP;

static int back_to_tcp(void **state)
{
    (void)state;
    medium = MEDIUM_TCP;
    return 0;
}

static void begin(struct handshake *handshake, const char *keys, bool dialler)
{
    keyrings[!dialler] = (struct keyring){0};
    assert_true(keyring_replace(&keyrings[!dialler], keys));
    handshake_init(handshake, &keyrings[!dialler], medium, dialler);
}

/* A byte at a time. It must have asked for no more than the message by its end. */
static enum handshake_result feed(struct handshake *handshake, const uint8_t *bytes, size_t length)
{
    enum handshake_result result = HANDSHAKE_MORE;
    for (size_t at = 0; at < length && result == HANDSHAKE_MORE; at++) {
        struct iovec room = handshake_room(handshake);
        *(uint8_t *)room.iov_base = bytes[at];
        result = handshake_took(handshake, 1);
        if (result == HANDSHAKE_NONCE || result == HANDSHAKE_PROVEN)
            assert_int_equal(room.iov_len, 1);
    }
    return result;
}

static struct iovec speak(struct handshake *handshake, int step, uint8_t nonce)
{
    Wire__Hello hello = WIRE__HELLO__INIT;
    hello.job = "train";
    return step < 2 ? handshake_nonce(handshake, (uint8_t[HANDSHAKE_NONCE_BYTES]){nonce})
                    : handshake_prove(handshake, &hello.base);
}

/* Whether both ends get through, when one bit of one message is flipped on its way. */
static bool reliable(const char *callee_key, int flipped_step, size_t flipped_bit,
                     struct recording *recording)
{
    struct handshake ends[2];
    begin(&ends[0], KEY, true);
    begin(&ends[1], callee_key, false);
    bool going = true;
    for (int step = 0; step < MESSAGES && going; step++) {
        struct iovec message = speak(&ends[step % 2], step, (uint8_t)step);
        uint8_t *bytes = memcpy(recording->bytes[step], message.iov_base, message.iov_len);
        recording->lengths[step] = message.iov_len;
        if (step == flipped_step)
            bytes[flipped_bit / 8] ^= (uint8_t)(1 << flipped_bit % 8);
        enum handshake_result result = feed(&ends[1 - step % 2], bytes, message.iov_len);
        going = result == (step < 2 ? HANDSHAKE_NONCE : HANDSHAKE_PROVEN);
    }
    handshake_free(&ends[0]);
    handshake_free(&ends[1]);
    return going;
}

static void only_the_same_key_gets_through(void **state)
{
    (void)state;
    struct recording recording;
    assert_true(reliable(KEY, -1, 0, &recording));
    assert_false(reliable(KEY "!", -1, 0, &recording));
    assert_false(reliable("", -1, 0, &recording));
}

static enum handshake_result pass(struct handshake ends[2], int step, uint8_t nonce)
{
    struct iovec message = speak(&ends[step % 2], step, nonce);
    return feed(&ends[1 - step % 2], message.iov_base, message.iov_len);
}

static void open_both(struct handshake ends[2], const char *dialler_keys, const char *callee_keys,
                      uint8_t nonce)
{
    begin(&ends[0], dialler_keys, true);
    begin(&ends[1], callee_keys, false);
    assert_int_equal(pass(ends, 0, 0), HANDSHAKE_NONCE);
    assert_int_equal(pass(ends, 1, nonce), HANDSHAKE_NONCE);
}

static void free_both(struct handshake ends[2])
{
    handshake_free(&ends[0]);
    handshake_free(&ends[1]);
}

static void the_diallers_first_key_that_both_hold_is_used(void **state)
{
    (void)state;
    struct handshake ends[2];
    open_both(ends, "a\nb\nc", "d\ne\nc\nb", 0);
    assert_int_equal(ends[0].key, keyrings[0].keys[1].serial);
    assert_int_equal(ends[1].key, keyrings[1].keys[3].serial);
    assert_int_equal(pass(ends, 2, 0), HANDSHAKE_PROVEN);
    assert_int_equal(pass(ends, 3, 0), HANDSHAKE_PROVEN);
    free_both(ends);
}

static void a_key_that_is_withdrawn_meanwhile_proves_nothing(void **state)
{
    (void)state;
    struct handshake ends[2];
    open_both(ends, "a", "a\nb", 0);
    keyring_replace(&keyrings[1], "b");
    assert_int_equal(pass(ends, 2, 0), HANDSHAKE_WITHDRAWN);
    free_both(ends);
}

static void a_handshake_cannot_be_carried_over_to_another_medium(void **state)
{
    (void)state;
    static const enum medium media[] = {MEDIUM_TCP, MEDIUM_UNIX, MEDIUM_DATAGRAMS};
    for (size_t i = 0; i < 9; i++) {
        struct handshake ends[2];
        open_both(ends, KEY, KEY, 0);
        ends[0].medium = media[i / 3];
        ends[1].medium = media[i % 3];
        assert_int_equal(pass(ends, 2, 0), i / 3 == i % 3 ? HANDSHAKE_PROVEN : HANDSHAKE_WRONG_KEY);
        free_both(ends);
    }
}

static void a_secret_is_shared_and_belongs_to_one_handshake_and_one_use(void **state)
{
    (void)state;
    uint8_t secrets[4][MAC_BYTES];
    struct handshake ends[2];
    open_both(ends, KEY, KEY, 1);
    assert_true(handshake_secret(&ends[0], "one", secrets[0]));
    pass(ends, 2, 0);
    assert_true(handshake_secret(&ends[1], "one", secrets[1]) &&
                handshake_secret(&ends[1], "two", secrets[2]));
    free_both(ends);
    open_both(ends, KEY, KEY, 2);
    assert_true(handshake_secret(&ends[0], "one", secrets[3]));
    free_both(ends);
    assert_memory_equal(secrets[0], secrets[1], MAC_BYTES);
    assert_memory_not_equal(secrets[0], secrets[2], MAC_BYTES);
    assert_memory_not_equal(secrets[0], secrets[3], MAC_BYTES);
}

static void every_bit_of_every_message_is_covered(void **state)
{
    (void)state;
    struct recording whole;
    struct recording damaged;
    reliable(KEY, -1, 0, &whole);
    for (int step = 0; step < MESSAGES; step++)
        for (size_t bit = 0; bit < 8 * whole.lengths[step]; bit++)
            assert_false(reliable(KEY, step, bit, &damaged));
}

static void every_bit_is_covered_without_tls_too(void **state)
{
    medium = MEDIUM_DATAGRAMS;
    every_bit_of_every_message_is_covered(state);
}

static void where_tls_cannot_be_the_handshake_hides_names_itself(void **state)
{
    (void)state;
    static const enum medium media[] = {MEDIUM_DATAGRAMS, MEDIUM_OWN_SOCKET};
    for (size_t i = 0; i < 2; i++) {
        medium = media[i];
        struct handshake ends[2];
        open_both(ends, KEY, KEY, 0);
        assert_false(handshake_needs_tls(&ends[0]) || handshake_needs_tls(&ends[1]));
        for (int step = 2; step < MESSAGES; step++) {
            struct iovec message = speak(&ends[step % 2], step, 0);
            assert_null(memmem(message.iov_base, message.iov_len, "train", 5));
            assert_int_equal(feed(&ends[1 - step % 2], message.iov_base, message.iov_len), HANDSHAKE_PROVEN);
            struct iovec body = handshake_body(&ends[1 - step % 2]);
            assert_non_null(memmem(body.iov_base, body.iov_len, "train", 5));
        }
        free_both(ends);
    }
}

/* Whoever learns the key later can work out all that follows from the key and the messages alone. */
static void the_key_and_a_recording_do_not_give_the_secret_of_datagrams(void **state)
{
    (void)state;
    medium = MEDIUM_DATAGRAMS;
    struct handshake ends[2];
    open_both(ends, KEY, KEY, 0);
    uint8_t secrets[2][MAC_BYTES];
    assert_true(handshake_secret(&ends[0], "one", secrets[0]));
    assert_true(!ends[0].key_pair && !ends[1].key_pair);
    memset(ends[1].shared_secret, 0, SHARED_SECRET_BYTES);
    assert_true(handshake_secret(&ends[1], "one", secrets[1]));
    assert_memory_not_equal(secrets[0], secrets[1], MAC_BYTES);
    free_both(ends);
}

static bool needs_tls(enum security level, uint64_t dialler_locality, uint64_t callee_locality)
{
    struct handshake ends[2];
    for (int i = 0; i < 2; i++) {
        begin(&ends[i], KEY, i == 0);
        keyrings[i].level = level;
        ends[i].locality = i ? callee_locality : dialler_locality;
    }
    assert_int_equal(pass(ends, 0, 0), HANDSHAKE_NONCE);
    assert_int_equal(pass(ends, 1, 0), HANDSHAKE_NONCE);
    bool needed = handshake_needs_tls(&ends[0]);
    assert_int_equal(handshake_needs_tls(&ends[1]), needed);
    free_both(ends);
    return needed;
}

static void tls_is_left_out_only_if_both_ends_find_one_host(void **state)
{
    (void)state;
    assert_false(needs_tls(SECURITY_AUTO, 5, 5));
    assert_true(needs_tls(SECURITY_AUTO, 0, 0) && needs_tls(SECURITY_AUTO, 5, 0));
    assert_true(needs_tls(SECURITY_AUTO, 0, 5) && needs_tls(SECURITY_AUTO, 5, 6));
    assert_true(needs_tls(SECURITY_ENCRYPT, 5, 5));
    assert_false(needs_tls(SECURITY_AUTH, 0, 0));
}

static void a_callee_cannot_talk_a_dialler_out_of_tls(void **state)
{
    (void)state;
    struct handshake ends[2];
    begin(&ends[0], KEY, true);
    begin(&ends[1], KEY, false);
    assert_int_equal(pass(ends, 0, 0), HANDSHAKE_NONCE);
    ends[1].same_host = true;
    assert_int_equal(pass(ends, 1, 0), HANDSHAKE_NONCE);
    assert_true(handshake_needs_tls(&ends[0]));
    free_both(ends);
}

static void a_callee_without_the_key_cannot_claim_to_be_on_this_host(void **state)
{
    (void)state;
    struct handshake ends[2];
    for (int i = 0; i < 2; i++) {
        begin(&ends[i], KEY, i == 0);
        ends[i].locality = 5;
    }
    assert_int_equal(pass(ends, 0, 0), HANDSHAKE_NONCE);
    keyrings[1].keys[0].secret[0] ^= 1;
    assert_int_equal(pass(ends, 1, 0), HANDSHAKE_NONCE);
    assert_true(handshake_needs_tls(&ends[0]));
    free_both(ends);
}

static void a_recording_does_not_get_in(void **state)
{
    (void)state;
    struct recording old;
    reliable(KEY, -1, 0, &old);
    struct handshake callee;
    begin(&callee, KEY, false);
    assert_int_equal(feed(&callee, old.bytes[0], old.lengths[0]), HANDSHAKE_NONCE);
    speak(&callee, 1, 99);
    assert_int_equal(feed(&callee, old.bytes[2], old.lengths[2]), HANDSHAKE_WRONG_KEY);
    handshake_free(&callee);
}

static void a_dialler_does_not_believe_its_own_echo(void **state)
{
    (void)state;
    struct handshake dialler;
    begin(&dialler, KEY, true);
    for (int step = 0; step < MESSAGES; step += 2) {
        uint8_t echo[MESSAGE_MAX];
        struct iovec message = speak(&dialler, step, 1);
        memcpy(echo, message.iov_base, message.iov_len);
        assert_int_equal(feed(&dialler, echo, message.iov_len), step ? HANDSHAKE_WRONG_KEY : HANDSHAKE_NONCE);
    }
    handshake_free(&dialler);
}

static enum handshake_result greet_with(const char *bytes, size_t length, char *words, size_t capacity)
{
    struct handshake callee;
    begin(&callee, KEY, false);
    enum handshake_result result = feed(&callee, (const uint8_t *)bytes, length);
    handshake_describe_refusal(&callee, result, words, capacity);
    handshake_free(&callee);
    return result;
}

static void strangers_are_known_by_their_first_bytes(void **state)
{
    (void)state;
    char words[128];
    assert_int_equal(greet_with("G", 1, words, sizeof words), HANDSHAKE_GARBAGE);
    assert_int_equal(greet_with("RLHD\2\2\377\377", 8, words, sizeof words), HANDSHAKE_GARBAGE);
    assert_int_equal(greet_with("RLHD\1\7\20\0", 8, words, sizeof words), HANDSHAKE_MORE);
    assert_int_equal(greet_with("RLHD\3\4\20\0", 8, words, sizeof words), HANDSHAKE_VERSION);
    assert_string_equal(words, "it speaks protocol versions 3 to 4, and this process speaks version 2");
    assert_int_equal(greet_with("RLHD\1\1\32\0", 8, words, sizeof words), HANDSHAKE_VERSION);
    assert_string_equal(words, "it speaks protocol version 1, and this process speaks version 2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_same_key_gets_through),
        cmocka_unit_test(the_diallers_first_key_that_both_hold_is_used),
        cmocka_unit_test(a_key_that_is_withdrawn_meanwhile_proves_nothing),
        cmocka_unit_test(a_handshake_cannot_be_carried_over_to_another_medium),
        cmocka_unit_test(a_secret_is_shared_and_belongs_to_one_handshake_and_one_use),
        cmocka_unit_test(every_bit_of_every_message_is_covered),
        cmocka_unit_test_teardown(every_bit_is_covered_without_tls_too, back_to_tcp),
        cmocka_unit_test_teardown(where_tls_cannot_be_the_handshake_hides_names_itself, back_to_tcp),
        cmocka_unit_test_teardown(the_key_and_a_recording_do_not_give_the_secret_of_datagrams, back_to_tcp),
        cmocka_unit_test(tls_is_left_out_only_if_both_ends_find_one_host),
        cmocka_unit_test(a_callee_cannot_talk_a_dialler_out_of_tls),
        cmocka_unit_test(a_callee_without_the_key_cannot_claim_to_be_on_this_host),
        cmocka_unit_test(a_recording_does_not_get_in),
        cmocka_unit_test(a_dialler_does_not_believe_its_own_echo),
        cmocka_unit_test(strangers_are_known_by_their_first_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
