/* The model's state, and the controls that only set or read it. */
#include "state.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct model model = {.lock = PTHREAD_MUTEX_INITIALIZER, .acknowledged = PTHREAD_COND_INITIALIZER};

void lock(void)
{
    pthread_mutex_lock(&model.lock);
}

void unlock(void)
{
    pthread_mutex_unlock(&model.lock);
}

void require(bool is_kept, const char *rule)
{
    if (is_kept)
        return;
    fprintf(stderr, "the model of libibverbs requires that %s\n", rule);
    abort();
}

void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    require(memory, "memory does not run out");
    return memory;
}

void *refuse(int error)
{
    unlock();
    errno = error;
    return NULL;
}

void model_reset(struct model_setup setup)
{
    lock();
    require(LIST_EMPTY(&model.contexts), "every device is closed in the end");
    require(setup.devices <= DEVICES_MAX && setup.ports <= PORTS_MAX, "a test asks for few ports");
    model.setup = setup;
    model.counts = (struct model_counts){0};
    model.holds_reads = false;
    model.alters_from = 0;
    model.watched_bytes = NULL;
    model.watched_memory = NULL;
    for (int i = 0; i < DEVICES_MAX; i++) {
        struct device *device = &model.devices[i];
        *device = (struct device){.verbs = {.node_type = IBV_NODE_CA, .transport_type = IBV_TRANSPORT_IB},
                                  .lockable_bytes = SIZE_MAX};
        snprintf(device->verbs.name, sizeof device->verbs.name, "model%d", i);
        for (int port = 0; port < PORTS_MAX; port++)
            device->ports[port] = (struct port){.active = true, .lid = (uint16_t)(1 + i * PORTS_MAX + port)};
    }
    unlock();
}

__attribute__((constructor)) static void set_up(void)
{
    const char *fabric = getenv("VERBS_MODEL");
    model_reset((struct model_setup){.devices = 1, .ports = 1, .roce = fabric && !strcmp(fabric, "roce")});
}

void model_plug(int device, int port, int network)
{
    lock();
    model.devices[device].ports[port - 1].network = network;
    adapter_wake();
    unlock();
}

void model_limit_locked_memory(int device, size_t bytes)
{
    lock();
    model.devices[device].lockable_bytes = bytes;
    unlock();
}

void model_hold_reads(bool held)
{
    lock();
    model.holds_reads = held;
    adapter_wake();
    unlock();
}

void model_alter_write(size_t least_length)
{
    lock();
    model.alters_from = least_length;
    unlock();
}

void model_watch_for_bytes(const void *bytes, size_t length)
{
    lock();
    model.watched_bytes = bytes;
    model.watched_bytes_length = length;
    unlock();
}

void model_watch_memory(const void *memory, size_t length)
{
    lock();
    model.watched_memory = memory;
    model.watched_memory_length = length;
    unlock();
}

static bool is_held(const struct queue_pair *pair)
{
    const struct work *work = &pair->works[pair->sends.completed % DEPTH_MAX];
    return model.holds_reads && pair->sends.completed < pair->sends.posted &&
           work->request.opcode == IBV_WR_RDMA_READ && work->stage == STAGE_HALF_PLACED;
}

struct model_counts model_counts(void)
{
    lock();
    struct model_counts counts = model.counts;
    const struct queue_pair *pair;
    LIST_FOREACH (pair, &model.queue_pairs, node)
        counts.reads_held += is_held(pair);
    unlock();
    return counts;
}

enum ibv_fork_status ibv_is_fork_initialized(void)
{
    lock();
    bool is_unsafe = model.setup.fork_is_unsafe;
    unlock();
    return is_unsafe ? IBV_FORK_DISABLED : IBV_FORK_UNNEEDED;
}
