/* The control plane, as the runtime sees it: it finds the job, keeps the peer table, and turns a request for
 * rails into authenticated channels.
 *
 * It lives on one libevent loop. oob_open() is called before that loop runs and oob_close() after it has
 * stopped; everything else, and every callback, is on the event thread. Nothing blocks. A callback may come
 * before the call that caused it returns, and must not call back in. */
#pragma once

#include "base/channel.h"
#include "base/log.h"
#include "config/settings.h"
#include "oob/core/user_message.h"
#include "proto/status.pb-c.h"

struct event_base;
struct oob;

/* All zeros if there is none. */
struct oob_value {
    const void *data;
    size_t length;
    uint64_t version;
    uint64_t incarnation; /* these two only for the URI that a process has registered */
    nanos age;
};

/* Every `why` is a whole diagnosis, and lasts only for the call. */
struct oob_callbacks {
    void *user;

    /* The answers to oob_join(), oob_fence() and oob_leave(); why->status is RH_OK for success. */
    void (*joined)(void *user, const rh_error *why);
    void (*fenced)(void *user, const rh_error *why);
    void (*left)(void *user, const rh_error *why);

    /* Some rank has aborted the job, and the neighbours know. Unless it was this one, the control plane then
     * fails. `words` is NULL if the user has seen them already. May be NULL. */
    void (*aborted)(void *user, int status, const char *words);

    /* The answer to oob_lookup(). */
    void (*found)(void *user, uint64_t request_id, struct oob_value value, const rh_error *why);

    /* The answer to oob_await_server() or oob_change_if(). */
    void (*changed)(void *user, uint64_t request_id, uint64_t version, const rh_error *why);

    /* The answer to oob_follow_next(). The callee owns the listing, unless it gives false to say that the
     * request has ended otherwise. */
    bool (*listed)(void *user, uint64_t request_id, rh_listing *listing, const rh_error *why);

    /* A lookup that timed out may fare otherwise if it is asked again. May be NULL. */
    void (*lookup_due)(void *user);

    /* The hand-over, on both ends, whichever asked for it. The callee owns the channel, and answers for it
     * with oob_rail_failed() or oob_rail_released(), unless the peer is gone first. */
    void (*rail_ready)(void *user, rh_peer peer, struct channel *channel);

    /* One of a peer's paths leads nowhere. Told once for each; others may work. */
    void (*path_dead)(void *user, rh_peer peer, const char *why);

    /* A final status, once for each peer, used or not: why->status is RH_PEER_LEFT, RH_PEER_UNREACHABLE,
     * RH_PEER_LOST, or the reason for a refusal. No hand-over follows it. */
    void (*peer_gone)(void *user, rh_peer peer, const rh_error *why);

    /* The peer's host has shown that the process has ended. Its final status follows, but perhaps only after
     * a goodbye has had time to come. This may be told more than once. May be NULL. */
    void (*peer_died)(void *user, rh_peer peer);

    /* A peer has taken none of what the control plane has for it for 5 s, or does so again. May be NULL. */
    void (*peer_stalled)(void *user, rh_peer peer, bool stalled, const char *words);

    /* A socket could not be made or accepted; it is tried again shortly. Idle rails should go. */
    void (*descriptors_short)(void *user);

    /* A process outside the tree has answered or called, and has this number until its final status. A rank
     * of an open job has the same number each time that it comes. */
    void (*peer_met)(void *user, rh_peer peer, const char *name);

    /* The answer to oob_add_peer(), oob_send() or oob_dial_socket(); the last only if it fails. */
    void (*done)(void *user, uint64_t request_id, rh_peer peer, const rh_error *why);

    /* The callee owns the user message, and says when it is rid of it with oob_user_message_taken(). */
    void (*user_message_came)(void *user, rh_peer peer, struct blob *user_message);

    /* No more user messages will come from this peer. That may be later than its final status, and is the
     * last word on it. May be NULL. */
    void (*user_messages_ended)(void *user, rh_peer peer, const rh_error *why);

    /* Whether the peer may open a socket now, or must call again. May be NULL, for yes. */
    bool (*takes_socket)(void *user, rh_peer peer);

    /* `railhead status` asks. The callee adds what it knows, and packs the report. May be NULL. */
    struct blob *(*report)(void *user, Status__Report *report);

    /* The callee owns the descriptor. The request id is 0 on the side that was called. If this is NULL, such
     * calls are refused. */
    void (*socket_ready)(void *user, uint64_t request_id, rh_peer peer, int fd);
};

/* Fixed from oob_open() on, so any thread may read it. */
struct oob_identity {
    const char *name;
    const char *host;
    const char *uri;
    int rank;
    int size;
    bool has_key_of_run; /* made at the start, and not the settings' */
};

struct oob_setup {
    struct event_base *loop;
    const struct settings *settings; /* outlives the control plane, as does the logger */
    struct logger *log;              /* oob_open() writes the process name into it */
    bool detect_launcher;
    const rh_group *group; /* or NULL */
    struct oob_callbacks callbacks;
};

