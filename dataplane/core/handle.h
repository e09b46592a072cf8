/* What users hold is a number dressed as a pointer, never an address. So a stale or made-up handle is an
 * error and not a crash. */
#pragma once

#include "dataplane/dataplane.h"

_Static_assert(sizeof(void *) == sizeof(uint64_t), "handles carry 64 bits");

enum handle_kind { HANDLE_CLAIM, HANDLE_FRAGMENT, HANDLE_QUEUE };

static inline void *handle_from_id(uint64_t id)
{
    return (void *)(uintptr_t)id; // NOLINT(performance-no-int-to-ptr)
}

static inline uint64_t handle_id(const void *handle)
{
    return (uintptr_t)handle;
}

/* NULL if memory ran out. */
static inline void *handle_open(struct dataplane *dp, enum handle_kind kind, void *object)
{
    uint64_t id = ++dp->last_handle;
    return map_put(&dp->handles, map_key(id, kind), object) ? handle_from_id(id) : NULL;
}

static inline void *handle_find(const struct dataplane *dp, enum handle_kind kind, const void *handle)
{
    return map_get(&dp->handles, map_key(handle_id(handle), kind));
}

/* Returns the object, or NULL. */
static inline void *handle_close(struct dataplane *dp, enum handle_kind kind, const void *handle)
{
    return map_remove(&dp->handles, map_key(handle_id(handle), kind));
}

/* Closes any one handle of a kind, for clearing up. */
static inline void *handle_close_any(struct dataplane *dp, enum handle_kind kind)
{
    for (size_t position = 0; map_next(&dp->handles, &position);) {
        struct map_key key = dp->handles.entries[position - 1].key;
        if (key.second == kind)
            return map_remove(&dp->handles, key);
    }
    return NULL;
}
