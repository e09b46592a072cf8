#include "runtime/process.h"

#include "base/thread.h"
#include "runtime/context.h"
#include "runtime/leave.h"
#include "runtime/metrics/http.h"

#include <dlfcn.h>
#include <errno.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* fork() and exit() may be called by a signal handler that has interrupted the holder of a lock. So they do
 * their work on other threads, and give up waiting for those. */
static const nanos PAUSE_TIMEOUT = SECOND;
static const nanos DELIVERY_TIME = 2 * SECOND;
static const nanos EXIT_TIMEOUT = 4 * SECOND;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list contexts = {&contexts, &contexts};
static atomic_size_t context_count;

/* This keeps the contexts alive while a scrape waits for their threads. It is taken before `lock`, and never
 * by fork(). */
static pthread_mutex_t reporting = PTHREAD_MUTEX_INITIALIZER;

/* ---- Forking ---- */

/* A thread that was caught inside OpenSSL would leave its locks held in the child for good. */
static void pause_context(void *argument)
{
    rh_context *rh = *(rh_context **)argument;
    context_lock(rh);
    rdma_prepare_for_fork(rh);
    sem_post(&rh->process.paused);
    sem_wait(&rh->process.resumed);
    context_unlock(rh);
}

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
    list_for_each (rh, &contexts, rh_context, process.node) {
        while (sem_trywait(&rh->process.paused) == 0)
            continue; /* it came too late for an earlier fork */
        rh->process.pausing =
            context_is_usable(rh) && event_thread_post(&rh->event_thread, pause_context, &rh, sizeof(void *));
    }
    nanos deadline = clock_now() + PAUSE_TIMEOUT;
    list_for_each (rh, &contexts, rh_context, process.node)
        if (rh->process.pausing)
            semaphore_wait_until(&rh->process.paused, deadline);
}

static void resume_in_parent(void)
{
    list_for_each (rh, &contexts, rh_context, process.node)
        if (rh->process.pausing)
            sem_post(&rh->process.resumed);
    pthread_mutex_unlock(&lock);
}

static void disown_in_child(void)
{
    list_for_each (rh, &contexts, rh_context, process.node)
        context_disown(rh);
    list_init(&contexts);
    context_count = 0;
    reporting = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    metrics_http_disown();
    pthread_mutex_unlock(&lock);
}

/* ---- Exiting ---- */

struct exit_step {
    void (*take)(rh_context *rh, int timeout_ms);
};

static void *take_step_everywhere(void *argument)
{
    const struct exit_step *step = argument;
    nanos deadline = clock_now() + DELIVERY_TIME;
    pthread_mutex_lock(&reporting);
    pthread_mutex_lock(&lock);
    list_for_each (rh, &contexts, rh_context, process.node)
        if (context_is_usable(rh))
            step->take(rh, clock_timeout_ms(clock_now(), deadline));
    list_for_each (rh, &contexts, rh_context, process.node)
        if (context_is_usable(rh))
            log_queue_drain(rh->log_queue);
    pthread_mutex_unlock(&lock);
    pthread_mutex_unlock(&reporting);
    return NULL;
}

static void take_step(const struct exit_step *step)
{
    pthread_t thread;
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += EXIT_TIMEOUT / SECOND;
    if (context_count && thread_start(&thread, take_step_everywhere, (void *)step) == 0 &&
        pthread_timedjoin_np(thread, NULL, &until))
        pthread_detach(thread);
}

static void deliver_at_exit(void)
{
    static const struct exit_step deliver = {leave_deliver};
    take_step(&deliver);
}

/* OpenSSL is about to be taken apart: the program has asked for that, or had used OpenSSL before it loaded
 * this library. Its connections still work, but no new one can be made. */
static void retire_before_openssl(void)
{
    static const struct exit_step retire = {leave_retire};
    take_step(&retire);
}

