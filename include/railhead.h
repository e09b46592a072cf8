/* Railhead gets the processes of a cluster job talking, and keeps them talking.
 *
 * These hold for every function, unless its comment says otherwise:
 *
 * Threads     Any thread may call it at any time, also from a handler or a callback. Handlers and
 *             callbacks run only inside calls that wait or poll, one at a time for each context. They
 *             may start operations and test requests, but should not block.
 * Failure     It returns a status. A wrong argument gives RH_INVALID and, unless it is the context, is
 *             named in `why` or in a log line. `why` and `result` may be NULL. Any call may fail with
 *             RH_NO_MEMORY.
 * Timeouts    are in milliseconds: 0 does not block, and RH_FOREVER does not give up. A wait that times
 *             out leaves its operation running.
 * Operations  never block. One that returns RH_OK completes exactly once, and owns the memory that it
 *             was given until then. One that returns anything else has not started. Descriptions
 *             (layouts, their lists, rh_op) and texts are copied by the call. An operation with a peer
 *             that is gone returns its RH_PEER_ status, or completes with it. A send, put, get or atomic
 *             may return RH_BUSY. During rh_finalize(), a callback's operations return RH_CANCELLED.
 * Handles     Requests, queues, claims, fragments and regions belong to their context, and end with it at
 *             the latest. One that has ended gives RH_INVALID.
 * Forking     A context stays with the process that opened it. In a forked child it counts as NULL, except to
 *             rh_rank() and the other functions that give a fixed value. The child may open one of its own.
 * Names       rh_VERB acts on the context, rh_THING_VERB on one kind of thing, and rh_NOUN gives a value. A
 *             name ending in _with is the general form of the one without. A "key" alone names a region; the
 *             secret that lets processes in is the "job key".
 * Growth      A name ending in _abi is called through the macro below it, which tells the library
 *             which edition of the structs the caller was compiled with.
 */
#ifndef RAILHEAD_H
#define RAILHEAD_H

#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define RH_VERSION "0.1.0"
#define RH_ABI 1
#define RH_FOREVER (-1)

/* ---- Statuses ---- */

typedef enum rh_status {
    RH_OK = 0,

    /* Not yet: the same call may succeed later. */
    RH_BUSY = 1,    /* too far ahead of the peer; poll or wait, then try again */
    RH_TIMEOUT = 2, /* the wait ended, and the operation goes on; no operation ends with it */

    /* This operation failed; the peer is fine. */
    RH_TRUNCATED = 10, /* the buffer was too small; the result has the true length */
    RH_CANCELLED = 11,
    RH_REFUSED = 12,   /* by the target: no such region, no such right, out of bounds, misaligned, a fault */
    RH_NOT_FOUND = 13, /* no such value */

    /* The peer is gone, and every operation with it fails. rh_peer_status() has the diagnosis. */
    RH_PEER_LEFT = 20,        /* it said goodbye */
    RH_PEER_UNREACHABLE = 21, /* no path to it for timeouts.peer, or absent for timeouts.start */
    RH_PEER_LOST = 22,        /* it died */
    RH_PEER_ABORTED = 23,     /* by rh_peer_abort(), or by its rh_abort() */

    /* Something needs mending. */
    RH_INVALID = 30,    /* a wrong argument */
    RH_BAD_CONFIG = 31, /* a wrong setting, or ranks that disagree */
    RH_DENIED = 32,     /* a wrong job key, or a process that does not belong to this run */
    RH_PROTOCOL = 33,   /* the peer speaks another version, or broke the protocol */
    RH_LIMIT = 34,      /* a stated limit was reached */
    RH_NO_MEMORY = 35,
    RH_SYSTEM = 36, /* a system call failed */
} rh_status;

enum { RH_DIAGNOSIS_MAX = 1024 };

/* A status with its diagnosis, which may have several lines. This struct never grows. */
typedef struct rh_error {
    rh_status status;
    char message[RH_DIAGNOSIS_MAX];
} rh_error;

/* A few words for a status. The text is static. */
const char *rh_status_text(rh_status status);

/* The version of the library in use, which may be later than RH_VERSION. */
const char *rh_version(void);

/* ---- Joining and leaving ---- */

typedef struct rh_context rh_context;
typedef struct rh_request rh_request;

/* In one's own job, a peer's number is its rank. Other processes get further numbers, none of them twice. */
typedef int64_t rh_peer;
#define RH_ANY_PEER ((rh_peer)-1)
#define RH_ALL_PEERS ((rh_peer)-2)

typedef enum rh_log_level { RH_LOG_OFF, RH_LOG_ERROR, RH_LOG_WARN, RH_LOG_INFO, RH_LOG_DEBUG } rh_log_level;

/* Takes one line, which starts with the process name and has no newline at its end. Lines come in order,
 * on a thread that does nothing else. It may block, which holds up only the log, and must not call the
 * library. rh_finalize(), rh_abort() and a failed rh_open() wait for the last line. If one line takes 5 s
 * they stop waiting, and those behind it go to stderr. */
