#include "runtime/control/sockets.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "runtime/progress/argument.h"

#include <fcntl.h>
#include <string.h>

static struct control_op *open_control_op(struct call *call, const struct control_op_kind *kind, rh_peer peer,
                                          int *fd)
{
    call_check(call, call->rh->settings.security != SECURITY_ENCRYPT,
               "`security: encrypt` forbids it, since the socket would not be encrypted");
    call_check(call, fd, "there is nowhere to put the socket");
    call_check(call, !completion_is_unsignaled(call->completion),
               "a socket needs a request, a callback or a queue");
    call_check(call, peer != call->rh->identity.rank, "a process cannot have a socket to itself");
    if (call->status == RH_OK)
        *fd = -1;
    call_take_buffer(call, fd, sizeof *fd);
    return control_op_open(call, kind, peer, "");
}

/* From here on it is an ordinary descriptor of the application's, which a forked child keeps. */
static void hand_out(struct control_op *control_op, rh_peer peer, int fd)
{
    descriptor_disown(fd);
    fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) & ~O_NONBLOCK);
    layout_write(&control_op->request->memory, 0, &fd, sizeof fd);
    control_op->request->peer = peer;
    control_op_close(control_op, &(rh_error){RH_OK, ""});
}

/* ---- Connecting ---- */

struct dial_work {
    struct oob *oob;
    uint64_t request_id;
    rh_peer peer;
};

static struct dial_work work_for(const struct control_op *control_op)
{
    return (struct dial_work){control_op->rh->oob, control_op->number, control_op->request->peer};
}

static void run_dial(void *argument)
{
    const struct dial_work *work = argument;
    oob_dial_socket(work->oob, work->request_id, work->peer);
}

static void run_cancel(void *argument)
{
    const struct dial_work *work = argument;
    oob_cancel_socket(work->oob, work->request_id, work->peer);
}

static void release_connect(struct control_op *control_op, rh_status status)
{
    struct dial_work work = work_for(control_op);
    if (status == RH_CANCELLED)
        event_thread_post(&control_op->rh->event_thread, run_cancel, &work, sizeof work);
}

static void explain_connect(const struct control_op *control_op, const char *peer_name, rh_error *why)
{
    error_append(why, "there is no socket to %s yet", peer_name);
    oob_explain_socket(control_op->rh->oob, control_op->request->peer, why);
}

static const struct control_op_kind connect_kind = {release_connect, explain_connect, .cancellable = true};

rh_status rh_socket_connect_abi(int abi, rh_context *rh, rh_peer peer, int *fd, const rh_op *op,
                                rh_request **request)
{
    if (!argument_context(abi, rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_socket_connect", op, 0, request);
    call_check_peer(&call, peer, 0);
    if (call.status == RH_OK)
        call.status = dataplane_peer_status(&rh->dp, peer, NULL);
    struct control_op *control_op = open_control_op(&call, &connect_kind, peer, fd);
    if (!control_op)
        return call_end(&call);
    struct dial_work work = work_for(control_op);
    if (!event_thread_post(&rh->event_thread, run_dial, &work, sizeof work))
        control_op_discard(&call, control_op);
    return call_end(&call);
}

/* ---- Accepting ---- */

static void explain_accept(const struct control_op *control_op, const char *peer_name, rh_error *why)
{
    (void)control_op;
    error_append(why, "no socket has come from %s", peer_name);
}

static const struct control_op_kind accept_kind = {NULL, explain_accept, .cancellable = true};

static bool fits(rh_peer wanted, rh_peer peer)
{
    return wanted == peer || wanted == RH_ANY_PEER;
}

static struct control_op *oldest_accept(const rh_context *rh, rh_peer peer)
{
    list_for_each (control_op, &rh->control_ops.all, struct control_op, node)
        if (control_op->kind == &accept_kind && fits(control_op->request->peer, peer))
            return control_op;
    return NULL;
}

static void take_from_backlog(struct socket_backlog *backlog, size_t at, struct control_op *control_op)
{
    hand_out(control_op, backlog->waiting[at].peer, backlog->waiting[at].fd);
    backlog->count--;
    memmove(backlog->waiting + at, backlog->waiting + at + 1,
            (backlog->count - at) * sizeof *backlog->waiting);
}

rh_status rh_socket_accept_abi(int abi, rh_context *rh, rh_peer peer, int *fd, const rh_op *op,
                               rh_request **request)
{
    if (!argument_context(abi, rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_socket_accept", op, 0, request);
    call_check_peer(&call, peer, RH_ANY_PEER);
    struct socket_backlog *backlog = &rh->socket_backlog;
    size_t at = 0;
    while (at < backlog->count && !fits(peer, backlog->waiting[at].peer))
        at++;
    if (call.status == RH_OK && at == backlog->count)
        call.status = dataplane_peer_status(&rh->dp, peer, NULL);
    struct control_op *control_op = open_control_op(&call, &accept_kind, peer, fd);
    if (control_op && at < backlog->count)
        take_from_backlog(backlog, at, control_op);
    return call_end(&call);
}

/* ---- From the control plane ---- */

bool socket_is_welcome(const rh_context *rh, rh_peer peer)
{
    return rh->socket_backlog.count < SOCKET_BACKLOG || oldest_accept(rh, peer);
}

void socket_deliver(rh_context *rh, uint64_t number, rh_peer peer, int fd)
{
    struct socket_backlog *backlog = &rh->socket_backlog;
    struct control_op *control_op = number ? control_op_find(rh, number) : oldest_accept(rh, peer);
    if (control_op) {
        hand_out(control_op, peer, fd);
    } else if (!number && backlog->count < SOCKET_BACKLOG) {
        backlog->waiting[backlog->count].peer = peer;
        backlog->waiting[backlog->count++].fd = fd;
    } else {
        descriptor_close(fd); /* its operation was cancelled just now */
    }
}

void socket_end_peer(rh_context *rh, rh_peer peer, const rh_error *why)
{
    list_for_each (control_op, &rh->control_ops.all, struct control_op, node)
        if (control_op->kind == &accept_kind && control_op->request->peer == peer)
            control_op_close(control_op, why);
}

void socket_backlog_free(struct socket_backlog *backlog)
{
    while (backlog->count)
        descriptor_close(backlog->waiting[--backlog->count].fd);
}
