/* Hashes that are the same on every host. They tell honest values apart, and resist no attacker. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* FNV-1a. */
static inline uint64_t bytes_hash(const void *bytes, size_t length)
{
    uint64_t hash = 0xcbf29ce484222325U;
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3U;
    return hash;
}

/* Adds a word to a hash, so that each bit of either changes about half of the result's. */
static inline uint64_t hash_add(uint64_t hash, uint64_t word)
{
    hash = hash * 0x9e3779b97f4a7c15U + word + 1;
    hash = (hash ^ hash >> 30) * 0xbf58476d1ce4e5b9U;
    hash = (hash ^ hash >> 27) * 0x94d049bb133111ebU;
    return hash ^ hash >> 31;
}
