/* Changing keys while the context runs: by rh_job_keys_set(), and whenever the key file changes. After
 * key_rotation_init(), all of it happens on the event thread. */
#pragma once

#include <railhead.h>
#include <stdbool.h>
#include <stdint.h>

struct key_rotation {
    struct event *timer; /* NULL if no file is watched */
    uint64_t stamp;      /* of the file, when it was last looked at */
    bool behind;         /* its keys could not be taken then */
};

/* key_rotation_free() follows even a failure. */
rh_status key_rotation_init(rh_context *rh, rh_error *why);
void key_rotation_free(struct key_rotation *key_rotation);