typedef void rh_log_fn(void *user, rh_log_level level, const char *line);

enum {
    RH_NO_ENVIRONMENT = 1 << 0, /* ignore the RAILHEAD_* variables, and the job key of `keygen --install` */
    RH_NO_LAUNCHER = 1 << 1,    /* do not look for a launcher, whatever the setting `launcher` says */
    RH_NO_JOB = 1 << 2,         /* nor take a job, a place in it or uri_file from a file or the environment */
    RH_OWN_RAILS = 1 << 3,      /* no control plane: see rh_rail_add() */
    RH_NEED_JOB_KEY = 1 << 4,   /* it must be reachable: give RH_DENIED if that takes an unset job key */
    RH_SURVIVE_ABORT = 1 << 5,  /* another rank's rh_abort() fails all operations, and spares this process */
};

/* Processes that can reach each other already, as by an MPI communicator, and that are to be the job.
 * `allgather` takes `length` bytes from each, stores them all in `all` by rank, and returns 0 for success. It
 * is called only within rh_open() or rh_init(), on their thread, and equally often in each process. */
typedef struct rh_group {
    int rank;
    int size;
    int (*allgather)(void *user, const void *own, void *all, size_t length);
    void *user;
} rh_group;

/* What code says about a context. It wins over the environment, which wins over a file. All zeros is
 * the default. */
typedef struct rh_options {
    unsigned flags;
    const char *const *settings; /* such as "rank=1" or "timeouts.peer=3s"; ends with NULL */
    const char *yaml;            /* settings as YAML text, over which `settings` wins */
    const char *file;            /* a YAML file, in place of RAILHEAD_CONFIG */
    rh_log_fn *log;              /* in place of stderr */
    void *log_user;
    const rh_group *group; /* in place of any launcher, and of settings that say where to meet */
} rh_options;

/* Finds the job and joins it, within timeouts.start. `options` may be NULL. On failure there is
 * nothing to release. */
rh_status rh_init_abi(int abi, const rh_options *options, rh_context **rh, rh_error *why);
#define rh_init(...) rh_init_abi(RH_ABI, __VA_ARGS__)

/* The first half of rh_init(): reads the settings and listens, so that rh_uri() is known. With a group, PMIx
 * or PMI, it also waits until every rank has called it. */
rh_status rh_open_abi(int abi, const rh_options *options, rh_context **rh, rh_error *why);
#define rh_open(...) rh_open_abi(RH_ABI, __VA_ARGS__)

/* The second half, as an operation that completes once every rank has joined. `root` is rank 0's URI
 * or host:port; with NULL the settings or the launcher say where to meet. Operations started before
 * it completes are queued, and fail if it does; with a NULL `request`, only that shows its failure. It may be
 * called once, and rh_finalize() follows whatever its outcome. */
rh_status rh_join(rh_context *rh, const char *root, rh_request **request);

/* Delivers what was sent, leaves the job and frees the context with all that belongs to it, whatever
 * the outcome: never call it again after RH_TIMEOUT. It fails if something could not be delivered, or with a
 * failure that a flush has yet to report; a peer that this process has aborted is no cause. Receives still
 * posted are cancelled. The goodbye may take 200 ms beyond the timeout. No other call on this context may be
 * running or follow. From a callback, it gives RH_INVALID and does nothing.
 *
 * An exit handler may call it. A process that exits without it goes on delivering for up to 2 s, and is then
 * lost to its peers. */
rh_status rh_finalize(rh_context *rh, int timeout_ms, rh_error *why);

/* Ends the whole job: logs the message, and makes this process and every other rank's exit with `status`,
 * which is taken as 1 unless it is from 1 to 255. They flush stdout, but run no exit handlers. A rank that is
 * stopped or cut off is left to the launcher. With a NULL context, it ends only this process. */
void rh_abort(rh_context *rh, int status, const char *message) __attribute__((noreturn));

/* Replaces the job keys that this process accepts, under any traffic. `keys` has one a line like a key file,
 * or is NULL to read key_file again. A new connection uses the dialler's first key that both sides hold.
 * Those made with a key that is no longer among them are made anew, which loses nothing if that succeeds
 * within timeouts.peer. After a failure, the keys are as before. */
rh_status rh_job_keys_set(rh_context *rh, const char *keys, rh_error *why);

/* These give -1 or NULL for a NULL context. The texts last as long as the context. */
int rh_rank(const rh_context *rh);
int rh_size(const rh_context *rh);
const char *rh_name(const rh_context *rh); /* such as train.3 */
const char *rh_uri(const rh_context *rh);  /* such as train.3@tcp://10.0.0.1:7000 */

/* This rank's place among the job's ranks on its host, and their number. Containers with networks of their
 * own count as hosts. Both are -1 before the join has completed, and in an open job. rh_peer_list() names
 * each peer's host. */
