/* The library's own threads, and waiting for them by the monotonic clock. */
#pragma once

#include "base/clock.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>

/* As pthread_create(), but the thread blocks all signals, so that the application's go to its own threads. */
int thread_start(pthread_t *thread, void *(*body)(void *argument), void *argument);

/* As sem_wait(), but a signal does not end it. False once the deadline has passed. */
bool semaphore_wait_until(sem_t *semaphore, nanos deadline);

/* As pthread_cond_init(), but pthread_cond_timedwait() then takes the time of clock_now(). */
void condition_init(pthread_cond_t *condition);
