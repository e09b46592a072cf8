/* Runs the course again and again, each time in a new process and with another fault, until every site has
 * had its turn. The course may report a failure, but nothing may leak, hang, crash or give wrong data.
 *
 * FAULT_VISITS=N also breaks each site's second to Nth visits, and FAULT_LOG=1 shows what the ranks log. */
#pragma once

#include "fault.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

/* Fails the test if a trial does. Returns how many faults struck. */
size_t campaign_run(struct fault_plan plan, const char *yaml);

size_t open_descriptors(void);