int rh_local_rank(const rh_context *rh);
int rh_local_size(const rh_context *rh);

/* ---- Completion ----
 *
 * An operation reports its end in one of four ways: to rh_op.callback; into rh_op.queue; through a
 * request, if `request` is not NULL; or, with none of these, through the next rh_flush(). One that brings
 * a message, a value, a peer, a socket or a wish for a rail needs one of the first three. Beside a callback
 * or a queue, a request serves only rh_cancel(), and ends with the report. */

typedef struct rh_result {
    rh_status status;
    uint32_t immediate;
    rh_peer peer;
    uint64_t tag;
    size_t length;                  /* of the message, value or transfer, even if it did not fit */
    void *user;                     /* from rh_op */
    char message[RH_DIAGNOSIS_MAX]; /* the diagnosis; empty for RH_OK */
} rh_result;

typedef struct rh_queue rh_queue;
typedef void rh_callback_fn(rh_context *rh, const rh_result *result);

enum {
    RH_MATCHED = 1 << 0,   /* send: complete only once a receive or a handler has taken the message */
    RH_NOTIFY = 1 << 1,    /* put: then send an empty message with `notify_tag` and `immediate` */
    RH_DELIVERED = 1 << 2, /* send: complete only once the peer has the message, matched or not */
};

enum { RH_HEADER_MAX = 256 };

/* The rarer choices for one operation. NULL and all zeros are the default. */
typedef struct rh_op {
    unsigned flags;
    uint32_t immediate; /* send or put: travels with the message, into the receiver's result */
    uint64_t notify_tag;
    const void *header;   /* send: copied, and sent in front of the data as part of one message */
    size_t header_length; /* at most RH_HEADER_MAX */
    rh_callback_fn *callback;
    rh_queue *queue;
    void *user;
} rh_op;

/* Waits for a request and returns its operation's status, which frees the request. After RH_TIMEOUT
 * the request lives on, and result->message says what it waits for. */
rh_status rh_wait_abi(int abi, rh_context *rh, rh_request *request, int timeout_ms, rh_result *result);
#define rh_wait(...) rh_wait_abi(RH_ABI, __VA_ARGS__)
#define rh_test(rh, request, result) rh_wait(rh, request, 0, result)

/* Waits for the first of several, frees it, sets its entry to NULL and stores its place in `index`.
 * Of those that are done it takes the lowest. Entries that are NULL already are passed over, and if all are,
 * it gives RH_INVALID. `index` may be NULL. */
rh_status rh_wait_any_abi(int abi, rh_context *rh, rh_request **requests, size_t count, int timeout_ms,
                          size_t *index, rh_result *result);
#define rh_wait_any(...) rh_wait_any_abi(RH_ABI, __VA_ARGS__)

/* Waits for all, frees them, sets their entries to NULL and returns the first failure among them.
 * `results` has `count` entries, or is NULL. After RH_TIMEOUT none has been freed. */
rh_status rh_wait_all_abi(int abi, rh_context *rh, rh_request **requests, size_t count, int timeout_ms,
                          rh_result *results, rh_error *why);
#define rh_wait_all(...) rh_wait_all_abi(RH_ABI, __VA_ARGS__)

/* Asks for an operation to end with RH_CANCELLED: a receive or a send that is not yet matched, a watch, or a
 * wait for a socket or a rail. The request still completes once, with its ordinary result if this came too
 * late or it is of another kind. */
rh_status rh_cancel(rh_context *rh, rh_request *request);

/* Waits until the earlier puts, gets and atomics with `peer` (or RH_ALL_PEERS) have completed, and the
 * earlier messages, their announcements and the puts' notifications are acknowledged. It also completes the
 * operations that have no other way to report, and returns the first failure among them. A failure goes to
 * the next flush, and also to that of each other thread which is flushing or has such operations unflushed.
 * For a peer that has gone without all that was sent to it, every flush fails until rh_peer_remove(). */
rh_status rh_flush(rh_context *rh, rh_peer peer, int timeout_ms, rh_error *why);

/* Sends what was held back, takes in what has come, and runs handlers and callbacks. With a timeout,
 * it waits for a message, a completion or an event, and returns RH_TIMEOUT if none came. Any since this
 * thread's last poll counts, so `while (!done) rh_poll(rh, RH_FOREVER)` misses nothing. Events other
 * than a peer's end count only once rh_event_read() has been called. */
rh_status rh_poll(rh_context *rh, int timeout_ms);

/* A descriptor for one's own event loop, or -1. Whenever it is readable, call rh_poll(rh, 0) and look
 * at one's requests, queues and events. Other threads may wait meanwhile, but leave rh_poll(rh, 0) to the
 * loop. It needs no arming, and belongs to the context. */
int rh_descriptor(rh_context *rh);

/* A queue collects completions in the order that they happen. Destroying one that an unfinished
 * operation names gives RH_BUSY; unread completions are dropped. */
