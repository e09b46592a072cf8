/* These tests pin what the control plane sends besides protobuf messages, and inside their bytes. */
#include "base/rankset.h"
#include "oob/auth/handshake.h"
#include "oob/bootstrap/launchers/derived_ports.h"
#include "oob/core/user_message.h"
#include "oob/naming/address_table.h"
#include "oob/naming/card.h"
#include "specimen.h"

#include <stdlib.h>

static enum handshake_result deliver(struct iovec message, const char *name, struct handshake *to)
{
    const uint8_t *bytes = specimen(message.iov_base, message.iov_len, "handshake.%s", name);
    enum handshake_result result = HANDSHAKE_MORE;
    for (size_t at = 0; at < message.iov_len; at++) {
        assert_int_equal(result, HANDSHAKE_MORE);
        *(uint8_t *)handshake_room(to).iov_base = bytes[at];
        result = handshake_took(to, 1);
    }
    return result;
}

static void the_handshake_is_as_stored(void **state)
{
    (void)state;
    struct keyring keys[2] = {{.level = SECURITY_ENCRYPT}, {.level = SECURITY_ENCRYPT}};
    assert_true(keyring_replace(&keys[0], "the dialler's own key\nthe key that both hold"));
    assert_true(keyring_replace(&keys[1], "the key that both hold"));
    struct handshake dialler;
    struct handshake callee;
    handshake_init(&dialler, &keys[0], MEDIUM_TCP, true);
    handshake_init(&callee, &keys[1], MEDIUM_TCP, false);
    Wire__Hello hello = WIRE__HELLO__INIT;
    hello.job = "train";
    Wire__Answer answer = WIRE__ANSWER__INIT;
    answer.rank = 3;

    assert_int_equal(deliver(handshake_nonce(&dialler, (const uint8_t *)"dialler's nonce."), "1", &callee),
                     HANDSHAKE_NONCE);
    assert_int_equal(deliver(handshake_nonce(&callee, (const uint8_t *)"a callee's nonce"), "2", &dialler),
                     HANDSHAKE_NONCE);
    assert_int_equal(deliver(handshake_prove(&dialler, &hello.base), "3", &callee), HANDSHAKE_PROVEN);
    assert_int_equal(deliver(handshake_prove(&callee, &answer.base), "4", &dialler), HANDSHAKE_PROVEN);
    uint8_t secret[MAC_BYTES];
    assert_true(handshake_secret(&dialler, "label", secret));
    specimen(secret, sizeof secret, "handshake.secret");

    handshake_free(&dialler);
    handshake_init(&dialler, &keys[0], MEDIUM_TCP, true);
    handshake_nonce(&dialler, secret);
    assert_int_equal(deliver(handshake_rejection(&callee), "reject", &dialler), HANDSHAKE_WRONG_KEY);
    handshake_free(&dialler);
    handshake_free(&callee);
    SPECIMEN_NUMBERS("transport", MEDIUM_TCP, MEDIUM_UNIX, MEDIUM_DATAGRAMS, MEDIUM_OWN_SOCKET);
    SPECIMEN_NUMBERS("security", SECURITY_AUTO, SECURITY_AUTH, SECURITY_NONE, SECURITY_ENCRYPT);
}

static void a_set_of_ranks_is_as_stored(void **state)
{
    (void)state;
    struct rankset set;
    struct rankset decoded;
    assert_true(rankset_init(&set, 70000) && rankset_init(&decoded, 70000));
    rankset_add(&set, 2);
    for (rh_peer rank = 0x010203; rank < 0x010203 + 0x0405; rank++)
        rankset_add(&set, rank);
    size_t length = 0;
    uint8_t *bytes = rankset_pack(&set, &length);
    assert_true(rankset_unpack(&decoded, specimen(bytes, length, "ranks"), length));
    assert_true(rankset_equal(&set, &decoded));
    free(bytes);
    rankset_free(&set);
    rankset_free(&decoded);
}

static void the_table_is_as_stored(void **state)
{
    (void)state;
    Wire__Card cards[3] = {WIRE__CARD__INIT, WIRE__CARD__INIT, WIRE__CARD__INIT};
    for (uint32_t rank = 0; rank < 3; rank++) {
        cards[rank].incarnation = 0x8877665544332211 + rank;
        cards[rank].port = 7000 + rank;
        cards[rank].host = rank < 2 ? "node1" : "node2";
    }
    struct blob *table = address_table_build((Wire__Card *[]){&cards[0], &cards[1], &cards[2]}, 3);
    memmove(table->bytes, specimen(table->bytes, table->length, "table"), table->length);
    assert_true(address_table_fits(table->bytes, table->length, 3));
    for (uint32_t rank = 0; rank < 3; rank++) {
        Wire__Card *card = address_table_card(table, rank);
        assert_int_equal(card->incarnation, cards[rank].incarnation);
        assert_int_equal(card->port, cards[rank].port);
        assert_string_equal(card->host, cards[rank].host);
        card_free(card);
    }
    blob_release(table);
}

static void a_user_message_is_as_stored(void **state)
{
    (void)state;
    struct blob *user_message = user_message_new(0x8877665544332211, 1);
    *user_message_data(user_message) = 'x';
    memmove(user_message->bytes, specimen(user_message->bytes, user_message->length, "user.message"),
            user_message->length);
    assert_int_equal(user_message_tag(user_message), 0x8877665544332211);
    blob_release(user_message);
}

static void a_launch_keeps_its_name_and_ports(void **state)
{
    (void)state;
    struct job_info info = {.rank = 1};
    assert_int_equal(derived_ports_prepare(&(struct settings){0}, "node1", "slurm", "812-3", &info, NULL),
                     RH_OK);
    assert_string_equal(info.job, "slurm-812-3");
    uint16_t port = htons(info.root->locations[0].address.port);
    specimen(&port, sizeof port, "launch.port");
    free(info.root);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_handshake_is_as_stored),
        cmocka_unit_test(a_set_of_ranks_is_as_stored),
        cmocka_unit_test(the_table_is_as_stored),
        cmocka_unit_test(a_user_message_is_as_stored),
        cmocka_unit_test(a_launch_keeps_its_name_and_ports),
        cmocka_unit_test(no_stored_specimen_is_left_out),
    };
    specimens_open("control");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
