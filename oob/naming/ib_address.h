/* Where an Unreliable Datagram queue pair is on an InfiniBand or RoCE fabric, as a plain value. In a URI:
 *
 *   ud://lid=12/port=1/qpn=583/qkey=0x52484431
 *   ud://gid=::ffff:10.0.0.1/port=1/qpn=17/qkey=0x52484431
 *
 * Any thread may use these. */
#pragma once

#include "base/text.h"
#include "oob/core/address.h"

#define IB_SCHEME "ud://"

enum { GID_BYTES = 16, QUEUE_PAIR_MAX = (1 << 24) - 1 };

struct ib_address {
    uint8_t gid[GID_BYTES]; /* all zeros if the LID is enough */
    uint32_t queue_pair;    /* 0 for no address */
    uint32_t qkey;
    uint16_t lid; /* 0 on RoCE */
    uint8_t port; /* of its own device; for people, since a sender has no use for it */
};

bool ib_address_has_gid(const struct ib_address *address);
bool ib_address_same(const struct ib_address *one, const struct ib_address *other);

/* The text begins with the scheme. */
rh_status ib_address_parse(const char *text, struct ib_address *address, rh_error *why);
void ib_address_write(const struct ib_address *address, struct text *uri);

/* Short enough for a list of attempts, such as "ud lid 12 qpn 583". */
struct address_text ib_address_label(const struct ib_address *address);