rh_status rh_queue_create(rh_context *rh, rh_queue **queue);
rh_status rh_queue_destroy(rh_context *rh, rh_queue *queue);

/* Waits for a completion, and takes up to `capacity`. Each has its own status; the call's is RH_OK if it took
 * any. */
rh_status rh_queue_read_abi(int abi, rh_context *rh, rh_queue *queue, rh_result *results, size_t capacity,
                            int timeout_ms, size_t *count);
#define rh_queue_read(...) rh_queue_read_abi(RH_ABI, __VA_ARGS__)

/* ---- Layouts ---- */

/* Local memory: `count` blocks of `length` bytes that start `stride` bytes apart, or `count` pieces.
 * Make one with the three functions below. Two sides of a transfer need not have the same shape.
 * A transfer of more than 16 KiB whose memory gives a fault, as a mapped file does once it has shrunk,
 * completes with RH_INVALID. A receive that has matched such a send completes with RH_REFUSED. */
typedef struct rh_layout {
    void *base;
    size_t length;
    size_t stride;
    size_t count;
    const struct iovec *pieces;
} rh_layout;

static inline rh_layout rh_strided(const void *base, size_t length, size_t stride, size_t count)
{
    rh_layout layout = {(void *)(uintptr_t)base, length, stride, count, NULL};
    return layout;
}

static inline rh_layout rh_buffer(const void *base, size_t length)
{
    return rh_strided(base, length, length, 1);
}

static inline rh_layout rh_iovec(const struct iovec *pieces, size_t count)
{
    rh_layout layout = {NULL, 0, 0, count, pieces};
    return layout;
}

/* ---- Messages ----
 *
 * Messages from one peer match in the order sent. A receive takes a message whose tag equals its own
 * in the bits of `mask`. */

#define RH_EXACT_TAG UINT64_MAX  /* a mask; such receives match in constant time, and others by a search */
#define RH_ANY_TAG ((uint64_t)0) /* a mask too */

/* Completes when the data may be reused; the library then delivers it or reports the peer gone. It
 * connects on first use. A message of at most rh_limits.copy_limit is copied before the call returns. */
rh_status rh_send(rh_context *rh, rh_peer peer, uint64_t tag, const void *data, size_t length,
                  rh_request **request);
rh_status rh_send_with_abi(int abi, rh_context *rh, rh_peer peer, uint64_t tag, const rh_layout *data,
                           const rh_op *op, rh_request **request);
#define rh_send_with(...) rh_send_with_abi(RH_ABI, __VA_ARGS__)

/* Completes when a message from `peer` (or RH_ANY_PEER) is in the buffer. A longer message fills the
 * buffer and gives RH_TRUNCATED. What a peer sent can be received after it has gone, and a receive from
 * RH_ANY_PEER goes on waiting whoever goes, unless it has matched a message of that peer's which has not all
 * come. */
rh_status rh_recv(rh_context *rh, rh_peer peer, uint64_t tag, uint64_t mask, void *buffer, size_t capacity,
                  rh_request **request);
rh_status rh_recv_with_abi(int abi, rh_context *rh, rh_peer peer, uint64_t tag, uint64_t mask,
                           const rh_layout *buffer, const rh_op *op, rh_request **request);
#define rh_recv_with(...) rh_recv_with_abi(RH_ABI, __VA_ARGS__)

/* A message that no receive can match any more, and that waits for rh_recv_claimed(). */
typedef struct rh_claim rh_claim;

/* Waits for a message that such a receive would take, and describes it. With `claim` it also sets the
 * message aside for the caller. RH_TIMEOUT if there is none, or the peer's status if none can come. */
rh_status rh_probe_abi(int abi, rh_context *rh, rh_peer peer, uint64_t tag, uint64_t mask, int timeout_ms,
                       rh_claim **claim, rh_result *result);
#define rh_probe(...) rh_probe_abi(RH_ABI, __VA_ARGS__)

/* Receives a claimed message and uses up the claim. A NULL buffer discards the message, and needs no
 * way to report. */
rh_status rh_recv_claimed_abi(int abi, rh_context *rh, rh_claim *claim, const rh_layout *buffer,
                              const rh_op *op, rh_request **request);
#define rh_recv_claimed(...) rh_recv_claimed_abi(RH_ABI, __VA_ARGS__)

/* What a handler sees. `data` is the library's memory, has no particular alignment, and lasts until the
 * handler returns. A message of at most the sender's eager limit is whole. Of a larger one, `data` is
 * the start, with any header, and the handler passes `claim` to rh_recv_claimed(), at once or later. */
typedef struct rh_message {
    rh_peer peer;
    uint64_t tag;
    uint32_t immediate;
    size_t length;
    const void *data;
    size_t available; /* bytes at `data` */
    rh_claim *claim;  /* NULL for a whole message */
} rh_message;

typedef void rh_handler_fn(rh_context *rh, const rh_message *message, void *user);

