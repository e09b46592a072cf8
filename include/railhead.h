/* Railhead connects the processes of a cluster job, and repairs their connections when they break.
 * docs/guide.md is a tour of this API, and docs/glossary.md defines its terms.
 *
 * These rules hold for every function, unless its comment says otherwise:
 *
 * Threads     Any thread may call any function at any time, even from a handler or a callback. Handlers and
 *             callbacks run only inside calls that wait or poll, one at a time for each context. They may
 *             start operations and test requests, but should not block.
 * Failure     A function returns a status. A wrong argument gives RH_INVALID. Unless that argument is the
 *             context, `why` or a log line names it. `why` and `result` may be NULL. Any call may fail with
 *             RH_NO_MEMORY.
 * Timeouts    A timeout is in milliseconds. With 0 the call does not block, and with RH_FOREVER it never
 *             gives up. A wait that times out leaves its operation running.
 * Operations  An operation is work that one call starts and that completes later. Starting it never blocks.
 *             If the call returns RH_OK, the operation completes exactly once, and owns the memory that it
 *             was given until then. If the call returns anything else, the operation has not started. The
 *             call copies strings and descriptions (layouts, their lists, and rh_op). If the peer is gone,
 *             the call returns that peer's RH_PEER_ status, or the operation completes with it. A send, put,
 *             get or atomic may return RH_BUSY. During rh_finalize(), a callback that tries to start an
 *             operation gets RH_CANCELLED.
 * Handles     Requests, queues, claims, fragments, regions, teams and followers belong to their context, and
 *             end with it at the latest. Using a handle that has ended gives RH_INVALID.
 * Forking     A context stays with the process that opened it. A forked child's calls treat it as NULL,
 *             except for rh_rank() and the other functions that return a fixed value. The child may open a
 *             context of its own.
 * Names       rh_VERB acts on the context, rh_THING_VERB acts on one kind of thing, and rh_NOUN returns a
 *             value. A name that ends in _with is the general form of the name without it. A "key" names a
 *             memory region. The secret that admits processes is the "job key".
 * Growth      Call a function whose name ends in _abi through the macro below it. The macro tells the
 *             library which version of the structs the caller was compiled with.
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

#define RH_VERSION "0.2.0"
#define RH_ABI 1
#define RH_FOREVER (-1)

/* ---- Statuses ---- */

typedef enum rh_status {
    RH_OK = 0,

    /* The same call may succeed later. */
    RH_BUSY = 1,    /* The sender is too far ahead of the peer. Poll or wait, then try again. */
    RH_TIMEOUT = 2, /* The wait ended, but the operation goes on. No operation completes with this. */

    /* This operation failed; the peer is fine. */
    RH_TRUNCATED = 10, /* The buffer was too small. The result has the true length. */
    RH_CANCELLED = 11,
    RH_REFUSED = 12,   /* The target found a wrong key, right, range or alignment, or a memory fault. */
    RH_NOT_FOUND = 13, /* No such value exists. */
    RH_MISMATCH = 14,  /* The members of a team did not all call the same collective. The team is fine. */
    RH_CONFLICT = 15,  /* The value did not have the version that the change was conditional on. */

    /* The peer is gone, and every operation with it fails. rh_peer_status() has the diagnosis. */
    RH_PEER_LEFT = 20,        /* The peer called rh_finalize(). */
    RH_PEER_UNREACHABLE = 21, /* It had no path for timeouts.peer, or was absent for timeouts.start. */
    RH_PEER_LOST = 22,        /* The peer died. */
    RH_PEER_ABORTED = 23,     /* This process called rh_peer_abort(), or the peer called rh_abort(). */

    /* The team has failed, and so does every later collective on it. */
    RH_REVOKED = 25,  /* rh_team_shrink() gives the survivors a new team. */
    RH_EXPELLED = 26, /* This process is not among those that may go on. */

    /* The program, its settings or the system is at fault. */
    RH_INVALID = 30,    /* An argument is wrong. */
    RH_BAD_CONFIG = 31, /* A setting is wrong, or the ranks disagree about one. */
    RH_DENIED = 32,     /* The job key is wrong, or the process does not belong to this run. */
    RH_PROTOCOL = 33,   /* The peer speaks another version of the protocol, or violated it. */
    RH_LIMIT = 34,      /* A documented limit was reached. */
    RH_NO_MEMORY = 35,
    RH_SYSTEM = 36, /* A system call failed. */
} rh_status;

enum { RH_DIAGNOSIS_MAX = 1024 };

/* An error holds a status and its diagnosis, which may have several lines. This struct never grows. */
typedef struct rh_error {
    rh_status status;
    char message[RH_DIAGNOSIS_MAX];
} rh_error;

/* Returns a short description of a status. The string is static. */
const char *rh_status_text(rh_status status);

/* Returns the version of the library in use, which may be later than RH_VERSION. */
const char *rh_version(void);

/* ---- Joining and leaving ---- */

typedef struct rh_context rh_context;
typedef struct rh_request rh_request;

/* A peer is a process that this one can talk to. Within the job, a peer's number is its rank. Processes
 * outside the job get higher numbers, which are never reused. */
typedef int64_t rh_peer;
#define RH_ANY_PEER ((rh_peer)-1)
#define RH_ALL_PEERS ((rh_peer)-2)

typedef enum rh_log_level { RH_LOG_OFF, RH_LOG_ERROR, RH_LOG_WARN, RH_LOG_INFO, RH_LOG_DEBUG } rh_log_level;

/* A log callback receives one line, which starts with the process name and has no final newline. Lines come
 * in order, on a thread that does nothing else. The callback must not call the library. It may block, which
 * delays only the log. rh_finalize(), rh_abort() and a failed rh_open() wait for the last line. If one line
 * takes 5 s, they stop waiting, and the remaining lines go to stderr. */
typedef void rh_log_fn(void *user, rh_log_level level, const char *line);

enum {
    RH_NO_ENVIRONMENT = 1 << 0, /* Ignore the RAILHEAD_* variables and the key from `keygen --install`. */
    RH_NO_LAUNCHER = 1 << 1,    /* Do not look for a launcher, whatever the setting `launcher` says. */
    RH_NO_JOB = 1 << 2,         /* Take no job, place in one or uri_file from a launcher, file or variable. */
    RH_OWN_RAILS = 1 << 3,      /* Run without a control plane. See rh_rail_add(). */
    RH_NEED_JOB_KEY = 1 << 4,   /* Give RH_DENIED if being reachable needs a job key and none is set. */
    RH_SURVIVE_ABORT = 1 << 5,  /* Another rank's rh_abort() fails all operations but not this process. */
};

/* A group lets processes that can already communicate, such as those of an MPI communicator, form the job.
 * `allgather` must take `length` bytes from each process, store them in `all` in rank order, and return 0 on
 * success. The library calls it only within rh_open() or rh_init(), on the caller's thread, and equally often
 * in each process. */
typedef struct rh_group {
    int rank;
    int size;
    int (*allgather)(void *user, const void *own, void *all, size_t length);
    void *user;
} rh_group;

