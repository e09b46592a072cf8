/* The few GNU extensions that the code relies on, under short names. */
#pragma once

#include <errno.h>
#include <stddef.h>
#include <sys/param.h> /* MIN and MAX */
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF_LIKE(format_at, arguments_at) __attribute__((format(printf, format_at, arguments_at)))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define COLD __attribute__((cold, noinline))

/* musl lacks it. */
#ifndef TEMP_FAILURE_RETRY
#define TEMP_FAILURE_RETRY(call)                                                                             \
    ({                                                                                                       \
        long outcome_;                                                                                       \
        do                                                                                                   \
            outcome_ = (call);                                                                               \
        while (outcome_ == -1 && errno == EINTR);                                                            \
        outcome_;                                                                                            \
    })
#endif

/* A fast path is the ordinary code again, inlined as a whole so that what it knows of its case folds away.
 * What is NOINLINE stays a call, or the whole library would be inlined with it. */
#define FLATTEN __attribute__((flatten))
#define NOINLINE __attribute__((noinline))

/* Asks for a cache line that is about to be written. On x86-64 the builtin would only ask to read it. */
static inline void cpu_prefetch_to_write(const void *address)
{
#ifdef __x86_64__
    __asm__("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}

/* Between two looks at a word that another processor will change. */
static inline void cpu_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}