/* A process of this job is the one that the setting `server` speaks of, and does not call it. */
#define SERVER_JOB "railhead"

/* A job whose name begins like this is one of Railhead's own tools. A server does not list it. */
#define TOOL_JOB_PREFIX SERVER_JOB "-tool-"

enum { OOB_VALUE_NAME_MAX = 255, OOB_VALUE_MAX = 64 * 1024 };

/* The checks of addresses and interfaces that oob_open() makes, for use without it. It binds and resolves
 * nothing, and any thread may call it. */
rh_status oob_check_settings(const struct settings *settings, const struct logger *log, rh_error *why);

/* Works out who this process is, and listens. Under some launchers it waits for the other ranks. */
rh_status oob_open(const struct oob_setup *setup, struct oob **oob, rh_error *why);
void oob_close(struct oob *oob);

const struct oob_identity *oob_identity(const struct oob *oob);

/* Joins within timeouts.start. `root` is NULL, or rank 0's URI or host:port in place of the settings'. Every
 * call below may come before the join has ended, and then takes effect after it. If the join fails, they fail
 * with its diagnosis, and every peer is gone. */
void oob_join(struct oob *oob, const char *root);

/* Says goodbye, after handing over any children; `left` comes by the deadline at the latest. */
void oob_leave(struct oob *oob, nanos deadline);

/* The CPUs that the ranks on this host may use between them, and how many ranks those are. Known once
 * joined. */
struct oob_host_load {
    int ranks;
    int cpus;
};
struct oob_host_load oob_host_load(const struct oob *oob);

/* This rank's place among those that share its loopback interface. Both are -1 until a closed job has been
 * joined. */
struct oob_locality {
    int rank;
    int size;
};
struct oob_locality oob_locality(const struct oob *oob);

/* Tells all ranks, and this one last, by `aborted`. The status is from 1 to 255. */
void oob_abort(struct oob *oob, int status, const char *message);

/* Has the launcher kill the job, if it can. Any thread may call it, and it may block or never return. */
void oob_abort_launcher(struct oob *oob, int status, const char *message);

/* Returns when this process may exit for another rank's abort, unless the launcher kills it first. */
void oob_await_launcher(struct oob *oob, int status);

/* Accepts only these keys from now on, which are as config/files/key_file.h gives them. Control connections
 * that were made with another are dialled anew; for rails, that is the caller's task. False if memory ran
 * out. */
bool oob_set_keys(struct oob *oob, const char *keys);

/* Takes the serial number in a channel's path. */
bool oob_key_is_withdrawn(const struct oob *oob, uint32_t serial);

/* ---- Rails ---- */

/* From now on, keep a rail on every working path to this peer. If there has been none for timeouts.peer,
 * counted from `since`, the peer is unreachable. */
void oob_want_rails(struct oob *oob, rh_peer number, nanos since);

/* The rail is closed, and a replacement is wanted. */
void oob_rail_failed(struct oob *oob, rh_peer number, const struct rail_failure *failure);

/* The rail was closed for being idle, by either end. No rail to this peer is wanted until the next
 * oob_want_rails() or oob_rail_failed(). */
void oob_rail_released(struct oob *oob, rh_peer number, uint64_t rail_id);

/* Shared memory fails here with this errno. New rails take TCP, if the settings allow it. */
void oob_forgo_shared_memory(struct oob *oob, int error);

/* The data plane is finished with this peer for good: it said goodbye on a rail (RH_PEER_LEFT), it was
 * aborted, or it broke the protocol. No more rails are dialled or accepted, and but for a goodbye the peer is
 * told, so that its own operations fail. Its place in the tree is not touched. */
void oob_drop_peer(struct oob *oob, rh_peer number, rh_status reason);

/* Has the job go on without a rank, as if it were cut off. */
void oob_expel(struct oob *oob, rh_peer number);

/* ---- Publication ---- */

rh_status oob_publish(struct oob *oob, const char *name, const void *value, size_t length, rh_error *why);

/* `found` comes once: as soon as the value's version is other than `seen`, or with a failure when it never
 * will be. A value that is not there has version 0, and gives RH_NOT_FOUND. After oob_lookup_cancel() it does
 * not come. With RH_ANY_PEER, it asks the server. */
void oob_lookup(struct oob *oob, uint64_t request_id, rh_peer owner, const char *name, uint64_t seen);
void oob_lookup_cancel(struct oob *oob, uint64_t request_id);

/* In place of oob_lookup_cancel(), for a lookup with `seen` 0 that may be asked again. `found` comes within
 * the call if an earlier such lookup has got the value meanwhile, and otherwise never. True if `lookup_due`
 * will say when to ask again. */
bool oob_lookup_time_out(struct oob *oob, uint64_t request_id, rh_peer owner, const char *name);

rh_status oob_withdraw(struct oob *oob, const char *name, rh_error *why);

/* Directly after publishing or withdrawing `name`: `changed` comes with the server's answer, or at once if
 * there is no server. A refusal that nobody awaits is logged, and given by `left`. With an empty name, at any
 * time, it comes once the server owes no answer. */
