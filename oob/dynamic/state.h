/* The state of dealings with processes outside the tree. */
#pragma once

#include "oob/dynamic/name_client.h"
#include "oob/dynamic/relay.h"
#include "oob/dynamic/server_list.h"
#include "oob/dynamic/session.h"
#include "oob/dynamic/successor.h"
#include "oob/handover/state.h"
#include "oob/kvs/state.h"

struct dynamic {
    struct sessions sessions;
    struct name_client name_client;
    struct server_list server_list;
    struct map circuits; /* through the relay, by their random numbers */
};
