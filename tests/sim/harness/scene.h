/* A peer that holds the key but breaks the protocol. Rank 1 plays it, by writing to its rail behind the back
 * of its own data plane. */
#pragma once

#include "traffic.h"

#include "proto/frame.h"

enum { VICTIM, ROGUE, BYSTANDER };

/* What the victim has under way with the rogue when the frames come. */
struct scene {
    struct traffic_run *run;
    struct task *receive;
    struct task *send; /* announced */
    struct task *get;
    struct task *region; /* a put of the rogue's, whose region is still there */
    uint64_t rail;
    uint32_t sequence;
};

/* It ends with traffic_free(). */
struct scene scene_set(uint64_t seed);

struct dataplane *scene_plane(const struct scene *scene, int rank);

/* The remote iov and the payload are the start of `rest`, and then zeros. */
void scene_inject(struct scene *scene, struct frame frame, const uint64_t rest[3]);

/* One of the numbers that mean something to the victim, and so get further than random ones. */
uint64_t scene_number(const struct scene *scene, uint64_t choice);

void scene_check_bystander(struct scene *scene);

uint64_t task_id(const struct task *task);
