/* Time, in nanoseconds on the monotonic clock. Protocol logic takes it as an argument; only the code that
 * drives that logic reads the clock. */
#pragma once

#include <stdint.h>
#include <sys/time.h>
#include <time.h>

typedef int64_t nanos;

#define MICROSECOND ((nanos)1000)
#define MILLISECOND ((nanos)1000000)
#define SECOND ((nanos)1000000000)
#define NEVER ((nanos)INT64_MAX)

nanos clock_now(void);

/* The same as of the kernel's last tick, a few milliseconds ago at most. It costs far less. */
nanos clock_now_coarse(void);

/* What to add to it, for the time since 1970. */
nanos clock_epoch_offset(void);

/* A timeout of the public API as a deadline; a negative one is NEVER. */
nanos clock_deadline(nanos now, int timeout_ms);

/* What is left until a deadline, rounded up, as poll() takes it: -1 for NEVER. */
int clock_timeout_ms(nanos now, nanos deadline);

static inline double clock_seconds(nanos duration)
{
    return (double)duration / (double)SECOND;
}

static inline struct timespec clock_timespec(nanos time)
{
    return (struct timespec){time / SECOND, time % SECOND};
}

static inline struct timeval clock_timeval(nanos time)
{
    return (struct timeval){time / SECOND, time % SECOND / MICROSECOND};
}