/* These options override the environment, which overrides a settings file. All zeros selects the defaults. */
typedef struct rh_options {
    unsigned flags;
    const char *const *settings; /* Each item is like "timeouts.peer=3s". NULL ends the list. */
    const char *yaml;            /* This text holds settings in YAML. `settings` overrides it. */
    const char *file;            /* This YAML file is read in place of RAILHEAD_CONFIG. */
    rh_log_fn *log;              /* This callback gets the log in place of stderr. */
    void *log_user;
    const rh_group *group; /* A group replaces any launcher, and settings that say where to meet. */
} rh_options;

/* Finds the job and joins it, within timeouts.start. `options` may be NULL. After a failure, the caller has
 * nothing to release. */
rh_status rh_init_abi(int abi, const rh_options *options, rh_context **rh, rh_error *why);
#define rh_init(...) rh_init_abi(RH_ABI, __VA_ARGS__)

/* Does the first half of rh_init(). It reads the settings and starts to listen, so that rh_uri() is known.
 * With a group, PMIx or PMI, it also waits until every rank has called it. */
rh_status rh_open_abi(int abi, const rh_options *options, rh_context **rh, rh_error *why);
#define rh_open(...) rh_open_abi(RH_ABI, __VA_ARGS__)

/* Starts the second half of rh_init(), as an operation that completes once every rank has joined. `root` is
 * rank 0's URI or host:port. If it is NULL, the settings or the launcher say where to meet. Operations that
 * start before the join completes are queued, and they fail if the join fails. If `request` is NULL, the join
 * has no completion of its own, and its failure shows in those operations. Call this function at most once,
 * and call rh_finalize() whatever its outcome. */
rh_status rh_join(rh_context *rh, const char *root, rh_request **request);

/* Delivers what was sent, leaves the job, and frees the context with all that belongs to it. The context is
 * freed whatever the outcome, so never call this again after RH_TIMEOUT. The call fails if something could
 * not be delivered, unless this process aborted that peer. It also returns any failure that no flush has
 * reported yet. It cancels the receives that are still posted. Closing the connections may take 200 ms beyond
 * the timeout. No other call on this context may be running or follow. Inside a callback, this function
 * returns RH_INVALID and does nothing.
 *
 * An exit handler may call it. A process that exits without calling it goes on delivering for up to 2 s. Its
 * peers then see it as lost. */
rh_status rh_finalize(rh_context *rh, int timeout_ms, rh_error *why);

/* Ends the whole job. It logs the message, and makes this process and every other rank exit with `status`. A
 * status outside 1 to 255 becomes 1. The processes flush stdout, but run no exit handlers. The launcher must
 * end any rank that is stopped or cut off. With a NULL context, only this process exits. */
void rh_abort(rh_context *rh, int status, const char *message) __attribute__((noreturn));

/* Replaces the job keys that this process accepts, even while traffic flows. `keys` has one key on each line,
 * like a key file. If it is NULL, the library reads key_file again. A new connection uses the caller's first
 * key that both sides hold. Connections that used a removed key are reopened, and lose nothing if that
 * succeeds within timeouts.peer. After a failure, the keys are unchanged. */
rh_status rh_job_keys_set(rh_context *rh, const char *keys, rh_error *why);

/* These functions return -1 or NULL for a NULL context. The strings last as long as the context. */
int rh_rank(const rh_context *rh);
int rh_size(const rh_context *rh);
const char *rh_name(const rh_context *rh); /* An example is train.3. */
const char *rh_uri(const rh_context *rh);  /* An example is train.3@tcp://10.0.0.1:7000. */

/* These functions return this rank's index among the job's ranks on its host, and the number of those ranks.
 * A container with its own network counts as a host. Both return -1 before the join has completed, and in an
 * open job. rh_peer_list() names each peer's host. */
int rh_local_rank(const rh_context *rh);
int rh_local_size(const rh_context *rh);

/* ---- Completion ----
 *
 * An operation reports its completion in one of four ways. It calls rh_op.callback, adds an entry to
 * rh_op.queue, or completes a request if `request` is not NULL. With none of these, the next rh_flush()
 * reports it. An operation that yields a message, a value, a peer, a socket or a wanted rail needs one of the
 * first three ways. If an operation has a request as well as a callback or a queue, the request serves only
 * for rh_cancel(), and ends when the completion is reported. */

typedef struct rh_result {
    rh_status status;
    uint32_t immediate;
    rh_peer peer;
    uint64_t tag;
    size_t length;                  /* This is the full length of the data, even if it did not fit. */
    void *user;                     /* This is copied from rh_op. */
    char message[RH_DIAGNOSIS_MAX]; /* The diagnosis is empty for RH_OK. */
} rh_result;

typedef struct rh_queue rh_queue;
typedef void rh_callback_fn(rh_context *rh, const rh_result *result);

enum {
    RH_MATCHED = 1 << 0, /* A send completes only once a receive or a handler has taken the message. */
    RH_NOTIFY = 1 << 1,  /* A put or get is followed by an empty message with `notify_tag` and `immediate`. */
    RH_DELIVERED = 1 << 2, /* A send completes only once the peer has the message, matched or not. */
    RH_UNIFORM = 1 << 3,   /* A collective has the same outcome on all survivors. */
};

enum { RH_HEADER_MAX = 256 };

/* An rh_op holds the less common options of one operation. NULL or all zeros selects the defaults. */
typedef struct rh_op {
    unsigned flags;
    uint32_t immediate; /* A send or a put carries this value into the receiver's result. */
    uint64_t notify_tag;
    const void *header;   /* A send copies this and puts it before the data, in the same message. */
    size_t header_length; /* The limit is RH_HEADER_MAX. */
    rh_callback_fn *callback;
    rh_queue *queue;
    void *user;
} rh_op;

/* Waits for a request, frees it, and returns its operation's status. After RH_TIMEOUT the request stays
 * valid, and result->message says what it is waiting for. */
rh_status rh_wait_abi(int abi, rh_context *rh, rh_request *request, int timeout_ms, rh_result *result);
#define rh_wait(...) rh_wait_abi(RH_ABI, __VA_ARGS__)
#define rh_test(rh, request, result) rh_wait(rh, request, 0, result)

/* Waits until one of the requests completes. It frees that request, sets its entry to NULL, and stores its
 * position in `index`, which may be NULL. If several have completed, it takes the lowest position. It skips
 * NULL entries, and returns RH_INVALID if all are NULL. */
rh_status rh_wait_any_abi(int abi, rh_context *rh, rh_request **requests, size_t count, int timeout_ms,
                          size_t *index, rh_result *result);
#define rh_wait_any(...) rh_wait_any_abi(RH_ABI, __VA_ARGS__)

/* Waits for all the requests, frees them, sets their entries to NULL, and returns the first failure among
 * them. `results` has `count` entries, or is NULL. After RH_TIMEOUT, no request has been freed. */
rh_status rh_wait_all_abi(int abi, rh_context *rh, rh_request **requests, size_t count, int timeout_ms,
                          rh_result *results, rh_error *why);
#define rh_wait_all(...) rh_wait_all_abi(RH_ABI, __VA_ARGS__)

