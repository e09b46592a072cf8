/* What a callee gives a dialler in place of keeping state. Only someone who receives at the return address
 * can show it, and only for some seconds. */
#pragma once

#include "oob/transport/datagram/packet.h"
#include "oob/transport/datagram_socket.h"

struct cookie_secret {
    uint8_t bytes[32];
};

/* False if memory ran out. */
bool cookie_make(const struct cookie_secret *secret, const struct datagram_path *from, uint64_t conn,
                 nanos now, uint8_t cookie[COOKIE_BYTES]);

bool cookie_is_good(const struct cookie_secret *secret, const struct datagram_path *from, uint64_t conn,
                    nanos now, const uint8_t cookie[COOKIE_BYTES]);