void oob_await_server(struct oob *oob, uint64_t request_id, const char *name);

/* Publishes at the server, or with a NULL `value` withdraws, if the name has the version `expected`.
 * `changed` comes unless the call fails. */
rh_status oob_change_if(struct oob *oob, uint64_t request_id, const char *name, uint64_t expected,
                        const struct oob_value *value, rh_error *why);

/* Follows the server's names under a prefix. With `once` it ends with its first request. */
rh_status oob_follow(struct oob *oob, const char *prefix, bool once, uint64_t *id, rh_error *why);
rh_status oob_unfollow(struct oob *oob, uint64_t id);

/* `listed` comes, unless the call gives RH_BUSY or RH_INVALID, or the request is cancelled. */
rh_status oob_follow_next(struct oob *oob, uint64_t id, uint64_t request_id);
void oob_follow_cancel(struct oob *oob, uint64_t request_id);

/* One at a time. */
void oob_fence(struct oob *oob);

/* Stores the first `capacity` ranks that the latest fence ended without, and returns how many there are. */
size_t oob_fence_lost(const struct oob *oob, int *ranks, size_t capacity);

/* ---- Control messages, peers by URI, and sockets. No request id is 0. ---- */

/* Takes over the user message. `done` comes when the peer has it; with RH_ALL_PEERS, when every other live
 * rank has. */
void oob_send(struct oob *oob, uint64_t request_id, rh_peer number, struct blob *user_message);
void oob_user_message_taken(struct oob *oob, size_t length);

/* Whether `user_messages_ended` has come for this peer, and it has not been met again. */
bool oob_user_messages_have_ended(const struct oob *oob, rh_peer number);

/* `done` comes when the process has answered, with its number, or when it cannot. If it is known already, its
 * addresses are replaced. oob_drop_peer() removes such a peer. Text without a colon is the name of a rank of
 * this job, or else one under which the server has a URI. */
void oob_add_peer(struct oob *oob, uint64_t request_id, const char *uri);

/* The number of the process that a URI names, at once. A process of another job that has none gets one if
 * `begin` is set, and is dialled; otherwise it gives RH_NOT_FOUND. */
rh_status oob_number_peer(struct oob *oob, const char *text, bool begin, rh_peer *number, rh_error *why);

/* An authenticated connection that is no rail. Nothing comes after oob_cancel_socket(). */
void oob_dial_socket(struct oob *oob, uint64_t request_id, rh_peer number);
void oob_cancel_socket(struct oob *oob, uint64_t request_id, rh_peer number);

/* Appends a line for each address that is being tried for one. */
void oob_explain_socket(const struct oob *oob, rh_peer number, rh_error *why);

/* ---- Looking inside ---- */

/* A row lasts for the call. */
typedef void oob_show_fn(void *user, const rh_peer_info *row);

/* Shows one peer, if there is such a one, or with RH_ALL_PEERS every rank and then every peer met by URI.
 * False if memory ran out. */
bool oob_list_peers(const struct oob *oob, rh_peer which, oob_show_fn *show, void *user);

/* A protocol that cannot allocate cannot keep its promises, so this is a failure of the whole. */
void oob_out_of_memory(struct oob *oob);

/* Whether it has stopped as a whole, and has said why. Every peer's final status is then that same
 * diagnosis. */
bool oob_has_failed(const struct oob *oob);

/* Such as "train.3 on node2"; without the host while that is not known. */
void oob_peer_name(const struct oob *oob, rh_peer peer, char name[CHANNEL_PEER_NAME_MAX]);

/* Appends lines that say how dialling this peer goes: its state, the attempts, and each address with its last
 * outcome. */
void oob_explain_peer(const struct oob *oob, rh_peer number, rh_error *why);

/* The same for a call of oob_add_peer() that has yet to be answered. */
void oob_explain_connect(const struct oob *oob, uint64_t request_id, rh_error *why);

/* Appends why the server has not been met, if so. */
void oob_explain_server(const struct oob *oob, rh_error *why);

/* Appends whom the fence in progress waits for, as far as this rank knows. */
void oob_explain_fence(const struct oob *oob, rh_error *why);

struct oob_server_counters {
    bool available;
    size_t servers; /* that share the directory */
    size_t clients; /* of this one */
    size_t members; /* of them all */
    size_t names;
    size_t kept;
    size_t bytes;
    size_t watches;
    size_t followers;
    uint64_t changes;
    uint64_t conflicts;
    uint64_t refusals;
    uint64_t commits;
    nanos commit_time;
};

/* False unless this process is `railhead serve`. */
bool oob_server_counters(const struct oob *oob, struct oob_server_counters *counters);

/* Whether this process has a server, and whether it is registered there now. */
bool oob_has_server(const struct oob *oob, bool *registered);

/* This process's packed status report, or NULL if memory ran out. */
struct blob *oob_report(struct oob *oob);

/* On which it listens. */
int oob_port(const struct oob *oob);

/* Callers that failed the handshake. */
uint64_t oob_strays(const struct oob *oob);
