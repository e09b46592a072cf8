/* Where an Unreliable Datagram queue pair is on an InfiniBand or RoCE fabric, as a plain value. In a URI:
 *
 *   ud://lid=12/port=1/qpn=583/qkey=0x52484431
 *   ud://gid=::ffff:10.0.0.1/port=1/qpn=17/qkey=0x52484431
 *
 * Any thread may use these. */
#pragma once

#include "base/text.h"
#include "oob/core/address.h"

#define FABRIC_SCHEME "ud://"

enum { GID_BYTES = 16, QUEUE_PAIR_MAX = (1 << 24) - 1 };

struct fabric_address {
    uint8_t gid[GID_BYTES]; /* all zeros if the LID is enough */
    uint32_t queue_pair;    /* 0 for no address */
    uint32_t qkey;
    uint16_t lid; /* 0 on RoCE */
    uint8_t port; /* of its own device; for people, since a sender has no use for it */
};

bool fabric_has_gid(const struct fabric_address *address);
bool fabric_same(const struct fabric_address *one, const struct fabric_address *other);

/* The text begins with the scheme. */
rh_status fabric_parse(const char *text, struct fabric_address *address, rh_error *why);
void fabric_write(const struct fabric_address *address, struct text *uri);

/* Short enough for a list of attempts, such as "ud lid 12 qpn 583". */
struct address_text fabric_label(const struct fabric_address *address);
