/* What the files of the model share. One lock guards it all. Each object starts with its verbs struct. */
#pragma once

#include "model.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#undef ibv_query_port
#undef ibv_reg_mr

enum { DEVICES_MAX = 4, PORTS_MAX = 2, GIDS = 4, EVENTS_MAX = 256 };
enum { INLINE_MAX = 60, DEPTH_MAX = 128, READS_MAX = 1 };

struct port {
    bool active;
    int network;
    uint16_t lid;
};

struct device {
    struct ibv_device verbs;
    bool failed;
    size_t locked_bytes;
    size_t lockable_bytes;
    struct port ports[PORTS_MAX];
};

struct context {
    struct ibv_context verbs;
    LIST_ENTRY(context) node;
    bool failed;
    size_t users; /* domains, channels and completion queues */
    size_t events_unacknowledged;
    size_t event_count;
    struct ibv_async_event events[EVENTS_MAX];
};

struct domain {
    struct ibv_pd verbs;
    size_t users;
};

struct region {
    struct ibv_mr verbs;
    LIST_ENTRY(region) node;
    unsigned access;
};

struct completion {
    struct ibv_wc verbs;
    bool is_receive;
};

struct completion_queue {
    struct ibv_cq verbs;
    size_t users;
    bool armed;
    size_t events_unacknowledged;
    size_t first;
    _Atomic size_t count;
    struct completion entries[];
};

enum stage { STAGE_POSTED, STAGE_HALF_PLACED, STAGE_PLACED };

struct work {
    struct ibv_send_wr request;
    struct ibv_sge piece;
    enum stage stage;
    int64_t lost_at; /* in ms, or 0 */
    uint8_t inline_bytes[INLINE_MAX];
};

/* A place in a work queue is free again only once its completion has been polled. */
struct work_queue {
    uint64_t posted;
    uint64_t completed;
    uint64_t polled;
};

struct queue_pair {
    struct ibv_qp verbs;
    LIST_ENTRY(queue_pair) node;
    struct ibv_qp_cap limits;
    struct ibv_qp_attr initial, receiving, sending; /* as given on the way to INIT, RTR and RTS */
    size_t events_unacknowledged;
    struct work_queue sends, receives;
    struct work works[DEPTH_MAX];
    uint64_t receive_ids[DEPTH_MAX];
};

extern struct model {
    pthread_mutex_t lock;
    pthread_cond_t acknowledged;
    struct model_setup setup;
    struct model_counts counts;
    struct device devices[DEVICES_MAX];
    LIST_HEAD(, context) contexts;
    LIST_HEAD(, region) regions;
    LIST_HEAD(, queue_pair) queue_pairs;
    uint32_t last_number; /* of keys and queue pairs */

    bool holds_reads;
    size_t alters_from;
    const void *watched_bytes;
    size_t watched_bytes_length;
    const void *watched_memory;
    size_t watched_memory_length;
} model;

/* ---- model.c ---- */

void lock(void);
void unlock(void);

/* Aborts unless the rule is kept. */
void require(bool is_kept, const char *rule);

/* Zeroed. */
void *allocate(size_t size);

/* Sets errno, lets go of the lock, and returns NULL. */
void *refuse(int error);

/* ---- device.c ---- */

struct context *context_of(struct ibv_context *context);

/* NULL if the device has no such port. */
struct port *port_of(const struct ibv_context *context, uint32_t number);
union ibv_gid gid_of(const struct port *port, uint32_t index);

/* ---- event.c ---- */

void event_raise(struct context *context, struct ibv_async_event event);

/* Drops the events that nobody has taken, and waits until the others are acknowledged. */
void event_forget(struct queue_pair *pair);

/* ---- memory.c ---- */

/* The bytes, if the key allows this access to them all. */
uint8_t *memory_at(const struct ibv_pd *domain, struct ibv_sge piece, unsigned access);

/* ---- completion_queue.c ---- */

void completion_add(struct ibv_cq *cq, struct completion completion);
int completion_poll(struct ibv_cq *cq, int capacity, struct ibv_wc *found);
int completion_request_event(struct ibv_cq *cq, int solicited_only);

/* ---- queue_pair.c ---- */

struct queue_pair *queue_pair_find(uint32_t number);

/* These complete the oldest that is outstanding. */
void queue_pair_complete_send(struct queue_pair *pair, enum ibv_wc_status status);
void queue_pair_complete_receive(struct queue_pair *pair, const struct work *write);

/* Enters the error state, and flushes what is outstanding. */
void queue_pair_fail(struct queue_pair *pair);
int queue_pair_post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused);
int queue_pair_post_receive(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **refused);

/* ---- adapter.c ---- */

/* The thread runs while any device is open. These are called without the lock. */
void adapter_hold(void);
void adapter_release(void);

void adapter_wake(void);

/* Without the lock. A caller that spins lends its processor, or the thread might get none. */
void adapter_help(void);