/* Gives every unmatched and future message with this tag to `handler`, each peer's in the order sent.
 * NULL gives the tag back to receives; a call that another thread has begun still runs to its end. */
rh_status rh_handler_set(rh_context *rh, uint64_t tag, rh_handler_fn *handler, void *user);

/* A pooled buffer of rh_limits.fragment_size bytes. Fill it in place, then send it or give it back.
 * Taking gives RH_BUSY while pool.fragments of them are out. A send that starts gives it back by itself,
 * and needs no way to report. */
typedef struct rh_fragment rh_fragment;
rh_status rh_fragment_take(rh_context *rh, rh_fragment **fragment, void **data);
rh_status rh_fragment_give(rh_context *rh, rh_fragment *fragment);
rh_status rh_fragment_send_abi(int abi, rh_context *rh, rh_peer peer, uint64_t tag, rh_fragment *fragment,
                               size_t length, const rh_op *op, rh_request **request);
#define rh_fragment_send(...) rh_fragment_send_abi(RH_ABI, __VA_ARGS__)

typedef struct rh_limits {
    size_t copy_limit;    /* a send or put up to this is copied by the call */
    size_t eager_limit;   /* a message up to this leaves without waiting for its receive */
    size_t fragment_size; /* the most that one frame carries */
} rh_limits;

/* They follow from the settings, and never change. */
rh_status rh_context_limits_abi(int abi, rh_context *rh, rh_limits *limits);
#define rh_context_limits(...) rh_context_limits_abi(RH_ABI, __VA_ARGS__)

/* ---- Regions: put, get and atomics ----
 *
 * These need no call by the target, and have no order among themselves until they complete. */

typedef struct rh_region rh_region;

/* Names a region to peers, and dies with it. Plain bytes: send or publish it. */
typedef struct rh_key {
    unsigned char bytes[16];
} rh_key;

enum { RH_READ = 1 << 0, RH_WRITE = 1 << 1 }; /* what peers may do; an atomic that fetches needs both */

/* Opens memory to the peers that have its key, until rh_region_destroy(). The memory stays the caller's, and
 * is neither pinned nor copied. Regions may overlap. If it is a mapped file that shrinks, accesses to the
 * lost pages are refused. */
rh_status rh_region_create(rh_context *rh, void *base, size_t length, unsigned rights, rh_region **region);

/* The same under a number that peers agree on, other than UINT64_MAX, so that no key needs exchanging. Any
 * peer can guess it, and an access that comes late finds the next region of that number, as does a handle
 * that has ended. RH_BUSY if a region has it already. */
rh_status rh_region_create_numbered(rh_context *rh, uint64_t number, void *base, size_t length,
                                    unsigned rights, rh_region **region);
rh_key rh_key_from_number(uint64_t number);

/* The key of a region that has not been destroyed. NULL gives a key that every target refuses. */
rh_key rh_region_key(const rh_region *region);

/* Never waits for a peer. Transfers under way are refused, perhaps partly applied, and the library does
 * not touch the memory again. */
rh_status rh_region_destroy(rh_context *rh, rh_region *region);

typedef struct rh_extent {
    uint64_t offset;
    uint64_t length;
} rh_extent;

/* Memory in a peer's region, shaped like an rh_layout but by offsets. */
typedef struct rh_remote {
    rh_key key;
    uint64_t offset;
    uint64_t length;
    uint64_t stride;
    size_t count;
    const rh_extent *extents;
} rh_remote;

static inline rh_remote rh_remote_strided(rh_key key, uint64_t offset, uint64_t length, uint64_t stride,
                                          size_t count)
{
    rh_remote remote = {key, offset, length, stride, count, NULL};
    return remote;
}

static inline rh_remote rh_remote_range(rh_key key, uint64_t offset, uint64_t length)
{
    return rh_remote_strided(key, offset, length, length, 1);
}

static inline rh_remote rh_remote_extents(rh_key key, const rh_extent *extents, size_t count)
{
    rh_remote remote = {key, 0, 0, 0, count, extents};
    return remote;
}

/* Completes when the bytes are in the target's memory, or with RH_REFUSED. The two sides must have
 * the same number of bytes. The target sees a notification only after the data, and none if it refused. */
rh_status rh_put(rh_context *rh, rh_peer peer, rh_key key, uint64_t offset, const void *data, size_t length,
                 rh_request **request);
rh_status rh_put_with_abi(int abi, rh_context *rh, rh_peer peer, const rh_remote *target,
                          const rh_layout *data, const rh_op *op, rh_request **request);
#define rh_put_with(...) rh_put_with_abi(RH_ABI, __VA_ARGS__)

/* Completes when the bytes are in the buffer, or with RH_REFUSED. */
rh_status rh_get(rh_context *rh, rh_peer peer, rh_key key, uint64_t offset, void *buffer, size_t length,
                 rh_request **request);
rh_status rh_get_with_abi(int abi, rh_context *rh, rh_peer peer, const rh_remote *source,
                          const rh_layout *buffer, const rh_op *op, rh_request **request);
