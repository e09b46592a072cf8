/* This is the part of domain.h that polls. */
#include "core/operation.h"

#include <rdma/providers/fi_log.h>
#include <signal.h>
#include <stdio.h>

/* The sends have had their completions, or were injected, so the entry has no context. Open MPI crashes on
 * such an entry, sooner than the log's thread can say why. */
static void report_loss(struct ep *ep, const rh_event *event)
{
    if (!ep->tx.cq && !ep->cntrs[CNTR_SEND])
        return;
    const char *diagnosis = event->message;
    rh_error cause;
    if (rh_peer_status(ep->rh, event->peer, &cause) != RH_OK)
        fprintf(stderr, PROVIDER_NAME ": %s: %s\n", diagnosis, cause.message);
    domain_lock(ep->domain);
    struct operation *operation = operation_begin(ep, &ep->tx, FI_SEND, NULL);
    if (operation)
        operation_fail(operation, event->status, diagnosis);
    else
        FI_WARN(&provider, FI_LOG_CQ, "out of memory for an error entry: %s\n", diagnosis);
    domain_unlock(ep->domain);
}

/* Reading events makes progress as a poll does, but only a poll clears the context's descriptor. */
static void progress_ep(struct ep *ep)
{
    for (rh_event event; rh_event_read(ep->rh, 0, &event) == RH_OK;)
        if (event.kind == RH_EVENT_MESSAGES_LOST)
            report_loss(ep, &event);
    if (ep->domain->has_waitset)
        rh_poll(ep->rh, 0);
    if (ep->has_backlog) {
        domain_lock(ep->domain);
        backlog_resume(ep);
        domain_unlock(ep->domain);
    }
}

void domain_progress(struct domain *domain)
{
    struct ep *ep;
    pthread_rwlock_rdlock(&domain->eps_lock);
    LIST_FOREACH (ep, &domain->eps, node)
        progress_ep(ep);
    pthread_rwlock_unlock(&domain->eps_lock);
}

static void *keep_progressing(void *argument)
{
    struct domain *domain = argument;
    for (bool running = true; running;) {
        domain_lock(domain);
        running = domain->progress.state == PROGRESS_RUNNING;
        waitset_arm(&domain->progress.waitset);
        domain_unlock(domain);
        domain_progress(domain);
        if (running)
            waitset_sleep(&domain->progress.waitset, waitset_deadline(-1));
    }
    return NULL;
}

int domain_keep_progressing(struct domain *domain)
{
    struct progress_thread *progress = &domain->progress;
    if (progress->state != PROGRESS_UNSTARTED)
        return 0;
    int error = waitset_arm(&progress->waitset);
    if (error)
        return error;
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    error = -pthread_create(&progress->thread, NULL, keep_progressing, domain);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error)
        progress->state = PROGRESS_RUNNING;
    return error;
}

void domain_stop_progressing(struct domain *domain)
{
    if (domain->progress.state == PROGRESS_RUNNING) {
        domain_lock(domain);
        domain->progress.state = PROGRESS_STOPPING;
        waitset_wake(&domain->progress.waitset);
        domain_unlock(domain);
        pthread_join(domain->progress.thread, NULL);
    }
    waitset_close(&domain->progress.waitset);
}
