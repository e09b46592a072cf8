/* Results and diagnoses for waits that end without a completion. */
#pragma once

#include "runtime/context.h"

/* Fills `result`, which may be NULL, and returns the status. Without a message, the status's text serves. */
rh_status result_set(rh_result *result, rh_status status, const char *message);

/* Starts the diagnosis of a wait that has timed out. */
void result_begin_timeout(const rh_context *rh, int timeout_ms, rh_error *why);

/* Appends how dialling goes, if that is what holds this peer up. It lets the lock go meanwhile. */
void result_explain_dialling(rh_context *rh, rh_peer peer, rh_error *why);