#define rh_get_with(...) rh_get_with_abi(RH_ABI, __VA_ARGS__)

typedef enum rh_atomic_kind { RH_ADD, RH_AND, RH_OR, RH_XOR, RH_SWAP, RH_COMPARE_SWAP } rh_atomic_kind;

typedef struct rh_update {
    rh_atomic_kind kind;
    unsigned width; /* 4 or 8 bytes; the word's address must be a multiple of it */
    uint64_t operand;
    uint64_t expected; /* RH_COMPARE_SWAP stores the operand only over this */
    void *fetched;     /* NULL, or a uint32_t or uint64_t for the old value */
} rh_update;

/* Changes one word, atomically against other peers and against the owner's C11 atomics. Completes when
 * the word has changed and any old value is stored, or with RH_REFUSED. */
rh_status rh_atomic_abi(int abi, rh_context *rh, rh_peer peer, rh_key key, uint64_t offset,
                        const rh_update *update, const rh_op *op, rh_request **request);
#define rh_atomic(...) rh_atomic_abi(RH_ABI, __VA_ARGS__)

/* ---- Control messages ----
 *
 * These go through the control plane, by the job's tree. They need no rail and never wait behind one, but
 * are slower than other messages, and never match those. From one peer they arrive once and in order. */

enum { RH_CONTROL_MAX = 16 << 20 }; /* bytes in one */

/* Copies the data, and completes when the peer has it. RH_ALL_PEERS stands for every other live rank, and
 * after a failure result->peer is the first that it missed. With no way to report, it is covered by a flush
 * of the same `peer` or of all, and by rh_finalize(). It takes no flags, header or immediate, and cannot be
 * cancelled. */
rh_status rh_control_send_abi(int abi, rh_context *rh, rh_peer peer, uint64_t tag, const rh_layout *data,
                              const rh_op *op, rh_request **request);
#define rh_control_send(...) rh_control_send_abi(RH_ABI, __VA_ARGS__)

/* Like rh_recv_with(). */
rh_status rh_control_recv_abi(int abi, rh_context *rh, rh_peer peer, uint64_t tag, uint64_t mask,
                              const rh_layout *buffer, const rh_op *op, rh_request **request);
#define rh_control_recv(...) rh_control_recv_abi(RH_ABI, __VA_ARGS__)

/* Like rh_handler_set(). The handler always sees a whole message. */
rh_status rh_control_handler_set(rh_context *rh, uint64_t tag, rh_handler_fn *handler, void *user);

/* ---- Publication ----
 *
 * With the setting `server`, a process's values are also held there while it lives, and so is its URI, under
 * its name. A lookup or a watch of RH_ANY_PEER asks the server, and finds the latest value of that name. A
 * server that holds 256 MiB refuses a value that needs more room, and keeps the old one. The publisher gets
 * RH_LIMIT: from rh_publish_with(), or else in its log at once and from rh_finalize().
 *
 * With `server_keeps` a value is the server's instead, until that stops. All such processes share one value
 * for each name. A change takes effect at most once, and one that an outage has held up does not undo a newer
 * one. rh_finalize() waits for the server to answer the last change, and up to timeouts.peer to meet it. */

/* Makes a value of up to 64 KiB known under this process and a `name` of up to 255 bytes, in place of any
 * earlier one. It is copied. */
rh_status rh_publish(rh_context *rh, const char *name, const void *value, size_t length);

/* Takes a value back. RH_NOT_FOUND if it is not published, except with `server_keeps`: then it removes
 * whatever the server keeps under that name, from any process. */
rh_status rh_withdraw(rh_context *rh, const char *name);

/* The same two as operations, which complete once the server has made the change or has a newer one, or with
 * its refusal. They wait for a server that is away, and with no `server` complete at once. Peers that ask
 * this process see the change either way. Both need a request, a callback or a queue, and cannot be
 * cancelled. */
rh_status rh_publish_with_abi(int abi, rh_context *rh, const char *name, const void *value, size_t length,
                              const rh_op *op, rh_request **request);
#define rh_publish_with(...) rh_publish_with_abi(RH_ABI, __VA_ARGS__)
rh_status rh_withdraw_with_abi(int abi, rh_context *rh, const char *name, const rh_op *op,
                               rh_request **request);
#define rh_withdraw_with(...) rh_withdraw_with_abi(RH_ABI, __VA_ARGS__)

/* Waits for a value that `peer` has published or is yet to publish. result->length is its length, and
 * result->tag its version. A value that a fence has brought is given as it was then, unless a watch has seen
 * it change. After RH_TIMEOUT the question stays open, so asking again finds the value even with timeout 0.
 */
rh_status rh_lookup_abi(int abi, rh_context *rh, rh_peer peer, const char *name, void *buffer,
                        size_t capacity, int timeout_ms, rh_result *result);
