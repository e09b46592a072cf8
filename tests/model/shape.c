#include "model.h"

#include <stdlib.h>
#include <string.h>

unsigned roll(struct dice *dice, unsigned sides)
{
    uint64_t mixed = dice->state += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return (unsigned)((mixed >> 32) % sides);
}

size_t roll_length(struct dice *dice)
{
    static const unsigned scales[] = {2, 300, 300, 5000, 20000, LENGTH_MAX};
    size_t length = roll(dice, scales[roll(dice, COUNT_OF(scales))]);
    return length > 1024 && roll(dice, 2) ? length - length % 1024 : length;
}

struct remote_iov roll_shape(struct dice *dice, size_t length)
{
    const size_t blocks[] = {length ? length : 1, length ? length : 1, 32, 1024};
    size_t block = blocks[roll(dice, COUNT_OF(blocks))];
    return (struct remote_iov){length, block, length % block || roll(dice, 4) == 0};
}

static size_t block_count(struct remote_iov remote_iov)
{
    return (remote_iov.length + remote_iov.block - 1) / remote_iov.block;
}

static size_t block_at(struct remote_iov remote_iov, size_t position)
{
    return remote_iov.length - position < remote_iov.block ? remote_iov.length - position : remote_iov.block;
}

void scatter(struct remote_iov remote_iov, uint8_t *area, const uint8_t *bytes)
{
    for (size_t at = 0; at < remote_iov.length; at += remote_iov.block)
        memcpy(area + 2 * at, bytes + at, block_at(remote_iov, at));
}

void gather(struct remote_iov remote_iov, const uint8_t *area, uint8_t *bytes)
{
    for (size_t at = 0; at < remote_iov.length; at += remote_iov.block)
        memcpy(bytes + at, area + 2 * at, block_at(remote_iov, at));
}

bool holds(struct remote_iov remote_iov, const uint8_t *area, const uint8_t *bytes)
{
    for (size_t at = 0; at < remote_iov.length; at += remote_iov.block)
        if (memcmp(area + 2 * at, bytes + at, block_at(remote_iov, at)) != 0)
            return false;
    return true;
}

rh_layout layout_of(struct remote_iov remote_iov, uint8_t *area, struct iovec **list)
{
    *list = remote_iov.listed ? calloc(block_count(remote_iov) + 1, sizeof **list) : NULL;
    if (!remote_iov.listed)
        return rh_strided(area, remote_iov.block, 2 * remote_iov.block, block_count(remote_iov));
    for (size_t at = 0; at < remote_iov.length; at += remote_iov.block)
        (*list)[at / remote_iov.block] = (struct iovec){area + 2 * at, block_at(remote_iov, at)};
    return rh_iovec(*list, block_count(remote_iov) + 1);
}

rh_remote remote_of(struct remote_iov remote_iov, rh_key key, uint64_t offset, rh_extent **list)
{
    *list = remote_iov.listed ? calloc(block_count(remote_iov) + 1, sizeof **list) : NULL;
    if (!remote_iov.listed)
        return rh_remote_strided(key, offset, remote_iov.block, 2 * remote_iov.block,
                                 block_count(remote_iov));
    for (size_t at = 0; at < remote_iov.length; at += remote_iov.block)
        (*list)[at / remote_iov.block] = (rh_extent){offset + 2 * at, block_at(remote_iov, at)};
    return rh_remote_extents(key, *list, block_count(remote_iov) + 1);
}