/* Asks an operation to complete with RH_CANCELLED. This works for a receive or a send that is not yet
 * matched, for a put or a get, for a watch or a listing, and for a wait for a socket or a rail. The request
 * still completes exactly once. It has its ordinary result if the cancellation came too late, or if the
 * operation cannot be cancelled.
 *
 * A put or a get completes within this call, whatever its peer is doing, and its buffer is then free. Any
 * part of it may still take effect, and a short put may still notify. A later rh_flush() waits until nothing
 * more of it is on its way.
 *
 * Cancelling a collective revokes its team, since the other members cannot finish without this one. It
 * completes once no member can touch its buffers, so a member that is stopped in the middle of it must be
 * expelled. */
rh_status rh_cancel(rh_context *rh, rh_request *request);

/* Waits until the earlier puts, gets and atomics with `peer` (or RH_ALL_PEERS) have completed. It also waits
 * until the peer has acknowledged the earlier messages, their requests to send (RTS), and the notifications
 * of puts.
 *
 * A flush completes the operations that have no request, callback or queue, and returns the first failure
 * among them. The next flush reports such a failure. So does the flush of every other thread that is flushing
 * or has such operations unflushed. If a peer has gone without receiving all that was sent to it, every flush
 * that includes it fails until rh_peer_remove(). Only a flush of RH_ALL_PEERS completes collectives. */
rh_status rh_flush(rh_context *rh, rh_peer peer, int timeout_ms, rh_error *why);

/* Sends buffered data, receives what has arrived, and runs handlers and callbacks. With a timeout, it waits
 * for a message, a completion or an event, and returns RH_TIMEOUT if none came. Anything that came since this
 * thread's last poll counts, so `while (!done) rh_poll(rh, RH_FOREVER)` misses nothing. A peer's end always
 * counts as an event. Other events count only after the first call of rh_event_read(). */
rh_status rh_poll(rh_context *rh, int timeout_ms);

/* Returns a file descriptor for the program's own event loop, or -1. Whenever it is readable, call
 * rh_poll(rh, 0) and then check your requests, queues and events. Other threads may wait meanwhile, but only
 * the loop should call rh_poll(rh, 0). The descriptor needs no arming, and belongs to the context. */
int rh_descriptor(rh_context *rh);

/* A queue collects completions in the order in which they happen. Destroying a queue drops its unread
 * completions. It returns RH_BUSY instead while an unfinished operation reports to that queue. */
rh_status rh_queue_create(rh_context *rh, rh_queue **queue);
rh_status rh_queue_destroy(rh_context *rh, rh_queue *queue);

/* Waits for a completion, and reads up to `capacity` of them. The call returns RH_OK if it read any. Each
 * result has its own status. */
rh_status rh_queue_read_abi(int abi, rh_context *rh, rh_queue *queue, rh_result *results, size_t capacity,
                            int timeout_ms, size_t *count);
#define rh_queue_read(...) rh_queue_read_abi(RH_ABI, __VA_ARGS__)

/* ---- Layouts ---- */

/* A layout describes local memory. It is either `count` blocks of `length` bytes that start `stride` bytes
 * apart, or `count` pieces. Make one with the three functions below. The two sides of a transfer need not
 * have the same shape.
 *
 * A transfer of more than 16 KiB completes with RH_INVALID if its memory faults, as a mapped file does after
 * it has shrunk. A receive that has matched such a send completes with RH_REFUSED. */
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
 * Messages from one peer match in the order in which they were sent. A receive takes a message whose tag
 * equals the receive's tag in the bits that are set in `mask`. */

#define RH_EXACT_TAG UINT64_MAX  /* With this mask a receive takes only its own tag. */
#define RH_ANY_TAG ((uint64_t)0) /* This mask matches every tag. */

/* Starts a send, and connects to the peer if necessary. The send completes when the data may be reused. The
 * library then delivers the message or reports that the peer is gone. A message of at most
 * rh_limits.copy_limit bytes is copied before the call returns. */
rh_status rh_send(rh_context *rh, rh_peer peer, uint64_t tag, const void *data, size_t length,
                  rh_request **request);
rh_status rh_send_with_abi(int abi, rh_context *rh, rh_peer peer, uint64_t tag, const rh_layout *data,
                           const rh_op *op, rh_request **request);
#define rh_send_with(...) rh_send_with_abi(RH_ABI, __VA_ARGS__)

/* Starts a receive, which completes when a message from `peer` (or RH_ANY_PEER) is in the buffer. A longer
 * message fills the buffer and gives RH_TRUNCATED. Messages from a peer can still be received after it has
 * gone. A receive from RH_ANY_PEER keeps waiting when a peer goes, unless it has matched a message from that
 * peer that has not fully arrived. */
rh_status rh_recv(rh_context *rh, rh_peer peer, uint64_t tag, uint64_t mask, void *buffer, size_t capacity,
                  rh_request **request);
rh_status rh_recv_with_abi(int abi, rh_context *rh, rh_peer peer, uint64_t tag, uint64_t mask,
                           const rh_layout *buffer, const rh_op *op, rh_request **request);
#define rh_recv_with(...) rh_recv_with_abi(RH_ABI, __VA_ARGS__)

/* A claim is a message that is set aside for rh_recv_claimed(). No other receive can match it. */
typedef struct rh_claim rh_claim;

/* Waits for a message that matches `peer`, `tag` and `mask`, and describes it without receiving it. If
 * `claim` is not NULL, it also sets the message aside for the caller. It returns RH_TIMEOUT if there is no
 * such message, or the peer's status if none can come. */
rh_status rh_probe_abi(int abi, rh_context *rh, rh_peer peer, uint64_t tag, uint64_t mask, int timeout_ms,
                       rh_claim **claim, rh_result *result);
#define rh_probe(...) rh_probe_abi(RH_ABI, __VA_ARGS__)

/* Receives a claimed message, and ends the claim. A NULL buffer discards the message, and then the operation
 * needs no request, callback or queue. */
rh_status rh_recv_claimed_abi(int abi, rh_context *rh, rh_claim *claim, const rh_layout *buffer,
                              const rh_op *op, rh_request **request);
#define rh_recv_claimed(...) rh_recv_claimed_abi(RH_ABI, __VA_ARGS__)

/* A handler receives this description of a message. `data` points into the library's memory, has no
 * particular alignment, and is valid until the handler returns. It holds the whole message if that is within
 * the sender's eager limit. Otherwise it holds the start, including any header, and the handler passes
 * `claim` to rh_recv_claimed(), at once or later. */
typedef struct rh_message {
    rh_peer peer;
    uint64_t tag;
    uint32_t immediate;
    size_t length;
    const void *data;
    size_t available; /* `data` holds this many bytes. */
    rh_claim *claim;  /* This is NULL for a whole message. */
} rh_message;

typedef void rh_handler_fn(rh_context *rh, const rh_message *message, void *user);

/* Passes every unmatched and future message with this tag to `handler`. Each peer's messages come in the
 * order in which they were sent. A NULL handler returns the tag to ordinary receives. If another thread is
 * running the old handler, that call still runs to its end. */
