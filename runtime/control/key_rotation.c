#include "runtime/control/key_rotation.h"

#include "base/error.h"
#include "config/files/key_file.h"
#include "dataplane/rail/rail.h"
#include "runtime/progress/argument.h"

#include <event2/event.h>

/* Like any other failure of a rail, this loses nothing, and the replacement proves a key anew. */
static void break_unproven_rails(rh_context *rh)
{
    context_lock(rh);
    rh->dp.now = clock_now();
    rdma_note_key_change(rh);
    list_for_each (endpoint, &rh->dp.all, struct endpoint, in_all)
        list_for_each (rail, &endpoint->rails.all, struct rail, node)
            if (rail->state == RAIL_WORKING && oob_key_is_withdrawn(rh->oob, rail->link->path.key))
                rail_break(rail, "its key was withdrawn");
    context_unlock(rh);
}

struct change {
    rh_context *rh;
    char *keys;
    rh_status status;
};

static void apply(void *argument)
{
    struct change *change = argument;
    change->status = oob_set_keys(change->rh->oob, change->keys) ? RH_OK : RH_NO_MEMORY;
    break_unproven_rails(change->rh);
}

static rh_status read_file(const rh_context *rh, char **keys, rh_error *why)
{
    keys_warn_if_exposed(rh->settings.key_file, &rh->log);
    return keys_read(rh->settings.key_file, keys, why);
}

rh_status rh_job_keys_set(rh_context *rh, const char *keys, rh_error *why)
{
    if (!argument_control(rh, "rh_job_keys_set"))
        return error_set(why, RH_INVALID, "rh_job_keys_set: the context is NULL, or has no control plane");
    if (rh->settings.security == SECURITY_NONE)
        return error_set(why, RH_INVALID, "rh_job_keys_set: with `security: none`, no key is used");
    if (!keys && !rh->settings.key_file)
        return error_set(why, RH_INVALID,
                         "rh_job_keys_set: there are no keys, and no key_file to read them from");
    struct change change = {.rh = rh};
    rh_status status =
        keys ? keys_parse(keys, "the text of keys", &change.keys, why) : read_file(rh, &change.keys, why);
    if (status != RH_OK)
        return status;
    event_thread_call(&rh->event_thread, apply, &change);
    keys_free(change.keys);
    return change.status == RH_OK ? error_clear(why) : error_no_memory(why);
}

/* ---- Watching the file ---- */

/* Not by inotify, which sees nothing on NFS, and of which a user has only 128. A failure may be a passing
 * one, so it is tried again, but draws only one warning for each change of the file. */
static void look_at_file(evutil_socket_t fd, short events, void *argument)
{
    (void)fd;
    (void)events;
    rh_context *rh = argument;
    struct key_rotation *key_rotation = &rh->key_rotation;
    uint64_t stamp = keys_stamp(rh->settings.key_file);
    bool changed = stamp != key_rotation->stamp;
    key_rotation->stamp = stamp;
    if (stamp == KEYS_NO_FILE || !(changed || key_rotation->behind))
        return;
    rh_error why;
    struct change change = {.rh = rh};
    change.status =
        changed ? read_file(rh, &change.keys, &why) : keys_read(rh->settings.key_file, &change.keys, &why);
    if (change.status == RH_OK)
        apply(&change);
    else if (changed)
        log_warn(&rh->log, "the keys stay as they are: %s", why.message);
    key_rotation->behind = change.status != RH_OK;
    keys_free(change.keys);
}

rh_status key_rotation_init(rh_context *rh, rh_error *why)
{
    const struct settings *settings = &rh->settings;
    if (!rh->oob || !settings->key_file || !settings->key_reload || settings->security == SECURITY_NONE ||
        rh->identity.has_key_of_run)
        return RH_OK;
    rh->key_rotation.stamp = settings->key_file_stamp;
    const struct timeval period = clock_timeval(settings->key_reload);
    rh->key_rotation.timer = event_new(rh->event_thread.base, -1, EV_PERSIST, look_at_file, rh);
    return rh->key_rotation.timer && !event_add(rh->key_rotation.timer, &period) ? RH_OK
                                                                                 : error_no_memory(why);
}

void key_rotation_free(struct key_rotation *key_rotation)
{
    if (key_rotation->timer)
        event_free(key_rotation->timer);
}
