/* Teams and their collectives, as the runtime sees them.
 *
 * Like the two planes, this does no I/O, reads no clock and has no lock. Its driver makes one call at a time,
 * passes on what the transport brings, and follows each batch of calls with teams_progress(). Only that
 * function completes operations. An `owner` is whatever the driver wants back at the completion. */
#pragma once

#include "base/containers/list.h"
#include "base/containers/map.h"
#include "base/containers/pool.h"
#include "base/rankset.h"
#include "collective/algorithm/lane.h"

struct team;

struct teams {
    struct run_env env;
    struct pool pool;
    rh_peer self;
    int job_size;
    uint64_t job_id;
    bool leaving;

    struct map by_id;
    struct list all;
    struct list due;      /* teams that wait for teams_progress() */
    struct map namesakes; /* how many teams have been made from each name and list */

    struct map tombstones; /* by id */
    struct list tombstones_by_age;
    struct list early; /* notices for teams that do not exist yet */
    size_t early_count;

    struct list joins;      /* of this process */
    struct list applicants; /* processes that have asked this one to admit them */
};

/* `job` is a hash of the job's name. */
void teams_init(struct teams *teams, const struct transport *transport, uint64_t job, rh_peer self, int size);

/* Frees everything, completing nothing. No transfer may be pending. */
void teams_free(struct teams *teams);

/* Cancels all operations, and says nothing more to anybody. */
void teams_leave(struct teams *teams);

/* ---- From the transport ---- */

void teams_end_transfer(struct lane *lane, rh_peer peer, rh_status status);

/* False if the notice makes no sense, or memory ran out. The driver must then give the peer up. */
bool teams_take_notice(struct teams *teams, rh_peer peer, const uint8_t *bytes, size_t length);

/* Some peer's condition has changed. */
void teams_review_peers(struct teams *teams);

/* Whether a message with this tag will never be received. If so, its sender may be told why. */
bool teams_refuse_message(struct teams *teams, rh_peer peer, uint64_t tag);

bool teams_have_member(const struct teams *teams, rh_peer peer);

void teams_progress(struct teams *teams);

/* ---- Teams. The functions that make one give NULL if memory ran out. ---- */

/* What the program holds is a team's id, dressed as a pointer. NULL if it has no such team. */
struct team *team_from_handle(const struct teams *teams, const rh_team *handle);
rh_team *team_handle(const struct team *team);

struct team *team_of_job(struct teams *teams);

/* `identity` is a hash of the members' names, in order. They include this process, and each only once. */
struct team *team_create(struct teams *teams, const char *name, uint64_t identity, const rh_peer *peers,
                         int size);

/* RH_OK or RH_BUSY. */
rh_status team_destroy(struct team *team);

rh_status team_status(const struct team *team, rh_error *why);
bool team_has_lost(const struct team *team, int rank);
void team_expel(struct team *team, int rank);

/* These find the members that hold up the oldest operation. Until a member answers, it is absent. */
void team_ask_members(struct team *team);
bool team_has_all_answers(const struct team *team);
bool team_finds_absent(const struct team *team, int rank);

/* ---- Operations. These return false if memory ran out. The caller has checked the arguments. ---- */

/* It copies the lists of blocks. */
bool team_start_collective(struct team *team, const struct collective *collective, bool uniform, void *owner);

bool team_start_split(struct team *team, int color, int key, rh_team **made, void *owner);
bool team_start_shrink(struct team *team, rh_team **made, void *owner);
bool team_start_admit(struct team *team, rh_team **made, void *owner);
bool teams_start_join(struct teams *teams, rh_peer member, const char *name, const char *uri, rh_team **made,
                      void *owner);

/* These two return false if no operation has that owner. The second appends what it is and where it stands,
 * and gives its team, which a join lacks. */
bool teams_cancel(struct teams *teams, const void *owner);
bool teams_explain(const struct teams *teams, const void *owner, struct team **team, rh_error *why);