rh_status rh_handler_set(rh_context *rh, uint64_t tag, rh_handler_fn *handler, void *user);

/* A fragment is a pooled buffer of rh_limits.fragment_size bytes. Fill it in place, and then send it or give
 * it back. rh_fragment_take() returns RH_BUSY while the program holds pool.fragments of them. A send that
 * starts returns the fragment to the pool, and needs no request, callback or queue. */
typedef struct rh_fragment rh_fragment;
rh_status rh_fragment_take(rh_context *rh, rh_fragment **fragment, void **data);
rh_status rh_fragment_give(rh_context *rh, rh_fragment *fragment);
rh_status rh_fragment_send_abi(int abi, rh_context *rh, rh_peer peer, uint64_t tag, rh_fragment *fragment,
                               size_t length, const rh_op *op, rh_request **request);
#define rh_fragment_send(...) rh_fragment_send_abi(RH_ABI, __VA_ARGS__)

typedef struct rh_limits {
    size_t copy_limit;    /* The call copies a send or a put of up to this size. */
    size_t eager_limit;   /* A message of up to this size is sent without waiting for its receive. */
    size_t fragment_size; /* One frame on the wire carries at most this many bytes. */
} rh_limits;

/* Gets the limits. They follow from the settings, and never change. */
rh_status rh_context_limits_abi(int abi, rh_context *rh, rh_limits *limits);
#define rh_context_limits(...) rh_context_limits_abi(RH_ABI, __VA_ARGS__)

/* ---- Regions: put, get and atomics ----
 *
 * A region is memory that a process, the target, opens to its peers. Puts, gets and atomics need no call by
 * the target. They have no order among themselves until they complete. */

typedef struct rh_region rh_region;

/* A key names a region to peers until the region is destroyed. It is plain bytes, so you can send or publish
 * it. */
typedef struct rh_key {
    unsigned char bytes[16];
} rh_key;

enum { RH_READ = 1 << 0, RH_WRITE = 1 << 1 }; /* These are peers' rights. A fetching atomic needs both. */

/* With this beside the rights, peers give the owner's addresses in place of offsets. Such a region refuses
 * lists of extents. rh_region_allocate() does not take it. */
enum { RH_BY_ADDRESS = 1 << 2 };

/* Opens memory to the peers that have its key, until rh_region_destroy(). The caller still owns the memory,
 * and the library neither pins nor copies it. Regions may overlap. If the memory is a mapped file that
 * shrinks, the library refuses accesses to the lost pages. */
rh_status rh_region_create(rh_context *rh, void *base, size_t length, unsigned rights, rh_region **region);

/* Creates a region under a number that the peers agree on, so that they need not exchange a key. The number
 * must not be UINT64_MAX. The call returns RH_BUSY if a region already has that number. Any peer can guess
 * such a key. A late access reaches the next region with that number, and so does the handle of a destroyed
 * region. */
rh_status rh_region_create_numbered(rh_context *rh, uint64_t number, void *base, size_t length,
                                    unsigned rights, rh_region **region);
rh_key rh_key_from_number(uint64_t number);

/* Makes a region of `length` zeros in the library's own memory, and sets `*base` to its start, which is
 * aligned to a page. Peers on this host map it after their first access. Their puts, gets and atomics then
 * complete within the call, at the speed of memory, and do not end the owner's rh_poll() unless they notify
 * it. A region with only RH_WRITE is never mapped. The region takes a file descriptor, and a forked child
 * shares its memory. rh_region_destroy() or rh_finalize() frees the memory. */
rh_status rh_region_allocate(rh_context *rh, size_t length, unsigned rights, void **base, rh_region **region);

/* Returns the key of a region that has not been destroyed. For NULL, it returns a key that every target
 * refuses. */
rh_key rh_region_key(const rh_region *region);

/* Destroys a region without waiting for any peer. Transfers that are under way are refused, and may have been
 * partly applied. The library does not touch the memory again. */
rh_status rh_region_destroy(rh_context *rh, rh_region *region);

typedef struct rh_extent {
    uint64_t offset;
    uint64_t length;
} rh_extent;

/* An rh_remote describes memory in a peer's region. It is like an rh_layout, but uses offsets. */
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

/* Starts a write to a peer's region. It completes when the bytes are in the target's memory, or with
 * RH_REFUSED. The two sides must have the same number of bytes. The target sees a notification only after the
 * data, and sees none if it refused the put. */
rh_status rh_put(rh_context *rh, rh_peer peer, rh_key key, uint64_t offset, const void *data, size_t length,
                 rh_request **request);
rh_status rh_put_with_abi(int abi, rh_context *rh, rh_peer peer, const rh_remote *target,
                          const rh_layout *data, const rh_op *op, rh_request **request);
#define rh_put_with(...) rh_put_with_abi(RH_ABI, __VA_ARGS__)

/* Starts a read from a peer's region. It completes when the bytes are in the buffer, or with RH_REFUSED. A
 * notification leaves only then, and so tells the target that it may change the memory. */
rh_status rh_get(rh_context *rh, rh_peer peer, rh_key key, uint64_t offset, void *buffer, size_t length,
                 rh_request **request);
rh_status rh_get_with_abi(int abi, rh_context *rh, rh_peer peer, const rh_remote *source,
                          const rh_layout *buffer, const rh_op *op, rh_request **request);
#define rh_get_with(...) rh_get_with_abi(RH_ABI, __VA_ARGS__)

typedef enum rh_atomic_kind {
    RH_ADD,
    RH_AND,
    RH_OR,
    RH_XOR,
    RH_SWAP,
    RH_COMPARE_SWAP,

    /* Only rh_accumulate() takes the rest. */
    RH_MULTIPLY,
    RH_KEEP_LESSER,
    RH_KEEP_GREATER,
    RH_LOGICAL_AND, /* These three store 0 or 1. */
    RH_LOGICAL_OR,
    RH_LOGICAL_XOR,
    RH_FETCH_ONLY,
    RH_MASKED_SWAP,     /* This stores only the bits that are set in `expected`. */
    RH_SWAP_IF_UNEQUAL, /* These five compare `expected`, on the left, with the element. */
    RH_SWAP_IF_LESS,
    RH_SWAP_IF_LESS_OR_EQUAL,
    RH_SWAP_IF_GREATER,
    RH_SWAP_IF_GREATER_OR_EQUAL,
} rh_atomic_kind;

typedef struct rh_update {
    rh_atomic_kind kind;
    unsigned width; /* The width is 4 or 8 bytes. The word's address must be a multiple of it. */
    uint64_t operand;
    uint64_t expected; /* RH_COMPARE_SWAP stores the operand only if the word has this value. */
    void *fetched;     /* Unless this is NULL, the old value is stored here, as a uint32_t or uint64_t. */
} rh_update;

/* Changes one word in a peer's region. The change is atomic with respect to other peers and to the owner's
 * C11 atomics. The operation completes when the word has changed and any old value is stored, or with
 * RH_REFUSED. */
rh_status rh_atomic_abi(int abi, rh_context *rh, rh_peer peer, rh_key key, uint64_t offset,
                        const rh_update *update, const rh_op *op, rh_request **request);
