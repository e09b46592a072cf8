/* Moves lengths around 2^31 and 2^32 from rank 0 to rank 1, by send, put and get, in little real memory.
 *
 * The array is made of tiles. The first and last page of each are its own, and hold their offset's pattern;
 * the middles all map the same pages. Every length ends at a tile's edge, where each byte is checked. */
#include "rank.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define TILE ((size_t)1 << 21)
#define TOTAL (((size_t)1 << 32) + TILE)

enum way { BY_SEND, BY_PUT, BY_GET, WAYS };

struct array {
    uint8_t *bytes;
    size_t page;
};

static struct array array_create(void)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t middle = TILE - 2 * page;
    int shared = memfd_create("middle", MFD_CLOEXEC);
    EXPECT(shared >= 0 && ftruncate(shared, (off_t)middle) == 0);
    int rights = PROT_READ | PROT_WRITE;
    uint8_t *bytes = mmap(NULL, TOTAL, rights, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    EXPECT(bytes != MAP_FAILED);
    for (size_t at = page; at < TOTAL; at += TILE)
        EXPECT(mmap(bytes + at, middle, rights, MAP_SHARED | MAP_FIXED | MAP_POPULATE, shared, 0) !=
               MAP_FAILED);
    close(shared);
    return (struct array){bytes, page};
}

static size_t next_own_page(const struct array *array, size_t at)
{
    return at % TILE ? at + array->page : at + TILE - array->page;
}

static void array_fill(const struct array *array)
{
    pattern_fill(array->bytes + array->page, TILE - 2 * array->page, 1);
    for (size_t at = 0; at < TOTAL; at = next_own_page(array, at))
        pattern_fill(array->bytes + at, array->page, at);
}

/* The first `length` bytes must be the sender's, and the rest zero. Leaves all of it zero. */
static void array_check_and_clear(const struct array *array, size_t length)
{
    EXPECT(pattern_matches(array->bytes + array->page, TILE - 2 * array->page, 1));
    memset(array->bytes + array->page, 0, TILE - 2 * array->page);
    for (size_t at = 0; at < TOTAL; at = next_own_page(array, at)) {
        size_t filled = at < length ? MIN(length - at, array->page) : 0;
        if (!pattern_matches(array->bytes + at, filled, at))
            die("of %zu bytes, those at %zu are wrong", length, at);
        for (size_t i = filled; i < array->page; i++)
            if (array->bytes[at + i])
                die("of %zu bytes, one was written at %zu", length, at + i);
        memset(array->bytes + at, 0, filled);
    }
}

static void move(rh_context *rh, enum way way, rh_key other, uint8_t *bytes, size_t length)
{
    bool source = rh_rank(rh) == 0;
    if (way == BY_SEND && source)
        send_now(rh, 1, 0, bytes, length);
    else if (way == BY_SEND)
        receive_now(rh, 0, 0, bytes, length);
    else if (way == BY_PUT && source)
        put_now(rh, 1, other, bytes, length);
    else if (way == BY_GET && !source)
        get_now(rh, 0, other, bytes, length);
}

int main(void)
{
    static const size_t lengths[] = {((size_t)1 << 31) - 1, (size_t)1 << 31, (size_t)1 << 32,
                                     ((size_t)1 << 32) + 1};
    struct array array = array_create();
    rh_context *rh = join();
    if (rh_rank(rh) == 0)
        array_fill(&array);
    offer(rh, "array", array.bytes, TOTAL, RH_READ | RH_WRITE);
    rh_key other = key_of(rh, 1 - rh_rank(rh), "array");
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        for (enum way way = BY_SEND; way < WAYS; way++) {
            fence(rh);
            move(rh, way, other, array.bytes, lengths[i]);
            fence(rh);
            if (rh_rank(rh) == 1)
                array_check_and_clear(&array, lengths[i]);
        }
    }
    EXPECT(counters_of(rh, RH_ALL_PEERS).rails_opened == 1);
    fence(rh);
    leave(rh);
    return 0;
}
