/* This checks the settings that need the URI parser or this host's interfaces. Any thread may call it. */
#pragma once

#include "base/log.h"
#include "oob/core/interfaces.h"

/* The interfaces have been through interfaces_choose(). */
rh_status check_settings(const struct settings *settings, const struct interfaces *interfaces,
                         const struct logger *log, rh_error *why);
