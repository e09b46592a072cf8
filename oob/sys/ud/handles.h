/* This keeps an address handle for each port that peers are on, while a connection or a posted send uses it.
 * A peer whose address changes gets a new connection, and with it the handle for its new address.
 *
 * On RoCE, making one waits for the neighbour's link address, up to a second if its host is down. So a few
 * unused handles are kept for the next call, and so is the failure to make one.
 *
 * A handle names this port's GID by its index. When that changes, each is made again at its next use, by when
 * no posted send may be using it. */
#pragma once

#include "base/containers/list.h"
#include "oob/sys/ud/adapter.h"

struct handle {
    struct ibv_ah *ah; /* NULL if it could not be made */
    int error;
    uint8_t gid_index;
    struct map_key key;
    size_t users;
    nanos expires; /* if it is unused by then, or could not be made */
    struct list idle;
};

struct handles {
    struct adapter *adapter;
    struct map by_address;
    struct list idle; /* longest first */
    size_t idle_count;
};

void handles_init(struct handles *handles, struct adapter *adapter);

/* After all have been released. */
void handles_free(struct handles *handles);

/* Returns 0 or a negated errno. */
int handles_hold(struct handles *handles, const struct ib_address *to, struct handle **handle);
void handles_release(struct handles *handles, struct handle *handle);

/* One that is held. */
struct handle *handles_find(const struct handles *handles, const struct ib_address *to);
