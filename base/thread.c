#include "base/thread.h"

#include "base/compiler.h"

#include <signal.h>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

int thread_start(pthread_t *thread, void *(*body)(void *argument), void *argument)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int number = pthread_create(thread, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return number;
}

static int timed_wait(sem_t *semaphore, nanos deadline)
{
#ifdef HAVE_SEM_CLOCKWAIT
    struct timespec until = clock_timespec(deadline);
    return sem_clockwait(semaphore, CLOCK_MONOTONIC, &until);
#else
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until = clock_timespec(until.tv_sec * SECOND + until.tv_nsec + MIN(deadline - clock_now(), SECOND));
    return sem_timedwait(semaphore, &until);
#endif
}

bool semaphore_wait_until(sem_t *semaphore, nanos deadline)
{
    while (timed_wait(semaphore, deadline))
        if (clock_now() >= deadline)
            return false;
#ifdef __SANITIZE_THREAD__
    __tsan_acquire(semaphore); /* it follows sem_post() and sem_wait(), but not sem_clockwait() */
#endif
    return true;
}

void condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}
