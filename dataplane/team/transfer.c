#include "dataplane/team/transfer.h"

#include "dataplane/core/handle.h"
#include "dataplane/tag/receive.h"
#include "dataplane/tag/send.h"

static rh_status adopt(struct dataplane *dp, rh_request *handle, void *user)
{
    struct request *request = request_find(dp, handle);
    if (request->state == REQUEST_DONE)
        return request_reap(dp, request, NULL);
    request->report = user ? REPORT_TO_TEAM : REPORT_TO_NOBODY;
    request->user = user;
    return RH_TIMEOUT;
}

FLATTEN rh_status team_transfer_send(struct dataplane *dp, rh_peer peer, uint64_t tag, const uint64_t *header,
                                     struct iovec data, void *user)
{
    const rh_op op = {
        .flags = REQUEST_OF_TEAM, .header = header, .header_length = header ? sizeof *header : 0};
    struct layout memory = layout_buffer(data.iov_base, data.iov_len);
    rh_request *handle = NULL;
    size_t length = op.header_length + data.iov_len;
    const struct endpoint *endpoint = endpoint_find(dp, peer);
    bool is_copied = length <= dp->copy_limit && endpoint && send_can_go(endpoint, length);
    rh_status status =
        send_start(dp, peer, tag, &memory, NULL, (struct completion){&op, is_copied ? NULL : &handle});
    if (UNLIKELY(status != RH_OK))
        return status == RH_BUSY ? RH_LIMIT : status;
    return is_copied ? RH_OK : adopt(dp, handle, user);
}

FLATTEN rh_status team_transfer_receive(struct dataplane *dp, rh_peer peer, uint64_t tag, struct iovec buffer,
                                        void *user)
{
    static const rh_op op = {.flags = REQUEST_OF_TEAM};
    struct layout memory = layout_buffer(buffer.iov_base, buffer.iov_len);
    rh_request *handle;
    rh_status status = receive_start(dp, &(struct pattern){peer, tag, RH_EXACT_TAG, true}, &memory,
                                     (struct completion){&op, &handle});
    return status == RH_OK ? adopt(dp, handle, user) : status;
}

bool team_transfer_next(struct dataplane *dp, struct transfer_end *end)
{
    struct request *request = list_pop(&dp->team.ended, struct request, node);
    if (!request)
        return false;
    end->user = request->user;
    end->peer = request->peer;
    end->status = request_reap(dp, request, NULL);
    return true;
}

static bool is_pending_with(const struct request *request, uint64_t tag, uint64_t mask)
{
    return request && request->flags & REQUEST_OF_TEAM && request->state != REQUEST_DONE &&
           !((request->tag ^ tag) & mask);
}

/* A send that was copied has completed already, and a peer may still need it. */
void team_transfer_cancel(struct dataplane *dp, uint64_t tag, uint64_t mask)
{
    for (size_t index = 0; index < dp->requests.count; index++) {
        struct request *request = handle_table_at(&dp->requests, index);
        if (!is_pending_with(request, tag, mask))
            continue;
        if (request->kind == REQUEST_RECEIVE)
            receive_cancel(dp, request);
        else if (request->report == REPORT_TO_TEAM)
            send_cancel(request);
    }
    list_for_each (unmatched, &dp->tag.team_matcher.unmatched, struct unmatched, by_age)
        if (!((unmatched->tag ^ tag) & mask))
            unexpected_refuse(CONTAINER_OF(unmatched, struct unexpected, unmatched), REFUSAL_WITHDRAWN);
}

const struct request *team_transfer_find(const struct dataplane *dp, uint64_t tag, uint64_t mask)
{
    const struct request *found = NULL;
    for (size_t index = 0; index < dp->requests.count; index++) {
        const struct request *request = handle_table_at(&dp->requests, index);
        if (is_pending_with(request, tag, mask) && (!found || found->kind != REQUEST_RECEIVE))
            found = request;
    }
    return found;
}

bool team_transfer_is_pending(const struct endpoint *endpoint)
{
    for (size_t index = 0; index < endpoint->dp->requests.count; index++) {
        const struct request *request = handle_table_at(&endpoint->dp->requests, index);
        if (is_pending_with(request, 0, 0) && request->peer == endpoint->peer &&
            request->report == REPORT_TO_TEAM)
            return true;
    }
    return false;
}
