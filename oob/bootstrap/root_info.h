/* This gives all ranks the URI of rank 0 and the job's key, where the bootstrap method has a channel. Others
 * may read that channel, but are trusted not to write to it: whoever can, can start any program as the user.
 *
 * In a first round each rank shares a public key. In a second, each shares its part of the key tree
 * (key_tree.h), and rank 0 adds its URI, or why it cannot start. A key that the user has set takes no part in
 * this. */
#pragma once

#include "oob/bootstrap/bootstrap.h"

/* Sets info->key, where one is to be made. Other ranks listen under their own until they have rank 0's. */
rh_status root_info_prepare(const struct bootstrap_env *env, struct job_info *info, rh_error *why);

/* As bootstrap_meet(). */
rh_status root_info_pass(const struct bootstrap_env *env, struct job_info *info, const char *uri,
                         rh_error *why);
