#include "oob/transport/datagram/cookie.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#define PERIOD (8 * SECOND) /* a cookie lasts for the rest of this one, and the next */

bool cookie_make(const struct cookie_secret *secret, const struct datagram_path *from, uint64_t conn,
                 nanos now, uint8_t cookie[COOKIE_BYTES])
{
    uint8_t facts[64] = {0};
    struct cursor cursor = cursor_over(facts, sizeof facts);
    cursor_put(&cursor, (uint64_t)(now / PERIOD), 8);
    cursor_put(&cursor, conn, 8);
    cursor_put_bytes(&cursor, from->ib.gid, GID_BYTES);
    cursor_put(&cursor, from->ib.lid, 2);
    cursor_put(&cursor, from->ib.queue_pair, 4);
    cursor_put(&cursor, from->remote.port, 2);
    cursor_put_bytes(&cursor, from->remote.bytes, from->remote.length);

    uint8_t mac[EVP_MAX_MD_SIZE];
    if (!HMAC(EVP_sha256(), secret->bytes, sizeof secret->bytes, facts, sizeof facts - cursor.left, mac,
              NULL))
        return false;
    memcpy(cookie, mac, COOKIE_BYTES);
    return true;
}

bool cookie_is_good(const struct cookie_secret *secret, const struct datagram_path *from, uint64_t conn,
                    nanos now, const uint8_t cookie[COOKIE_BYTES])
{
    uint8_t right[COOKIE_BYTES];
    for (nanos made = now; made >= now - PERIOD; made -= PERIOD)
        if (cookie_make(secret, from, conn, made, right) && !CRYPTO_memcmp(cookie, right, COOKIE_BYTES))
            return true;
    return false;
}