#define rh_lookup(...) rh_lookup_abi(RH_ABI, __VA_ARGS__)

/* An operation that completes once the value's version is other than `seen`: with what a lookup gives, or
 * with RH_NOT_FOUND and version 0 if there is no value. So with 0 it completes once there is one, and
 * passing on each result->tag follows the value, though not through every one of several quick changes. */
rh_status rh_watch_abi(int abi, rh_context *rh, rh_peer peer, const char *name, uint64_t seen,
                       const rh_layout *buffer, const rh_op *op, rh_request **request);
#define rh_watch(...) rh_watch_abi(RH_ABI, __VA_ARGS__)

/* Waits until every rank has called it or is gone. After it, lookups see what was published before it. The
 * first fence to miss a rank names it, alike on all ranks, and later ones go on without it. That fence gives
 * RH_PEER_LOST if any was lost, and RH_PEER_LEFT if they all left without calling it. After RH_TIMEOUT, the
 * next call goes on waiting for the same fence. */
rh_status rh_fence(rh_context *rh, int timeout_ms, rh_error *why);

/* ---- Peers ---- */

/* Meets a process that holds the same job key, by its URI or host:port. Completes when it has answered, with
 * its number in result->peer, or with what each address led to. A peer that is known keeps its number and
 * gets the new addresses. The other side learns of this process by RH_EVENT_PEER_MET.
 *
 * A bare name is that of a rank of this job, or else one under which the server has a URI, or gets one within
 * timeouts.peer. */
rh_status rh_peer_add_abi(int abi, rh_context *rh, const char *uri, const rh_op *op, rh_request **request);
#define rh_peer_add(...) rh_peer_add_abi(RH_ABI, __VA_ARGS__)

/* Gives at once the number of the process that a whole URI names, and meets it meanwhile if need be.
 * Operations with it wait for that, and fail if it cannot be met. One that has ended keeps its number while
 * messages from it are undelivered. */
rh_status rh_peer_from_uri(rh_context *rh, const char *uri, rh_peer *peer, rh_error *why);

/* RH_OK while operations with this peer can start; otherwise why they cannot. A process outside the job is
 * forgotten some time after its end, and its number then gives RH_INVALID. */
rh_status rh_peer_status(rh_context *rh, rh_peer peer, rh_error *why);

/* Gives up on a peer. Its operations complete with RH_PEER_ABORTED before this returns, even if it is
 * frozen. That is for good between the ranks of a closed job; other processes may meet anew. */
rh_status rh_peer_abort(rh_context *rh, rh_peer peer);

/* Aborts a peer, unless it has ended, and also drops its messages that nothing has received or claimed. */
rh_status rh_peer_remove(rh_context *rh, rh_peer peer);

typedef struct rh_peer_info {
    rh_peer peer;
    rh_status status; /* as from rh_peer_status() */
    int connected;    /* by a rail or a control connection */
    const char *name;
    const char *host; /* empty while it is not known, as is `uri` */
    const char *uri;
} rh_peer_info;

/* Describes one peer, or with RH_ALL_PEERS every rank and then the processes outside the job. Of the latter,
 * those that have ended are described only singly. The caller passes `*peers` to free(), which frees the
 * texts too. */
rh_status rh_peer_list_abi(int abi, rh_context *rh, rh_peer peer, rh_peer_info **peers, size_t *count);
#define rh_peer_list(...) rh_peer_list_abi(RH_ABI, __VA_ARGS__)

typedef enum rh_event_kind {
    RH_EVENT_RAIL_UP,
    RH_EVENT_RAIL_DOWN,         /* a rail failed, or a path leads nowhere; nothing is lost by it */
    RH_EVENT_PEER_UNRESPONSIVE, /* something has waited on it for 5 s without an answer */
    RH_EVENT_PEER_RESPONSIVE,   /* it answers again */
    RH_EVENT_PEER_MET,      /* a process outside the job, or a rank of an open job, has come or come back */
    RH_EVENT_PEER_GONE,     /* `status` says how */
    RH_EVENT_OVERFLOW,      /* events were dropped here, because nobody read them */
    RH_EVENT_MESSAGES_LOST, /* follows a peer's end, if it had not acknowledged sends that had completed */
} rh_event_kind;

typedef struct rh_event {
    rh_event_kind kind;
    rh_status status;
    rh_peer peer;
    char message[RH_DIAGNOSIS_MAX];
} rh_event;

/* Waits for an event, and takes the oldest. Once this has been called, unread events keep rh_descriptor()
 * readable. */
rh_status rh_event_read_abi(int abi, rh_context *rh, int timeout_ms, rh_event *event);
#define rh_event_read(...) rh_event_read_abi(RH_ABI, __VA_ARGS__)

/* ---- The control plane alone: sockets for a protocol of one's own ----
 *
 * Each of these operations completes with a blocking, close-on-exec TCP socket in `*fd`, which is then the
 * caller's to use and to close. The process at its other end, result->peer, has proven the job key. What
 * follows is neither encrypted nor repaired. Both can be cancelled. `security: encrypt` forbids them. */