#define rh_atomic(...) rh_atomic_abi(RH_ABI, __VA_ARGS__)

typedef enum rh_type {
    RH_INT8,
    RH_UINT8,
    RH_INT16,
    RH_UINT16,
    RH_INT32,
    RH_UINT32,
    RH_INT64,
    RH_UINT64,
    RH_FLOAT16, /* This is IEEE 754 binary16. */
    RH_BFLOAT16,
    RH_FLOAT32,
    RH_FLOAT64,
} rh_type;

/* Returns the bytes in one element, or 0 if there is no such type. */
size_t rh_type_size(rh_type type);

enum { RH_ACCUMULATE_MAX = 4096 }; /* in bytes */

/* Like rh_atomic(), for `count` elements of any type but the 16-bit floats. Each element changes atomically.
 * One process's calls for one peer take effect in order. The call copies `operands` and `expected`, which may
 * be NULL if the kind has no use for them. Unless `fetched` is NULL, it gets the old elements. Bitwise kinds
 * need an integer type, and RH_FETCH_ONLY needs only the right RH_READ. */
rh_status rh_accumulate(rh_context *rh, rh_peer peer, rh_key key, uint64_t offset, rh_atomic_kind kind,
                        rh_type type, size_t count, const void *operands, const void *expected, void *fetched,
                        const rh_op *op, rh_request **request);

/* ---- Teams ----
 *
 * A team is an ordered set of processes, its members, that run collectives together. A member's rank is its
 * place in the team. Teams may overlap, and each runs its collectives at its own pace. Their traffic never
 * matches the program's receives. docs/collectives.md is a tour.
 *
 * An operation that makes a team stores it when it completes, so the pointer must last until then. It stores
 * NULL if it fails. */

typedef struct rh_team rh_team;

enum { RH_TEAM_NAME_MAX = 64 /* with the final zero */, RH_TEAM_SIZE_MAX = 1 << 16 };

/* Gets the team of all the job's ranks, which is called "job". Every call gives the same team. */
rh_status rh_team_of_job(rh_context *rh, rh_team **team);

/* Makes a team of `count` peers at once. They include this process, and may include processes outside the
 * job. Every member makes this call with the same name and with the members in the same order. Nobody else
 * takes part. If the same members use a name again, their calls pair up in order. A restarted process counts
 * its calls afresh, so use a new name after a restart. */
rh_status rh_team_create(rh_context *rh, const char *name, const rh_peer *peers, int count, rh_team **team);

/* Starts a uniform collective that makes a team of the members with the same `color`. They are ordered by
 * `key`, and then by their old ranks. A negative color gives NULL. */
rh_status rh_team_split(rh_context *rh, rh_team *team, int color, int key, rh_team **part, const rh_op *op,
                        rh_request **request);

/* Leaves a team, without waiting for the other members. They can finish the collectives that this process has
 * completed, and any later one fails. The call returns RH_BUSY while an operation on the team is unfinished.
 * It does nothing to the job's team. */
rh_status rh_team_destroy(rh_context *rh, rh_team *team);

/* These functions return -1 if there is no such team or member. */
int rh_team_rank(rh_context *rh, const rh_team *team);
int rh_team_size(rh_context *rh, const rh_team *team);
rh_peer rh_team_peer(rh_context *rh, const rh_team *team, int rank);

/* ---- Collectives ----
 *
 * Every member of a team starts the same collectives in the same order, and they run one after another. A
 * collective goes on while the program computes, and completes on no member until all have started it.
 * result->tag is its number, which counts from 1. If the members differ in the operation, the type, a count,
 * the reduction, the root or the flags, it completes on all with RH_MISMATCH.
 *
 * Counts and offsets are in elements. A buffer that only the root uses may be NULL elsewhere. The input and
 * the output must not overlap, except to work in place: then they are the same, or the smaller is this
 * member's own block within the larger.
 *
 * When a member is lost, the team is revoked. A collective then completes with RH_REVOKED and an undefined
 * output, unless it could still finish with the right result. So it may succeed on some members and fail on
 * others. With RH_UNIFORM it succeeds on all survivors or on none, and a failure leaves its input whole. That
 * costs a further barrier, and in place also a copy of the input. */

/* For a given team size, an element's result has the same bits on every member and in every run. Integers
 * wrap around. A NaN in any operand gives the positive quiet NaN, and -0 is less than +0. */
typedef enum rh_reduction {
    RH_SUM,
    RH_PRODUCT,
    RH_MIN,
    RH_MAX,
    RH_AVERAGE, /* This divides the sum by the team's size. An integer is rounded towards zero. */
    RH_BIT_AND, /* The last three are for integers. */
    RH_BIT_OR,
    RH_BIT_XOR,
} rh_reduction;

rh_status rh_barrier(rh_context *rh, rh_team *team, const rh_op *op, rh_request **request);

/* Copies the root's buffer to every other member's. */
rh_status rh_broadcast(rh_context *rh, rh_team *team, void *buffer, size_t count, rh_type type, int root,
                       const rh_op *op, rh_request **request);

/* These combine the members' inputs element by element, for the root or for all. */
rh_status rh_reduce(rh_context *rh, rh_team *team, const void *input, void *output, size_t count,
                    rh_type type, rh_reduction reduction, int root, const rh_op *op, rh_request **request);
rh_status rh_allreduce(rh_context *rh, rh_team *team, const void *input, void *output, size_t count,
                       rh_type type, rh_reduction reduction, const rh_op *op, rh_request **request);

/* In the next five, `count` is the length of a block, and a buffer with a block for each member holds them in
 * the order of their ranks. A gather collects each member's input in the root's output, and an allgather in
 * every member's. A scatter hands out the blocks of the root's input. A reduce-scatter combines the inputs,
 * and gives each member its block of the result. An alltoall sends block i of the input to member i. */
rh_status rh_gather(rh_context *rh, rh_team *team, const void *input, void *output, size_t count,
                    rh_type type, int root, const rh_op *op, rh_request **request);
rh_status rh_allgather(rh_context *rh, rh_team *team, const void *input, void *output, size_t count,
                       rh_type type, const rh_op *op, rh_request **request);
rh_status rh_scatter(rh_context *rh, rh_team *team, const void *input, void *output, size_t count,
                     rh_type type, int root, const rh_op *op, rh_request **request);
rh_status rh_reduce_scatter(rh_context *rh, rh_team *team, const void *input, void *output, size_t count,
                            rh_type type, rh_reduction reduction, const rh_op *op, rh_request **request);
rh_status rh_alltoall(rh_context *rh, rh_team *team, const void *input, void *output, size_t count,
                      rh_type type, const rh_op *op, rh_request **request);

/* The same five with blocks of different lengths. `counts` and `offsets` have an entry for each member, and
 * the call copies them. If `offsets` is NULL, the blocks lie one after another. Where only the root has many
 * blocks, the other members may pass NULL for both. An alltoall in place needs the same blocks on both
 * sides. */
rh_status rh_gatherv(rh_context *rh, rh_team *team, const void *input, size_t count, void *output,
                     const size_t *counts, const size_t *offsets, rh_type type, int root, const rh_op *op,
                     rh_request **request);
