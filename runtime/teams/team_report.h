/* What a rank tells `railhead status` of its teams. */
#pragma once

#include "collective/teams.h"
#include "proto/status.pb-c.h"

enum { TEAMS_REPORTED = 64 };

/* All that the report's list points to. It starts as all zeros. */
struct team_report {
    Status__Team items[TEAMS_REPORTED];
    Status__Team *list[TEAMS_REPORTED];
    rh_error calls[TEAMS_REPORTED];
};

void team_report_add(struct team_report *draft, const struct teams *teams, Status__Report *report);
void team_report_free(struct team_report *draft);
