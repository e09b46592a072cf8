/* Leaving the job: by rh_finalize(), or for a process that exits without it. The program's handlers and
 * callbacks do not run in the two functions here, since what they use may be gone. Not under the lock. */
#pragma once

#include <railhead.h>

/* Delivers what was sent, and leaves the context as it is for any exit handler that is still to run. */
void leave_deliver(rh_context *rh, int timeout_ms);

/* Leaves the job and stops the context's thread, after which the context needs OpenSSL no more. It keeps the
 * outcome for rh_finalize(), the only call that still works. */
void leave_retire(rh_context *rh, int timeout_ms);
