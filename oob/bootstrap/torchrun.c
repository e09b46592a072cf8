/* torchrun, and whatever else sets its variables. MASTER_PORT is torchrun's own, and the ports next to it are
 * those that people give to a second torchrun. So it only tells one launch from another. */
#include "oob/bootstrap/launcher.h"
#include "oob/bootstrap/rendezvous.h"

static rh_status identify(struct plan *plan, rh_error *why)
{
    return launcher_read_place("RANK", "WORLD_SIZE", plan, why);
}

static rh_status make_plan(const struct surroundings *surroundings, struct plan *plan, rh_error *why)
{
    const char *host = NULL;
    const char *port = NULL;
    if (launcher_require("MASTER_ADDR", &host, why) != RH_OK ||
        launcher_require("MASTER_PORT", &port, why) != RH_OK)
        return RH_BAD_CONFIG;
    struct location master;
    plan->local = launcher_has_all_here("LOCAL_WORLD_SIZE", plan) ||
                  (location_parse(host, &master, NULL) == RH_OK && location_is_loopback(&master));
    return rendezvous_plan(surroundings->settings, host, "torch", port, plan, why);
}

const struct bootstrap bootstrap_torchrun = {.needs_key = true, .identify = identify, .plan = make_plan};
