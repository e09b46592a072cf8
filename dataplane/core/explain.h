/* Diagnoses: what went wrong with an operation, or what it is waiting for, in words. */
#pragma once

#include "dataplane/core/endpoint.h"

#define STUCK_WORDS "rails are made, and then fail; something on the way may drop large packets or flows"

/* These set the error. */
void explain_failure(struct dataplane *dp, const struct request *request, rh_error *why);
void explain_status(const struct endpoint *endpoint, rh_status status, enum refusal refusal, rh_error *why);
void explain_silence(const struct endpoint *endpoint, nanos duration, rh_error *why);

/* These append to it. */
void explain_wait(const struct request *request, rh_error *why);
void explain_endpoint(const struct endpoint *endpoint, rh_error *why);