/* OpenSSL's first user decides whether exit() takes it apart, so this comes before the program's own
 * constructors. Exit handlers run in reverse order: ours follows all that the program adds from now on, and
 * precedes any that OpenSSL has added. */
__attribute__((constructor(101))) static void prepare_for_exit(void)
{
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
    atexit(deliver_at_exit);
}

/* ---- The list ---- */

/* OpenSSL cannot forget a handler, and a blocked log thread may outlive its context. */
static void stay_loaded(void)
{
    Dl_info self;
    if (dladdr(&contexts, &self))
        dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

/* After those of base/descriptor.c, whose lock is then taken once the threads have paused. */
static void install_handlers(void)
{
    stay_loaded();
    pthread_atfork(before_fork, resume_in_parent, disown_in_child);
#if OPENSSL_VERSION_MAJOR < 4
    OPENSSL_atexit(retire_before_openssl);
#else
    (void)retire_before_openssl;
#endif
}

void process_add(rh_context *rh)
{
    static pthread_once_t installed = PTHREAD_ONCE_INIT;
    pthread_once(&installed, install_handlers);
    sem_init(&rh->process.paused, 0, 0);
    sem_init(&rh->process.resumed, 0, 0);
    pthread_mutex_lock(&lock);
    list_append(&contexts, &rh->process.node);
    context_count++;
    pthread_mutex_unlock(&lock);
}

bool process_remove(rh_context *rh)
{
    pthread_mutex_lock(&reporting);
    pthread_mutex_lock(&lock);
    bool usable = context_is_usable(rh);
    if (usable) {
        list_remove(&rh->process.node);
        context_count--;
    }
    pthread_mutex_unlock(&lock);
    pthread_mutex_unlock(&reporting);
    return usable;
}

/* ---- Metrics ---- */

struct report_work {
    rh_context *rh;
    struct blob *packed;
};

static void make_report(void *argument)
{
    struct report_work *work = argument;
    work->packed = oob_report(work->rh->oob);
}

/* Contexts may have one name, but their series may not. */
static void name_report(struct context_report *report, rh_context *const *all, size_t index)
{
    const char *name = all[index]->identity.name;
    size_t namesakes = 0;
    for (size_t i = 0; i < index; i++)
        namesakes += !strcmp(all[i]->identity.name, name);
    if (namesakes)
        snprintf(report->process, sizeof report->process, "%.72s#%zu", name, namesakes + 1);
    else
        text_copy(report->process, sizeof report->process, name);
}

static Status__Report *take_report(rh_context *rh)
{
    struct report_work work = {rh, NULL};
    event_thread_call(&rh->event_thread, make_report, &work);
    Status__Report *report =
        work.packed ? status__report__unpack(NULL, work.packed->length, work.packed->bytes) : NULL;
    blob_release(work.packed);
    return report;
}

static size_t collect_reports(struct context_report **reports)
{
    size_t count = 0;
    pthread_mutex_lock(&reporting);
    pthread_mutex_lock(&lock);
    rh_context **all = (rh_context **)calloc(context_count + 1, sizeof(void *));
    *reports = calloc(context_count + 1, sizeof **reports);
    list_for_each (rh, &contexts, rh_context, process.node)
        if (all && *reports && rh->oob && context_is_usable(rh))
            all[count++] = rh;
    pthread_mutex_unlock(&lock);
    for (size_t i = 0; i < count; i++) {
        name_report(&(*reports)[i], all, i);
        (*reports)[i].report = take_report(all[i]);
    }
    pthread_mutex_unlock(&reporting);
    free((void *)all);
    return count;
}

rh_status process_offer_metrics(rh_context *rh, rh_error *why)
{
    if (!rh->settings.metrics.ports.first)
        return RH_OK;
    rh_status status = metrics_http_acquire(&rh->settings, collect_reports, why);
    rh->process.offers_metrics = status == RH_OK;
    return status;
}

void process_release_metrics(rh_context *rh)
{
    if (rh->process.offers_metrics)
        metrics_http_release();
}
