/* The library's own threads. */
#pragma once

#include <pthread.h>

/* As pthread_create(), but the thread blocks all signals, so that the application's go to its own threads. */
int thread_start(pthread_t *thread, void *(*body)(void *argument), void *argument);
