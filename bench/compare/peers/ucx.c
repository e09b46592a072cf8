/* UCX, by tagged messages on a single-threaded worker. UCX_TLS chooses the link. */
#include "../contender.h"

#include <err.h>
#include <stdint.h>
#include <stdlib.h>
#include <ucp/api/ucp.h>

static ucp_worker_h worker;
static ucp_ep_h endpoint;

static void check(ucs_status_t status)
{
    if (status != UCS_OK)
        errx(EXIT_FAILURE, "%s", ucs_status_string(status));
}

static void finish(ucs_status_ptr_t request)
{
    ucs_status_t status = UCS_PTR_STATUS(request);
    if (UCS_PTR_IS_PTR(request)) {
        while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS)
            ucp_worker_progress(worker);
        ucp_request_free(request);
    }
    check(status);
}

static void transfer(const struct transfer *list, int count)
{
    static const ucp_request_param_t plain;
    ucs_status_ptr_t requests[METHOD_WINDOW];
    for (int i = 0; i < count; i++)
        requests[i] = list[i].sends
                          ? ucp_tag_send_nbx(endpoint, list[i].buffer, list[i].size, 0, &plain)
                          : ucp_tag_recv_nbx(worker, list[i].buffer, list[i].size, 0, UINT64_MAX, &plain);
    for (int i = 0; i < count; i++)
        finish(requests[i]);
}

static void connect_to_other(void)
{
    static char theirs[1 << 16];
    ucp_address_t *mine;
    size_t length;
    check(ucp_worker_get_address(worker, &mine, &length));
    contender_swap(mine, length, theirs, sizeof theirs);
    ucp_ep_params_t wanted = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .address = (ucp_address_t *)theirs};
    check(ucp_ep_create(worker, &wanted, &endpoint));
}

int main(int argc, char **argv)
{
    int rank = contender_fork();
    ucp_context_h context;
    ucp_params_t features = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
    ucp_worker_params_t mode = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                .thread_mode = UCS_THREAD_MODE_SINGLE};
    check(ucp_init(&features, NULL, &context));
    check(ucp_worker_create(context, &mode, &worker));
    connect_to_other();
    contender_main(&(struct contender){.rank = rank, .size = 2, .transfer = transfer}, argc, argv);
    contender_swap("", 1, &(char){0}, 1);
    return EXIT_SUCCESS;
}
