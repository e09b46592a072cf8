/* The link over a handed-over TCP channel. */
#pragma once

#include "base/log.h"
#include "config/settings.h"
#include "dataplane/poller.h"

/* Takes over the channel, sets its options and adds it to the poll set. On failure the channel is closed,
 * and the result is NULL with errno set. */
struct link *tcp_link_open(struct poller *poller, const struct settings *settings, const struct logger *log,
                           struct channel *channel);
