/* Ranks on threads meet through an all-gather that somebody records. */
#include "base/hex.h"
#include "oob/bootstrap/bootstrap.h"
#include "oob/bootstrap/key_tree.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include <cmocka.h>

#define ROOT "job.0@tcp://10.0.0.1:7000"

enum { SIZE_MOST = 12, RECORDING_MAX = 16384 };

struct rank {
    rh_group group;
    const char *setting;
    struct job_info plan;
    rh_error why;
    const void *offer;
};

static struct rank ranks[SIZE_MOST];
static pthread_barrier_t barrier;
static uint8_t recording[RECORDING_MAX];
static size_t recorded;
static size_t spoilt; /* the place in the recording of a byte that is altered, or SIZE_MAX */

static int allgather(void *user, const void *own, void *all, size_t length)
{
    struct rank *self = user;
    size_t total = (size_t)self->group.size * length;
    self->offer = own;
    if (pthread_barrier_wait(&barrier)) {
        for (int rank = 0; rank < self->group.size; rank++, recorded += length)
            memcpy(recording + recorded, ranks[rank].offer, length);
        if (spoilt < recorded)
            recording[spoilt] ^= 1;
    }
    pthread_barrier_wait(&barrier);
    memcpy(all, recording + recorded - total, total);
    pthread_barrier_wait(&barrier);
    return 0;
}

static int fill_random(struct platform *platform, void *bytes, size_t length)
{
    (void)platform;
    return getentropy(bytes, length);
}

static void *meet(void *argument)
{
    struct rank *self = argument;
    struct settings settings;
    rh_options options = {RH_NO_ENVIRONMENT, .settings = (const char *[]){self->setting, NULL}};
    if (settings_load(&settings, &options, &self->why) != RH_OK)
        abort();
    struct platform platform = {.calls = &(struct platform_calls){.random = fill_random}};
    struct bootstrap_env surroundings = {&settings, &(struct interfaces){0}, &platform, false, &self->group};
    if (bootstrap_prepare(&surroundings, &self->plan, &self->why) == RH_OK)
        bootstrap_meet(&surroundings, &self->plan, ROOT, &self->why);
    settings_free(&settings);
    return NULL;
}

static int forget(void **state)
{
    (void)state;
    for (int rank = 0; rank < SIZE_MOST; rank++)
        job_info_free(&ranks[rank].plan);
    memset(ranks, 0, sizeof ranks);
    return 0;
}

static void start(int size, const char *setting, size_t spoil)
{
    forget(NULL);
    recorded = 0;
    spoilt = spoil;
    pthread_t threads[SIZE_MOST];
    pthread_barrier_init(&barrier, NULL, (unsigned)size);
    for (int rank = 0; rank < size; rank++) {
        ranks[rank] = (struct rank){.group = {rank, size, allgather, &ranks[rank]}, .setting = setting};
        assert_int_equal(pthread_create(&threads[rank], NULL, meet, &ranks[rank]), 0);
    }
    for (int rank = 0; rank < size; rank++)
        pthread_join(threads[rank], NULL);
    pthread_barrier_destroy(&barrier);
}

static void all_get_the_key_and_a_recording_does_not_show_it(void **state)
{
    (void)state;
    for (int size = 1; size <= SIZE_MOST; size++) {
        start(size, NULL, SIZE_MAX);
        const char *key = ranks[0].plan.key;
        for (int rank = 0; rank < size; rank++) {
            assert_true(ranks[rank].plan.met);
            assert_string_equal(ranks[rank].plan.key, key);
        }
        uint8_t bytes[KEY_TREE_SECRET_BYTES];
        assert_int_equal(hex_decode(key, bytes, sizeof bytes), sizeof bytes);
        assert_non_null(memmem(recording, recorded, ROOT, strlen(ROOT)));
        assert_null(memmem(recording, recorded, key, 16));
        assert_null(memmem(recording, recorded, bytes, 8));
    }
}

static void no_secret_of_the_tree_is_in_a_recording(void **state)
{
    (void)state;
    start(SIZE_MOST, NULL, SIZE_MAX);
    size_t part = sizeof(struct key_tree_branch) + strlen(ROOT);
    const uint8_t *parts = recording + recorded - SIZE_MOST * part;
    for (size_t at = 0; at + KEY_TREE_SECRET_BYTES <= recorded; at++) {
        for (int rank = 1; rank < SIZE_MOST; rank++) {
            uint8_t guess[KEY_TREE_SECRET_BYTES];
            memcpy(guess, recording + at, sizeof guess);
            assert_false(
                key_tree_unwrap((const void *)(parts + (size_t)key_tree_parent(rank) * part), rank, guess));
        }
    }
}

static void a_damaged_wrap_fails_the_ranks_below_it(void **state)
{
    (void)state;
    start(4, NULL, SIZE_MAX);
    start(4, NULL, recorded - 4 * (sizeof(struct key_tree_branch) + strlen(ROOT)));
    assert_true(ranks[0].plan.met && !ranks[1].plan.met && ranks[2].plan.met && !ranks[3].plan.met);
    assert_non_null(strstr(ranks[3].why.message, "what rank 0 has shared does not lead to the job's key"));
}

static void a_key_of_the_users_takes_no_part(void **state)
{
    (void)state;
    start(3, "key=the user's own lasting key", SIZE_MAX);
    for (int rank = 0; rank < 3; rank++)
        assert_true(ranks[rank].plan.met && !ranks[rank].plan.key);
    assert_null(memmem(recording, recorded, "lasting", strlen("lasting")));
}

static void another_version_is_named(void **state)
{
    (void)state;
    start(2, NULL, 0);
    assert_non_null(
        strstr(ranks[1].why.message, "rank 0 speaks protocol version 3, and this process speaks version 2"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_get_the_key_and_a_recording_does_not_show_it),
        cmocka_unit_test(no_secret_of_the_tree_is_in_a_recording),
        cmocka_unit_test(a_damaged_wrap_fails_the_ranks_below_it),
        cmocka_unit_test(a_key_of_the_users_takes_no_part),
        cmocka_unit_test(another_version_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, forget);
}