rh_status rh_allgatherv(rh_context *rh, rh_team *team, const void *input, void *output, const size_t *counts,
                        const size_t *offsets, rh_type type, const rh_op *op, rh_request **request);
rh_status rh_scatterv(rh_context *rh, rh_team *team, const void *input, const size_t *counts,
                      const size_t *offsets, void *output, size_t count, rh_type type, int root,
                      const rh_op *op, rh_request **request);
rh_status rh_reduce_scatterv(rh_context *rh, rh_team *team, const void *input, const size_t *counts,
                             const size_t *offsets, void *output, rh_type type, rh_reduction reduction,
                             const rh_op *op, rh_request **request);
rh_status rh_alltoallv(rh_context *rh, rh_team *team, const void *input, const size_t *input_counts,
                       const size_t *input_offsets, void *output, const size_t *output_counts,
                       const size_t *output_offsets, rh_type type, const rh_op *op, rh_request **request);

/* ---- Going on after a failure ----
 *
 * The two functions that list members store the first `capacity` ranks in ascending order, and the number of
 * all in `*count`. */

/* Returns RH_OK while collectives can succeed on the team, and otherwise RH_REVOKED or RH_EXPELLED. */
rh_status rh_team_status(rh_context *rh, const rh_team *team, rh_error *why);

/* Lists the members that are known to be lost. Once rh_team_shrink() has succeeded, the list holds exactly
 * those that the new team lacks. */
rh_status rh_team_lost(rh_context *rh, const rh_team *team, int *ranks, size_t capacity, size_t *count);

/* Asks all members, and lists those that hold up this process's oldest operation on the team. They have not
 * started it, or have not answered within the timeout. Lost members are not listed. */
rh_status rh_team_absent(rh_context *rh, const rh_team *team, int timeout_ms, int *ranks, size_t capacity,
                         size_t *count);

/* Revokes the team, and has it go on without a member that is stopped or slow. One caller is enough. Every
 * survivor gives that process up, as by rh_peer_abort(), and the job's fences go on without it. */
rh_status rh_team_expel(rh_context *rh, rh_team *team, int rank);

/* Starts an operation that gives every survivor the same new team, with the members in their old order. It
 * revokes the team, unless that has happened. result->tag is the number of the last collective that all
 * survivors completed, and the new team counts on from there. The caller still destroys the old team.
 *
 * Any number of members may be known to have ended. If some merely cannot be reached, the survivors must be
 * more than half of the team, or half with rank 0. Otherwise the operation completes with RH_EXPELLED, so at
 * most one side of a partition goes on. Of two members that cannot reach each other, one is left out. */
rh_status rh_team_shrink(rh_context *rh, rh_team *team, rh_team **survivors, const rh_op *op,
                         rh_request **request);

/* Starts a uniform collective that admits one process which has asked any member with rh_team_join(). It
 * gives a new team whose last member is the newcomer, or NULL if nobody has asked. The old team stays
 * usable. */
rh_status rh_team_admit(rh_context *rh, rh_team *team, rh_team **larger, const rh_op *op,
                        rh_request **request);

/* Asks the peer `member` for a place in its team called `name`. The operation completes when the members have
 * admitted this process, and can be cancelled. A team keeps its name when it shrinks or grows. */
rh_status rh_team_join(rh_context *rh, rh_peer member, const char *name, rh_team **team, const rh_op *op,
                       rh_request **request);

/* ---- Control messages ----
 *
 * Control messages travel along the tree of connections that the control plane keeps between the ranks. They
 * need no rail (data connection), and never wait behind a rail's traffic. They are slower than other
 * messages, and never match those. Control messages from one peer arrive once and in order. */

enum { RH_CONTROL_MAX = 16 << 20 }; /* A control message holds at most this many bytes. */

/* Starts a control send, which copies the data and completes when the peer has it. RH_ALL_PEERS sends to
 * every other live rank. After a failure, result->peer is then the first rank that was missed. If the send
 * has no request, callback or queue, it is completed by a flush of the same `peer` or of RH_ALL_PEERS, or by
 * rh_finalize(). It takes no flags, header or immediate, and cannot be cancelled. */
rh_status rh_control_send_abi(int abi, rh_context *rh, rh_peer peer, uint64_t tag, const rh_layout *data,
                              const rh_op *op, rh_request **request);
#define rh_control_send(...) rh_control_send_abi(RH_ABI, __VA_ARGS__)

/* Receives a control message, as rh_recv_with() receives an ordinary one. */
rh_status rh_control_recv_abi(int abi, rh_context *rh, rh_peer peer, uint64_t tag, uint64_t mask,
                              const rh_layout *buffer, const rh_op *op, rh_request **request);
#define rh_control_recv(...) rh_control_recv_abi(RH_ABI, __VA_ARGS__)

/* Sets a handler for control messages, like rh_handler_set(). The handler always sees a whole message. */
rh_status rh_control_handler_set(rh_context *rh, uint64_t tag, rh_handler_fn *handler, void *user);

/* ---- Publication ----
 *
 * A process publishes small named values, and its peers look them up.
 *
 * If the setting `server` names a `railhead serve` process, that server also holds this process's values
 * while the process lives. It holds the process's URI too, under the process's name, and rh_init() fails with
 * RH_BAD_CONFIG if a live process has that name. A lookup or a watch with RH_ANY_PEER asks the server, and
 * finds the latest value with that name. docs/service.md is a tour.
 *
 * A server refuses a value, and keeps the old one, if it is full (RH_LIMIT) or cannot write to its disk
 * (RH_SYSTEM). rh_publish_with() completes with that status. After a plain rh_publish(), the refusal is
 * logged at once, and rh_finalize() returns it.
 *
 * With `server_keeps`, a value belongs to the server, and lasts until it is withdrawn. All processes with
 * that setting share one value for each name. A change takes effect at most once. A change that an outage has
 * delayed does not undo a newer one. rh_finalize() waits for the server to answer the last change, and waits
 * up to timeouts.peer to reach the server. */

/* Publishes a copy of a value of up to 64 KiB, under this process and a `name` of up to 255 bytes. It
 * replaces any earlier value with that name. */
rh_status rh_publish(rh_context *rh, const char *name, const void *value, size_t length);

/* Withdraws a value, or returns RH_NOT_FOUND if it is not published. With `server_keeps`, it instead removes
 * whatever the server keeps under that name, whichever process published it. */
rh_status rh_withdraw(rh_context *rh, const char *name);

/* These functions publish and withdraw as operations. They complete once the server has stored the change,
 * has a newer one, or has refused it. result->tag is the version that the change made, if any. They wait for
 * a server that is unavailable, and complete at once if no `server` is set. Peers that ask this process see
 * the change whatever the server answers. Both operations need a request, a callback or a queue, and cannot
 * be cancelled. */
rh_status rh_publish_with_abi(int abi, rh_context *rh, const char *name, const void *value, size_t length,
                              const rh_op *op, rh_request **request);
#define rh_publish_with(...) rh_publish_with_abi(RH_ABI, __VA_ARGS__)
rh_status rh_withdraw_with_abi(int abi, rh_context *rh, const char *name, const rh_op *op,
                               rh_request **request);
