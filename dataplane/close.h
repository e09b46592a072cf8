/* How an association ends: by a verdict, or because this process leaves. Either way every operation with
 * the peer completes once, and the peer's whole messages can still be received. */
#pragma once

#include "dataplane/core/endpoint.h"

/* Closes a doomed endpoint's rails and fails its operations. */
void ending_carry_out(struct endpoint *endpoint);

/* Takes the next step of leaving, if the last one is done. */
void ending_continue_leaving(struct endpoint *endpoint);

void ending_take_goodbye(struct endpoint *endpoint);
