#include "base/clock.h"

#include <limits.h>
#include <time.h>

static nanos read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

nanos clock_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

nanos clock_now_coarse(void)
{
    return read_clock(CLOCK_MONOTONIC_COARSE);
}

nanos clock_epoch_offset(void)
{
    return read_clock(CLOCK_REALTIME) - clock_now();
}

nanos clock_deadline(nanos now, int timeout_ms)
{
    return timeout_ms < 0 ? NEVER : now + timeout_ms * MILLISECOND;
}

int clock_timeout_ms(nanos now, nanos deadline)
{
    if (deadline == NEVER)
        return -1;
    if (deadline <= now)
        return 0;
    nanos left = (deadline - now - 1) / MILLISECOND + 1;
    return left > INT_MAX ? INT_MAX : (int)left;
}
