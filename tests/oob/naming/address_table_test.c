#include "oob/naming/address_table.h"
#include "oob/naming/card.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { SIZE = 1000, HOSTS = 2 };

static struct blob *build(void)
{
    static char *const hosts[HOSTS] = {"node0", "node1"};
    Wire__Card cards[SIZE];
    Wire__Card *pointers[SIZE];
    for (uint32_t rank = 0; rank < SIZE; rank++) {
        wire__card__init(&cards[rank]);
        cards[rank].incarnation = UINT64_MAX - rank;
        cards[rank].port = 60000 + rank;
        cards[rank].queue_pair = QUEUE_PAIR_MAX - rank;
        cards[rank].host = hosts[rank % HOSTS];
        pointers[rank] = &cards[rank];
    }
    return address_table_build(pointers, SIZE);
}

static void a_rank_costs_21_bytes_and_comes_back_whole(void **state)
{
    (void)state;
    struct blob *table = build();
    assert_in_range(table->length, 21 * SIZE, 21 * SIZE + 32);
    assert_true(address_table_fits(table->bytes, table->length, SIZE));
    for (uint32_t rank = 0; rank < SIZE; rank++) {
        Wire__Card *card = address_table_card(table, rank);
        assert_true(card_is_sound(card) && card->incarnation == UINT64_MAX - rank &&
                    card->port == 60000 + rank && card->queue_pair == QUEUE_PAIR_MAX - rank);
        assert_string_equal(card->host, rank % HOSTS ? "node1" : "node0");
        card_free(card);
    }
    blob_release(table);
}

static void a_damaged_table_is_never_read_past_its_end(void **state)
{
    (void)state;
    struct blob *table = build();
    assert_false(address_table_fits(table->bytes, table->length, SIZE + 1));
    assert_false(address_table_fits(table->bytes, 21 * SIZE, SIZE));
    memset(table->bytes + 14, 0xff, 4);
    assert_null(address_table_card(table, 0));
    blob_release(table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rank_costs_21_bytes_and_comes_back_whole),
        cmocka_unit_test(a_damaged_table_is_never_read_past_its_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
