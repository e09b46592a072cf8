/* blind_caller PORT: shakes hands without a key, and does not mind whose the callee is. Says whether the
 * callee has answered or refused. */
#include "rank.h"

#include "oob/auth/handshake_io.h"
#include "proto/control.pb-c.h"

#include <event2/event.h>
#include <stdlib.h>

static int trust_anybody(struct socket *socket, const char *token)
{
    (void)socket;
    (void)token;
    return 0;
}

static void on_ready(void *owner)
{
    static bool connected;
    struct handshake_io *greeting = owner;
    int result = connected ? handshake_io_read(greeting) : handshake_io_send_nonce(greeting);
    connected = true;
    Wire__Hello hello = WIRE__HELLO__INIT;
    if (result == HANDSHAKE_NONCE)
        result = handshake_io_send_proof(greeting, &hello.base);
    if (result == HANDSHAKE_MORE)
        return;
    EXPECT(result == HANDSHAKE_PROVEN || handshake_is_refusal(result));
    say("%s", result == HANDSHAKE_PROVEN ? "answered" : "refused");
    _Exit(0);
}

int main(int argc, char **argv)
{
    struct event_base *loop = event_base_new();
    struct platform *platform = loop ? platform_new(loop) : NULL;
    if (!platform)
        die("cannot make a platform");
    struct platform_calls calls = *platform->calls;
    calls.check_user = trust_anybody;
    platform->calls = &calls;
    platform->stall_timeout = PATIENCE_MS * MILLISECOND;

    struct keyring keys = {0};
    struct connect_params route = {.to = address_loopback((uint16_t)argument(argc, argv, 1))};
    struct socket *socket = NULL;
    EXPECT(keyring_replace(&keys, NULL) && calls.connect(platform, &route, &socket) == 0);
    struct handshake_io greeting;
    handshake_io_begin(&greeting, platform, socket, &keys, true);
    socket->ready = on_ready;
    socket->owner = &greeting;
    EXPECT(calls.watch(socket, SOCKET_WRITABLE) == 0);
    event_base_dispatch(loop);
    return 1;
}
