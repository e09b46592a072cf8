#include "core/cntr.h"

#include <stdlib.h>

static struct cntr *cntr_of(struct fid_cntr *fid)
{
    return container_of(fid, struct cntr, fid);
}

static void announce_change(struct cntr *cntr)
{
    cntr->unread = true;
    for (struct cntr_waiter *waiter = &cntr->waiters; waiter; waiter = waiter->next)
        waitset_wake(&waiter->waitset);
}

void cntr_count(struct cntr *cntr, bool succeeded)
{
    ++*(succeeded ? &cntr->successes : &cntr->failures);
    announce_change(cntr);
}

/* ---- Reading and writing ---- */

static uint64_t load(struct cntr *cntr, const uint64_t *count)
{
    domain_progress(cntr->domain);
    domain_lock(cntr->domain);
    uint64_t value = *count;
    cntr->unread = false;
    domain_unlock(cntr->domain);
    return value;
}

static int store(struct cntr *cntr, uint64_t *count, uint64_t value, bool adds)
{
    domain_lock(cntr->domain);
    *count = value + (adds ? *count : 0);
    announce_change(cntr);
    domain_unlock(cntr->domain);
    return 0;
}

static uint64_t cntr_read(struct fid_cntr *fid)
{
    return load(cntr_of(fid), &cntr_of(fid)->successes);
}

static uint64_t cntr_readerr(struct fid_cntr *fid)
{
    return load(cntr_of(fid), &cntr_of(fid)->failures);
}

static int cntr_add(struct fid_cntr *fid, uint64_t value)
{
    return store(cntr_of(fid), &cntr_of(fid)->successes, value, true);
}

static int cntr_adderr(struct fid_cntr *fid, uint64_t value)
{
    return store(cntr_of(fid), &cntr_of(fid)->failures, value, true);
}

static int cntr_set(struct fid_cntr *fid, uint64_t value)
{
    return store(cntr_of(fid), &cntr_of(fid)->successes, value, false);
}

static int cntr_seterr(struct fid_cntr *fid, uint64_t value)
{
    return store(cntr_of(fid), &cntr_of(fid)->failures, value, false);
}

/* ---- Sleeping ---- */

int cntr_trywait(struct cntr *cntr)
{
    domain_progress(cntr->domain);
    domain_lock(cntr->domain);
    int error = cntr->unread ? -FI_EAGAIN : waitset_arm(&cntr->waiters.waitset);
    cntr->unread = false;
    domain_unlock(cntr->domain);
    return error;
}

/* Returns NULL if memory ran out. */
static struct cntr_waiter *take_waiter(struct cntr *cntr)
{
    struct cntr_waiter **link = &cntr->waiters.next;
    while (*link && (*link)->taken)
        link = &(*link)->next;
    if (!*link && (*link = malloc(sizeof **link)))
        **link = (struct cntr_waiter){.waitset = waitset_make(cntr->domain, cntr->waiters.waitset.kind)};
    if (*link)
        (*link)->taken = true;
    return *link;
}

/* This releases the lock meanwhile. */
static int sleep_once(struct cntr *cntr, int64_t deadline)
{
    if (waitset_has_passed(deadline))
        return -FI_ETIMEDOUT;
    struct cntr_waiter *waiter = take_waiter(cntr);
    if (!waiter)
        return -FI_ENOMEM;
    int error = waitset_arm(&waiter->waitset);
    domain_unlock(cntr->domain);
    if (!error)
        error = waitset_sleep(&waiter->waitset, deadline);
    domain_lock(cntr->domain);
    waiter->taken = false;
    return error == -FI_EINTR ? 0 : error;
}

static int cntr_wait(struct fid_cntr *fid, uint64_t threshold, int timeout_ms)
{
    struct cntr *cntr = cntr_of(fid);
    int64_t deadline = waitset_deadline(timeout_ms);
    int error = 0;
    domain_lock(cntr->domain);
    uint64_t failures = cntr->failures;
    while (!error && cntr->successes < threshold) {
        domain_unlock(cntr->domain);
        domain_progress(cntr->domain);
        domain_lock(cntr->domain);
        if (cntr->successes < threshold)
            error = cntr->failures != failures ? -FI_EAVAIL : sleep_once(cntr, deadline);
    }
    domain_unlock(cntr->domain);
    return error;
}

/* ---- The object ---- */

static int cntr_control(struct fid *fid, int command, void *argument)
{
    struct cntr *cntr = container_of(fid, struct cntr, fid.fid);
    domain_lock(cntr->domain);
    int error = waitset_control(&cntr->waiters.waitset, command, argument);
    domain_unlock(cntr->domain);
    return error;
}

static int cntr_close(struct fid *fid)
{
    struct cntr *cntr = container_of(fid, struct cntr, fid.fid);
    if (cntr->refcount)
        return -FI_EBUSY;
    domain_lock(cntr->domain);
    waitset_close(&cntr->waiters.waitset);
    for (struct cntr_waiter *waiter = cntr->waiters.next, *next; waiter; waiter = next) {
        next = waiter->next;
        waitset_close(&waiter->waitset);
        free(waiter);
    }
    domain_unlock(cntr->domain);
    cntr->domain->refcount--;
    free(cntr);
    return 0;
}

static struct fi_ops fid_ops = FID_OPS(cntr_close, UNSUPPORTED, cntr_control);

static struct fi_ops_cntr cntr_ops = {
    .size = sizeof cntr_ops,
    .read = cntr_read,
    .readerr = cntr_readerr,
    .add = cntr_add,
    .set = cntr_set,
    .wait = cntr_wait,
    .adderr = cntr_adderr,
    .seterr = cntr_seterr,
};

int cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **fid, void *context)
{
    if (attr->events != FI_CNTR_EVENTS_COMP || attr->flags || !waitset_offers(attr->wait_obj))
        return -FI_ENOSYS;
    struct cntr *cntr = malloc(sizeof *cntr);
    if (!cntr)
        return -FI_ENOMEM;
    *cntr = (struct cntr){.fid = {{FI_CLASS_CNTR, context, &fid_ops}, &cntr_ops},
                          .domain = container_of(domain, struct domain, fid)};
    cntr->waiters.waitset = waitset_make(cntr->domain, attr->wait_obj);
    cntr->domain->refcount++;
    *fid = &cntr->fid;
    return 0;
}