/* Finds a path to the peer. Up to 64 sockets wait there for an accept, and further ones wait here. */
rh_status rh_socket_connect_abi(int abi, rh_context *rh, rh_peer peer, int *fd, const rh_op *op,
                                rh_request **request);
#define rh_socket_connect(...) rh_socket_connect_abi(RH_ABI, __VA_ARGS__)

/* Takes the oldest socket from `peer`, or from RH_ANY_PEER. */
rh_status rh_socket_accept_abi(int abi, rh_context *rh, rh_peer peer, int *fd, const rh_op *op,
                               rh_request **request);
#define rh_socket_accept(...) rh_socket_accept_abi(RH_ABI, __VA_ARGS__)

/* ---- The data plane alone: rails of one's own ----
 *
 * A context with RH_OWN_RAILS takes `rank` and `size` from its settings, and never listens, dials or joins.
 * Messages, regions and flushes work as ever; rh_join(), rh_job_keys_set(), rh_peer_add(),
 * rh_peer_from_uri(), rh_peer_list(), control messages, publication and sockets give RH_INVALID. */

/* Makes a rail of a connected stream socket, whose other end the peer must add too. Authentication is the
 * caller's concern. Unless this gives RH_INVALID, the library owns `fd`. */
rh_status rh_rail_add(rh_context *rh, rh_peer peer, int fd);

/* An operation that completes when a rail to result->peer is wanted: on first use, and on both sides for each
 * that fails. Wishes are kept until they are heard. Nothing is lost if a rail comes within timeouts.peer;
 * otherwise the peer is unreachable. A callback may make these two calls even during rh_finalize(). */
rh_status rh_rail_wanted_abi(int abi, rh_context *rh, const rh_op *op, rh_request **request);
#define rh_rail_wanted(...) rh_rail_wanted_abi(RH_ABI, __VA_ARGS__)

/* ---- Looking inside ---- */

typedef struct rh_counters {
    uint64_t bytes_sent; /* on rails, with frame headers and repeats */
    uint64_t bytes_received;
    uint64_t writes; /* calls that moved those bytes */
    uint64_t reads;
    uint64_t rails;         /* working now */
    uint64_t rails_opened;  /* ever */
    uint64_t rails_failed;  /* ever; each is followed by a reconnect or a verdict */
    uint64_t frames_resent; /* after those failures; this and the rest are 0 for an interface */
    uint64_t messages_sent;
    uint64_t messages_received;
    uint64_t puts; /* started here, as are gets and atomics */
    uint64_t gets;
    uint64_t atomics;
    uint64_t bytes_held; /* received and not yet delivered, as data.receive_budget counts it */
    uint64_t bytes_kept; /* copied for sending and not yet acknowledged */
    uint64_t strays;     /* callers that failed the handshake; only for RH_ALL_PEERS */
} rh_counters;

/* For one peer, or summed over RH_ALL_PEERS. */
rh_status rh_peer_counters_abi(int abi, rh_context *rh, rh_peer peer, rh_counters *counters);
#define rh_peer_counters(...) rh_peer_counters_abi(RH_ABI, __VA_ARGS__)

enum { RH_INTERFACE_MAX = 16 };

/* For the interfaces that have carried a rail, from index 0 until RH_NOT_FOUND. */
rh_status rh_interface_counters_abi(int abi, rh_context *rh, size_t index, char name[RH_INTERFACE_MAX],
                                    rh_counters *counters);
#define rh_interface_counters(...) rh_interface_counters_abi(RH_ABI, __VA_ARGS__)

enum { RH_ADDRESS_MAX = 64 };

typedef struct rh_rail_info {
    uint64_t id;      /* never 0, and the same at both ends */
    const char *link; /* such as "tcp"; the text is static */
    char interface[RH_INTERFACE_MAX];
    char local[RH_ADDRESS_MAX];
    char remote[RH_ADDRESS_MAX];
    uint64_t bytes_sent;
    uint64_t bytes_received;
    uint64_t retransmits; /* of packets, by the kernel */
} rh_rail_info;

/* For a peer's working rails, from index 0 until RH_NOT_FOUND. */
rh_status rh_rail_describe_abi(int abi, rh_context *rh, rh_peer peer, size_t index, rh_rail_info *info);
#define rh_rail_describe(...) rh_rail_describe_abi(RH_ABI, __VA_ARGS__)

/* Sends to this peer by one rail alone, so as to measure it. If that rail fails, all the others take over. An
 * `id` of 0 undoes it, and one that no working rail has gives RH_NOT_FOUND. */
rh_status rh_rail_pin(rh_context *rh, rh_peer peer, uint64_t id);

/* Describes one endpoint or RH_ALL_PEERS for people to read. The caller passes `*text` to free(). */
rh_status rh_dump(rh_context *rh, rh_peer peer, char **text);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
