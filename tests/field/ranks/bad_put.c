/* Rank 0 makes puts and gets that rank 1 must refuse, small and large, and one good put after them. */
#include "rank.h"

#include <stdlib.h>

enum { PART = 3 * 1024 * 1024, SEED = 7 };
enum { WRITABLE, READ_ONLY, DESTROYED, PARTS };

static void be_target(rh_context *rh)
{
    char *memory = patterned((size_t)PARTS * PART, SEED);
    offer(rh, "writable", memory + (size_t)WRITABLE * PART, PART, RH_WRITE);
    offer(rh, "read-only", memory + (size_t)READ_ONLY * PART, PART, RH_READ);
    EXPECT_OK(
        rh_region_destroy(rh, offer(rh, "destroyed", memory + (size_t)DESTROYED * PART, PART, RH_WRITE)));
    fence(rh);
    fence(rh);
    EXPECT(pattern_matches(memory, (size_t)PARTS * PART, SEED));
    EXPECT_STATUS(rh_probe(rh, 0, 0, RH_ANY_TAG, 0, NULL, NULL), RH_TIMEOUT);
    fence(rh);
    fence(rh);
    EXPECT(pattern_matches(memory, PART, SEED + 1));
    leave(rh);
    free(memory);
}

static void refused_put(rh_context *rh, rh_key key, uint64_t offset, const void *data, size_t length)
{
    rh_remote target = rh_remote_range(key, offset, length);
    rh_layout layout = rh_buffer(data, length);
    rh_request *request;
    EXPECT_OK(rh_put_with(rh, 1, &target, &layout, &(rh_op){.flags = RH_NOTIFY}, &request));
    say("%s", await_status(rh, request, RH_REFUSED).message);
}

static void be_origin(rh_context *rh)
{
    char *data = patterned(PART, SEED + 1);
    fence(rh);
    rh_key writable = key_of(rh, 1, "writable");
    static const size_t lengths[] = {8, PART};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        refused_put(rh, writable, PART - lengths[i] + 1, data, lengths[i]);
        refused_put(rh, writable, UINT64_MAX - 3, data, lengths[i]);
        refused_put(rh, key_of(rh, 1, "read-only"), 0, data, lengths[i]);
        refused_put(rh, key_of(rh, 1, "destroyed"), 0, data, lengths[i]);
        refused_put(rh, (rh_key){{1}}, 0, data, lengths[i]);

        rh_request *request;
        EXPECT_OK(rh_get(rh, 1, writable, 0, data, lengths[i], &request));
        await_status(rh, request, RH_REFUSED);
    }
    fence(rh);
    fence(rh);
    put_now(rh, 1, writable, data, PART);
    fence(rh);
    leave(rh);
    free(data);
}

int main(void)
{
    rh_context *rh = join();
    (rh_rank(rh) == 1 ? be_target : be_origin)(rh);
    return 0;
}
