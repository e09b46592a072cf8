/* Runs the course again and again, each time in a new process and with another fault, until every site has
 * had its turn. The course may report a failure, but nothing may leak, hang, crash or give wrong data.
 *
 * FAULT_VISITS=N also breaks each site's second to Nth visits, and FAULT_VISITS=all every one. FAULT_LOG=1
 * shows what the ranks log. */
#pragma once

#include "fault.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

/* Over TCP, shared memory, sealed datagrams and TLS in turn, each for the calls that those before it have not
 * made; a plan with a spell only over TCP. Fails the test if a trial does. */
void campaign_run(struct fault_plan plan);

size_t open_descriptors(void);
