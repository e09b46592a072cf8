/* What takes the place of this folder in a build without the headers of libibverbs. */
#include "runtime/rdma/rdma.h"

#include "runtime/context.h"

#define ABSENCE "this Railhead was built without libibverbs"

static bool is_asked_for(const struct settings *settings)
{
    return settings->links & LINK_RDMA && settings_given(settings, &settings->links);
}

void rdma_meet(rh_context *rh, rh_peer number, const struct path *path)
{
    (void)number;
    (void)path;
    if (!rh->rdma.considered && is_asked_for(&rh->settings))
        log_warn(&rh->log, "TCP carries the data in place of RDMA: " ABSENCE);
    rh->rdma.considered = true;
}

bool rdma_is_being_set_up(const rh_context *rh, rh_peer peer)
{
    (void)rh;
    (void)peer;
    return false;
}

void rdma_take_setup(void *rh, rh_peer number, const struct path *via, const uint8_t *bytes, size_t length)
{
    (void)rh;
    (void)number;
    (void)via;
    (void)bytes;
    (void)length;
}

void rdma_end_peer(void *rh, rh_peer number)
{
    (void)rh;
    (void)number;
}

void rdma_note_key_change(rh_context *rh)
{
    (void)rh;
}

void rdma_prepare_for_fork(rh_context *rh)
{
    (void)rh;
}

void rdma_stop(rh_context *rh)
{
    (void)rh;
}

void rdma_free(rh_context *rh)
{
    (void)rh;
}

void rdma_describe_host(const struct settings *settings, struct text *text)
{
    if (is_asked_for(settings))
        text_add(text, "RDMA is not used: " ABSENCE "\n");
}
