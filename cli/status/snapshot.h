/* All that one run of `railhead status` has learned of a job, and what follows for each rank by itself. */
#pragma once

#include "base/clock.h"
#include "oob/core/rankset.h"
#include "proto/status.pb-c.h"

struct member {
    Status__Report *first;    /* NULL until there are two */
    Status__Report *report;   /* the latest, or NULL */
    Status__Silence *silence; /* or NULL */
};

struct picture {
    char *job; /* NULL until a rank has answered */
    uint32_t size;
    uint32_t asked; /* that rank */
    bool open;
    struct member *members;
};

enum state {
    /* Of a rank that has reported. */
    STATE_STARTING,
    STATE_RUNNING,   /* its traffic moves */
    STATE_WAITING,   /* inside the library */
    STATE_POLLING,   /* it keeps looking, and nothing comes */
    STATE_COMPUTING, /* outside the library */
    STATE_IDLE,      /* the same, and it uses no processor */
    STATE_LEAVING,

    STATE_LEFT,
    STATE_LOST,
    STATE_ABSENT,
    STATE_DEAD,
    STATE_UNRESPONSIVE,
    STATE_UNREACHABLE,
    STATE_DENIED,
    STATE_UNKNOWN,
};

/* These exit if memory runs out. */
struct rankset picture_no_ranks(const struct picture *picture);

/* Takes in an update, and returns false if it makes no sense. */
bool picture_update(struct picture *picture, const uint8_t *bytes, size_t length);
void picture_free(struct picture *picture);

/* Whether asking on would tell nothing more. Two reports must be `apart` to give rates. */
bool picture_is_complete(const struct picture *picture, nanos apart);

enum state member_state(const struct member *member);
const char *state_name(enum state state);

/* Between its two reports, nothing moved and no thread computed. */
bool member_is_at_a_standstill(const struct member *member);

/* Whether a dial, or the silence of all rails to a peer, has lasted too long to be a passing mishap. */
bool member_dials_in_vain(const struct member *member, const Status__Dial *dial);
bool member_rails_are_stalled(const struct member *member, const Status__Endpoint *endpoint);

/* Empty, or 0, if it is not known. */
const char *member_host(const struct member *member);
uint32_t member_pid(const struct member *member);

/* These are taken between its two reports, and are 0 with only one. */
double member_cpu_percent(const struct member *member);

struct rates {
    double sent;
    double received;
};

struct rates member_rates(const struct member *member);
struct rates member_rail_rates(const struct member *member, const Status__Endpoint *endpoint,
                               const Status__Rail *rail);

/* Such as "connected" or "peer lost". */
const char *contact_name(const Status__Endpoint *endpoint);
