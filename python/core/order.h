/* Keeps messages in order where the library cannot: among receives that are queued, and for messages that
 * have been matched but that the program will not take from their receive.
 *
 * The context keeps a list of the requests that hold such a message, oldest first. A receive that allocates
 * is in it until the program has seen its outcome. Its message is *returned* once the program has given the
 * request up, or has dropped it. */
#pragma once

#include "request.h"

struct pattern {
    rh_peer peer;
    uint64_t tag;
    uint64_t mask;
};

static inline struct pattern pattern_of(const struct request *request)
{
    return (struct pattern){request->peer, request->tag, request->mask};
}

/* Whether an earlier receive is queued that could take a message with this pattern. */
bool order_has_rival(const struct request *request, struct pattern pattern);

/* For a request whose object is its message. False with an exception. */
bool order_keep(struct request *request);
void order_forget(struct request *request);

/* Returns a kept request's message, which may still be arriving. */
void order_give_back(struct request *request);

/* Describes the oldest returned message that the request matches, and gives its holder or NULL. */
struct request *order_find_returned(const struct request *request, rh_result *result);

/* Takes that message. It gives RH_NOT_FOUND if there is none, and RH_BUSY while it is arriving. */
rh_status order_take_returned(struct request *request, rh_result *result, PyObject **message);
