/* A store that several simulated servers share, with the promises that etcd's keeps and no more. Commits and
 * reports take random times, and some commits are never answered for. */
#pragma once

#include "member.h"

struct shared_log;

struct shared_log *shared_log_new(struct sim *sim);

/* After its servers. */
void shared_log_free(struct shared_log *log);

/* Before the member joins. Its own record ends a while after it does, or after it is cut off. */
void shared_log_serve(struct shared_log *log, struct member *server);
void shared_log_cut_off(struct member *server, bool is_cut_off);
