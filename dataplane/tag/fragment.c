#include "dataplane/tag/fragment.h"

#include "dataplane/core/handle.h"

rh_status fragment_take(struct dataplane *dp, rh_fragment **handle, void **data)
{
    if (dp->tag.fragments_out >= (size_t)dp->settings->pool.fragments) {
        dp->wants_reading = true;
        return RH_BUSY;
    }
    *data = pool_take(&dp->pool, dp->settings->data.fragment_size);
    if (!*data)
        return RH_NO_MEMORY;
    dp->tag.fragments_out++;
    *handle = handle_open(dp, HANDLE_FRAGMENT, *data);
    if (*handle)
        return RH_OK;
    fragment_recycle(dp, *data);
    return RH_NO_MEMORY;
}

rh_status fragment_give(struct dataplane *dp, rh_fragment *handle)
{
    void *data = handle_close(dp, HANDLE_FRAGMENT, handle);
    fragment_recycle(dp, data);
    return data ? RH_OK : RH_INVALID;
}

void fragment_recycle(struct dataplane *dp, void *data)
{
    if (!data)
        return;
    pool_give(&dp->pool, data, dp->settings->data.fragment_size);
    if (dp->tag.fragments_out-- == (size_t)dp->settings->pool.fragments)
        dp->event_seq++;
}
