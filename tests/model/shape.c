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

struct shape roll_shape(struct dice *dice, size_t length)
{
    const size_t blocks[] = {length ? length : 1, length ? length : 1, 32, 1024};
    size_t block = blocks[roll(dice, COUNT_OF(blocks))];
    return (struct shape){length, block, length % block || roll(dice, 4) == 0};
}

static size_t block_count(struct shape shape)
{
    return (shape.length + shape.block - 1) / shape.block;
}

static size_t block_at(struct shape shape, size_t position)
{
    return shape.length - position < shape.block ? shape.length - position : shape.block;
}

void scatter(struct shape shape, uint8_t *area, const uint8_t *bytes)
{
    for (size_t at = 0; at < shape.length; at += shape.block)
        memcpy(area + 2 * at, bytes + at, block_at(shape, at));
}

void gather(struct shape shape, const uint8_t *area, uint8_t *bytes)
{
    for (size_t at = 0; at < shape.length; at += shape.block)
        memcpy(bytes + at, area + 2 * at, block_at(shape, at));
}

bool holds(struct shape shape, const uint8_t *area, const uint8_t *bytes)
{
    for (size_t at = 0; at < shape.length; at += shape.block)
        if (memcmp(area + 2 * at, bytes + at, block_at(shape, at)) != 0)
            return false;
    return true;
}

rh_layout layout_of(struct shape shape, uint8_t *area, struct iovec **list)
{
    *list = shape.listed ? calloc(block_count(shape) + 1, sizeof **list) : NULL;
    if (!shape.listed)
        return rh_strided(area, shape.block, 2 * shape.block, block_count(shape));
    for (size_t at = 0; at < shape.length; at += shape.block)
        (*list)[at / shape.block] = (struct iovec){area + 2 * at, block_at(shape, at)};
    return rh_iovec(*list, block_count(shape) + 1);
}

rh_remote remote_of(struct shape shape, rh_key key, uint64_t offset, rh_extent **list)
{
    *list = shape.listed ? calloc(block_count(shape) + 1, sizeof **list) : NULL;
    if (!shape.listed)
        return rh_remote_strided(key, offset, shape.block, 2 * shape.block, block_count(shape));
    for (size_t at = 0; at < shape.length; at += shape.block)
        (*list)[at / shape.block] = (rh_extent){offset + 2 * at, block_at(shape, at)};
    return rh_remote_extents(key, *list, block_count(shape) + 1);
}