#define rh_withdraw_with(...) rh_withdraw_with_abi(RH_ABI, __VA_ARGS__)

/* These functions change a value at the server only if its version is `expected`, where 0 means that there is
 * no value. So of several processes that expect the same version, one succeeds. The others complete with
 * RH_CONFLICT, and change nothing. result->tag is the new version, or after a conflict the version that was
 * found. It is 0 after a success that an outage has delayed until the value was replaced.
 *
 * Without `server_keeps`, a value that was won lasts until this process ends or withdraws it, the server
 * gives this process up, or another conditional change succeeds. It never comes back, so its holder should
 * watch it. rh_withdraw_if() gives RH_REFUSED for a value that it cannot remove. Both operations need a
 * request, a callback or a queue, and cannot be cancelled. */
rh_status rh_publish_if(rh_context *rh, const char *name, uint64_t expected, const void *value, size_t length,
                        const rh_op *op, rh_request **request);
rh_status rh_withdraw_if(rh_context *rh, const char *name, uint64_t expected, const rh_op *op,
                         rh_request **request);

/* Waits for a value that `peer` has published or will publish. result->length is the value's length, and
 * result->tag is its version. If a fence delivered the value, the lookup returns it as it was at that fence,
 * unless a watch has seen it change. After RH_TIMEOUT the lookup stays open in the background, so a later
 * call can find the value even with timeout 0. */
rh_status rh_lookup_abi(int abi, rh_context *rh, rh_peer peer, const char *name, void *buffer,
                        size_t capacity, int timeout_ms, rh_result *result);
#define rh_lookup(...) rh_lookup_abi(RH_ABI, __VA_ARGS__)

/* Starts an operation that completes once the value's version differs from `seen`. Its result is that of a
 * lookup, or RH_NOT_FOUND with version 0 if there is no value. With `seen` 0, it therefore completes once a
 * value exists. To follow a value, pass each result->tag as the next `seen`. A watch may skip some of several
 * quick changes. */
rh_status rh_watch_abi(int abi, rh_context *rh, rh_peer peer, const char *name, uint64_t seen,
                       const rh_layout *buffer, const rh_op *op, rh_request **request);
#define rh_watch(...) rh_watch_abi(RH_ABI, __VA_ARGS__)

typedef struct rh_entry {
    const char *name;
    const void *value; /* A zero byte follows it, which `length` does not count. It has no alignment. */
    size_t length;
    uint64_t version; /* This is 0 if the entry says that the name was removed. */
} rh_entry;

/* A listing is one block of memory, which the caller passes to free(). Neither struct ever grows. */
typedef struct rh_listing {
    int whole; /* If true, the entries are all that exist, by name. Otherwise they are changes, oldest first.
                */
    size_t count;
    const rh_entry *entries;
} rh_listing;

/* Starts an operation that gets the server's values whose names begin with `prefix`, as they all were at one
 * moment. It stores the listing when it completes, so the pointer must last until then. It stores NULL if it
 * fails. The operation needs a request, a callback or a queue, and can be cancelled. */
rh_status rh_list(rh_context *rh, const char *prefix, rh_listing **listing, const rh_op *op,
                  rh_request **request);

/* A follower tells a program how the server's values under a prefix change. Destroying it cancels its
 * operation. */
typedef struct rh_follower rh_follower;
rh_status rh_follower_create(rh_context *rh, const char *prefix, rh_follower **follower);
rh_status rh_follower_destroy(rh_context *rh, rh_follower *follower);

/* Like rh_list(), but it completes when there is something new. The first listing is whole. The later ones
 * have every addition and removal, and may skip some of several quick changes of one value. If the follower
 * may have missed something, because it fell far behind or met another server, it gets a whole listing again,
 * in place of all that it knew. Cancelling loses nothing. The call returns RH_BUSY while the follower's last
 * operation is unfinished. */
rh_status rh_follower_next(rh_context *rh, rh_follower *follower, rh_listing **listing, const rh_op *op,
                           rh_request **request);

/* Waits until every rank has called it or is gone. Afterwards, lookups see everything that was published
 * before the fence. The first fence that misses a rank names that rank, identically on all ranks, and later
 * fences go on without it. That first fence returns RH_PEER_LOST if any missing rank was lost, and
 * RH_PEER_LEFT if they all left without calling it. After RH_TIMEOUT, the next call goes on waiting for the
 * same fence. */
rh_status rh_fence(rh_context *rh, int timeout_ms, rh_error *why);

/* Lists the ranks that the latest fence ended without, which are the same on all ranks. It stores the first
 * `capacity` of them in ascending order, and the number of all in `*count`. */
rh_status rh_fence_lost(rh_context *rh, int *ranks, size_t capacity, size_t *count);

/* ---- Peers ---- */

/* Connects to a process that holds the same job key, by its URI or host:port. The operation completes when
 * that process has answered, with its number in result->peer. After a failure, the diagnosis says what
 * happened at each address. A known peer keeps its number and gets the new addresses. The other side learns
 * of this process through RH_EVENT_PEER_MET.
 *
 * `uri` may also be a bare name. That is the name of a rank of this job, or else a name under which the
 * server has a URI or gets one within timeouts.peer. */
rh_status rh_peer_add_abi(int abi, rh_context *rh, const char *uri, const rh_op *op, rh_request **request);
#define rh_peer_add(...) rh_peer_add_abi(RH_ABI, __VA_ARGS__)

/* Stores at once the number of the process that a full URI names, and connects to it in the background if
 * necessary. Operations with that peer wait for the connection, and fail if it cannot be made. A process that
 * has ended keeps its number while messages from it are undelivered. */
rh_status rh_peer_from_uri(rh_context *rh, const char *uri, rh_peer *peer, rh_error *why);

/* Returns RH_OK while operations with this peer can start, and otherwise the reason why they cannot. The
 * library forgets a process outside the job some time after it ends. Its number then gives RH_INVALID. */
rh_status rh_peer_status(rh_context *rh, rh_peer peer, rh_error *why);

/* Gives up on a peer. Its operations complete with RH_PEER_ABORTED before this returns, even if the peer is
 * frozen. Between the ranks of a closed job, the abort is final. Other processes may connect again. */
rh_status rh_peer_abort(rh_context *rh, rh_peer peer);

/* Aborts a peer, unless it has ended, and also drops its messages that nothing has received or claimed.
 * If it has missed data, one more flush reports that, unless one has already. */
rh_status rh_peer_remove(rh_context *rh, rh_peer peer);

typedef struct rh_peer_info {
    rh_peer peer;
    rh_status status; /* rh_peer_status() would return this. */
    int connected;    /* This is true if a rail or a control connection is open. */
    const char *name;
    const char *host; /* `host` and `uri` are empty while they are unknown. */
    const char *uri;
} rh_peer_info;

/* Describes one peer. With RH_ALL_PEERS, it describes every rank, and then the processes outside the job that
 * have not ended. The caller passes `*peers` to free(), which frees the strings too. */
