/* A program that runs a series of collectives to its end, whatever fails. It shrinks its team when it must,
 * and admits the processes outside the job. All the while it checks the promises about failures:
 *
 * - A success has the right result, and a uniform failure leaves the input whole.
 * - Every process that makes a team has the same members for it, and counts on from the same collective.
 * - Each survivor has completed that collective, and no later one that was uniform. */
#pragma once

#include "world.h"

enum { COURSE_SIZE_MAX = 64, COURSE_TEAMS_MAX = 64 };

enum course_state {
    COURSE_IDLE,
    COURSE_JOINING,
    COURSE_WORKING,
    COURSE_MAKING,
    COURSE_SHRINKING,
    COURSE_FINISHED,
    COURSE_OUT
};

struct course_member {
    struct course *course;
    enum course_state state;
    struct team *team;
    rh_team *made;
    struct part part;
    struct outcome outcome;
    uint64_t completed;
    uint64_t last_uniform; /* that it has completed */
};

struct course {
    struct world *world;
    uint64_t length; /* of the series, whose last is a uniform barrier */
    bool makes_teams;
    bool all_stay; /* else those that have finished may leave, and are then no part of a majority */
    struct course_member members[COURSE_SIZE_MAX];

    struct course_team {
        uint64_t id;
        uint64_t members; /* one bit for each process */
        uint64_t completed;
    } teams[COURSE_TEAMS_MAX];
};

/* With newcomers, some of the collectives are admissions. */
struct course *course_start(int ranks, int newcomers, uint64_t length, uint64_t seed);

/* Runs it to its end, checks that nobody hangs, and frees it. Returns a bit for each process that finished.
 */
uint64_t course_finish(struct course *course);
