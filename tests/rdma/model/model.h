/* A model of libibverbs and its adapters, within one process. It has the real library's name, so Railhead
 * loads it in that one's place. It holds its user to the limits of real adapters, carries out work late and
 * places bytes out of order. A misuse aborts the process with a message.
 *
 * These are a test's controls, and any thread may call them. Devices are called model0, model1 and so on, and
 * their ports count from 1. Until model_reset() there is one device with one port: RoCE if VERBS_MODEL in the
 * environment is "roce", and otherwise InfiniBand. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)

#include <infiniband/verbs.h>

struct model_setup {
    int devices;
    int ports; /* of each */
    bool roce;
    bool fork_is_unsafe;
    int retry_ms; /* for how long a lost packet is sent again; 0 for what its queue pair asks */
};

/* No device may be open. Every port is then active, and plugged into network 0. */
void model_reset(struct model_setup setup);

/* Ports reach each other if they are on the same network. No event tells of a change. */
enum { BLACK_HOLE = -1 };
void model_plug(int device, int port, int network);

/* These raise asynchronous events. A device that has failed is unlisted until it returns, and whoever had it
 * open must open it again. */
void model_set_port_active(int device, int port, bool active);
void model_set_device_failed(int device, bool failed);
void model_fail_queue_pairs(int device);

/* As ulimit -l does for a process. What is registered already stays. */
void model_limit_locked_memory(int device, size_t bytes);

/* A read that is held has placed half of its bytes. */
void model_hold_reads(bool held);

/* Flips a bit in the next write of at least this length. */
void model_alter_write(size_t least_length);

/* The caller keeps the bytes. */
void model_watch_for_bytes(const void *bytes, size_t length);
void model_watch_memory(const void *memory, size_t length);

/* A mask of IBV_ACCESS_ flags has this bit too if there is any registration. */
enum { MODEL_REGISTERED = 1 << 30 };

/* What the live registrations allow on any part of this memory. */
unsigned model_access_to(const void *memory, size_t length);

struct model_counts {
    uint64_t writes;
    uint64_t bytes_written;
    uint64_t bytes_read;
    uint64_t sightings;         /* of the watched bytes, in a write or a read */
    uint64_t completion_events; /* that were taken from a channel */
    unsigned watched_access;    /* all that was ever allowed on the watched memory */

    /* As they are now. */
    size_t reads_held;
    size_t open_devices;
    size_t completion_queues;
    size_t queue_pairs;
};
struct model_counts model_counts(void);

#pragma GCC visibility pop