rh_status rh_peer_list_abi(int abi, rh_context *rh, rh_peer peer, rh_peer_info **peers, size_t *count);
#define rh_peer_list(...) rh_peer_list_abi(RH_ABI, __VA_ARGS__)

typedef enum rh_event_kind {
    RH_EVENT_RAIL_UP,
    RH_EVENT_RAIL_DOWN,         /* A rail failed, or a path does not work. No data is lost. */
    RH_EVENT_PEER_UNRESPONSIVE, /* Something has waited 5 s for the peer without an answer. */
    RH_EVENT_PEER_RESPONSIVE,   /* The peer answers again. */
    RH_EVENT_PEER_MET,          /* An outside process or a rank of an open job arrived or returned. */
    RH_EVENT_PEER_GONE,         /* The peer is gone, and `status` says why. */
    RH_EVENT_OVERFLOW,          /* Events were dropped here, because nobody read them. */
    RH_EVENT_MESSAGES_LOST,     /* A peer that has gone had not acknowledged some completed sends. */
} rh_event_kind;

typedef struct rh_event {
    rh_event_kind kind;
    rh_status status;
    rh_peer peer;
    char message[RH_DIAGNOSIS_MAX];
} rh_event;

/* Waits for an event, and reads the oldest. After the first call, unread events keep rh_descriptor()
 * readable. */
rh_status rh_event_read_abi(int abi, rh_context *rh, int timeout_ms, rh_event *event);
#define rh_event_read(...) rh_event_read_abi(RH_ABI, __VA_ARGS__)

/* ---- The control plane alone: sockets for your own protocol ----
 *
 * Each of these operations completes with a blocking, close-on-exec TCP socket in `*fd`. The caller then owns
 * the socket and must close it. The process at the other end, result->peer, has proven that it holds the job
 * key. The library neither encrypts nor repairs the socket's traffic. Both operations can be cancelled.
 * `security: encrypt` forbids them. */

/* Connects a socket to the peer. Up to 64 sockets can wait at the peer for an accept. Beyond that, this
 * operation waits. */
rh_status rh_socket_connect_abi(int abi, rh_context *rh, rh_peer peer, int *fd, const rh_op *op,
                                rh_request **request);
#define rh_socket_connect(...) rh_socket_connect_abi(RH_ABI, __VA_ARGS__)

/* Takes the oldest socket from `peer`, or from RH_ANY_PEER. */
rh_status rh_socket_accept_abi(int abi, rh_context *rh, rh_peer peer, int *fd, const rh_op *op,
                               rh_request **request);
#define rh_socket_accept(...) rh_socket_accept_abi(RH_ABI, __VA_ARGS__)

/* ---- The data plane alone: your own rails ----
 *
 * A rail is a connection that carries data to a peer. With RH_OWN_RAILS, the program supplies the rails. Such
 * a context takes `rank` and `size` from its settings, and never listens, connects or joins. Messages,
 * regions and flushes work as usual. rh_join(), rh_job_keys_set(), rh_peer_add(), rh_peer_from_uri(),
 * rh_peer_list(), control messages, publication and sockets return RH_INVALID. */

/* Turns a connected stream socket into a rail. The peer must add the other end. The caller is responsible for
 * authentication. The library owns `fd` afterwards, unless the call returns RH_INVALID. */
rh_status rh_rail_add(rh_context *rh, rh_peer peer, int fd);

/* Starts an operation that completes when the library wants a rail to result->peer. That happens on the first
 * use of a peer, and on both sides whenever a rail fails. The library remembers a wanted peer until this
 * operation reports it. No data is lost if a rail is added within timeouts.peer. Otherwise the peer becomes
 * unreachable. A callback may call this function and rh_rail_add() even during rh_finalize(). */
rh_status rh_rail_wanted_abi(int abi, rh_context *rh, const rh_op *op, rh_request **request);
#define rh_rail_wanted(...) rh_rail_wanted_abi(RH_ABI, __VA_ARGS__)

/* ---- Looking inside ---- */

typedef struct rh_counters {
    uint64_t bytes_sent; /* This counts bytes on rails, with frame headers and retransmissions. */
    uint64_t bytes_received;
    uint64_t writes; /* This counts the calls that moved those bytes. */
    uint64_t reads;
    uint64_t rails;         /* This many rails work now. */
    uint64_t rails_opened;  /* This many rails were ever opened. */
    uint64_t rails_failed;  /* Each failure leads to a reconnect, or to the peer's final status. */
    uint64_t frames_resent; /* Failures cause these. This field and those below are 0 for an interface. */
    uint64_t messages_sent;
    uint64_t messages_received;
    uint64_t puts; /* Puts, gets and atomics count where they start. */
    uint64_t gets;
    uint64_t atomics;
    uint64_t bytes_held; /* These are received but undelivered, as data.receive_budget counts them. */
    uint64_t bytes_kept; /* These are copied for sending and not yet acknowledged. */
    uint64_t strays;     /* This many callers failed the handshake. It is set only for RH_ALL_PEERS. */
} rh_counters;

/* Gets the counters of one peer, or their sums with RH_ALL_PEERS. */
rh_status rh_peer_counters_abi(int abi, rh_context *rh, rh_peer peer, rh_counters *counters);
#define rh_peer_counters(...) rh_peer_counters_abi(RH_ABI, __VA_ARGS__)

enum { RH_INTERFACE_MAX = 16 };

/* Gets the name and the counters of an interface that has carried a rail. To list all such interfaces, count
 * `index` up from 0 until the call returns RH_NOT_FOUND. */
rh_status rh_interface_counters_abi(int abi, rh_context *rh, size_t index, char name[RH_INTERFACE_MAX],
                                    rh_counters *counters);
#define rh_interface_counters(...) rh_interface_counters_abi(RH_ABI, __VA_ARGS__)

enum { RH_ADDRESS_MAX = 64 };

typedef struct rh_rail_info {
    uint64_t id;      /* The id is never 0, and is the same at both ends. */
    const char *link; /* This static string names the transport, such as "tcp". */
    char interface[RH_INTERFACE_MAX];
    char local[RH_ADDRESS_MAX];
    char remote[RH_ADDRESS_MAX];
    uint64_t bytes_sent;
    uint64_t bytes_received;
    uint64_t retransmits; /* The kernel retransmitted this many packets. */
} rh_rail_info;

/* Describes one of a peer's working rails. To list them all, count `index` up from 0 until the call returns
 * RH_NOT_FOUND. */
rh_status rh_rail_describe_abi(int abi, rh_context *rh, rh_peer peer, size_t index, rh_rail_info *info);
#define rh_rail_describe(...) rh_rail_describe_abi(RH_ABI, __VA_ARGS__)

/* Restricts sending to this peer to one rail, so that the rail can be measured. If that rail fails, all the
 * others take over. An `id` of 0 lifts the restriction. The call returns RH_NOT_FOUND if no working rail has
 * that id. */
rh_status rh_rail_pin(rh_context *rh, rh_peer peer, uint64_t id);

/* Describes the state of one peer, or of RH_ALL_PEERS, for people to read. The caller passes `*text` to
 * free(). */
rh_status rh_dump(rh_context *rh, rh_peer peer, char **text);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
