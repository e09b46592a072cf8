#include "cli/run/job/root_port.h"

#include "base/error.h"
#include "cli/ui/command.h"
#include "oob/core/interfaces.h"
#include "oob/naming/uri.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Each binds `*port`, or any free port for 0, and stores which it got. On failure it sets errno. */
typedef bool bind_fn(int fd, uint16_t *port);

static bool allow_reuse(int fd)
{
    return setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0;
}

static bool bind_to(int fd, in_addr_t host, uint16_t *port)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(*port), .sin_addr = {htonl(host)}};
    socklen_t length = sizeof address;
    if (bind(fd, (struct sockaddr *)&address, length) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &length) != 0)
        return false;
    *port = ntohs(address.sin_port);
    return true;
}

static bool take_loopback(int fd, uint16_t *port)
{
    return allow_reuse(fd) && bind_to(fd, INADDR_LOOPBACK, port) && listen(fd, INT_MAX) == 0;
}

/* SO_REUSEADDR lets rank 0 bind the port too. Setting it last keeps two launchers from taking one port. */
static bool take_unused(int fd, uint16_t *port)
{
    return bind_to(fd, INADDR_ANY, port) && allow_reuse(fd);
}

/* The connections of the last job linger on a port for a minute. */
static bool take_lately_used(int fd, uint16_t *port)
{
    return allow_reuse(fd) && bind_to(fd, INADDR_ANY, port);
}

static rh_status take_port(bind_fn *try_bind, struct port_range range, int *fd, uint16_t *port, rh_error *why)
{
    for (unsigned next = range.first; next <= range.last; next++) {
        *port = (uint16_t)next;
        *fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (*fd >= 0 && try_bind(*fd, port))
            return RH_OK;
        int number = errno;
        if (*fd >= 0)
            close(*fd);
        if (number != EADDRINUSE || next == 0)
            return error_set_errno(why, number, "cannot take port %u for rank 0", next);
    }
    return error_set(why, RH_LIMIT, "no port for rank 0: network.ports %u-%u is used up", range.first,
                     range.last);
}

rh_status root_listen(const struct settings *settings, int *fd, char **root, rh_error *why)
{
    uint16_t port = 0;
    rh_status status = take_port(take_loopback, settings->network.ports, fd, &port, why);
    if (status != RH_OK)
        return status;
    struct text uri = {0};
    text_add(&uri, "127.0.0.1:%u", port);
    *root = command_require_memory(text_finish(&uri));
    return RH_OK;
}

static void add_addresses(struct text *uri, const struct interfaces *interfaces, uint16_t port)
{
    for (size_t i = 0; i < interfaces->count && uri_has_room(uri); i++) {
        const struct interface *interface = &interfaces->items[i];
        if (interface->included && !address_is_loopback(&interface->address))
            uri_add_location(uri, address_format(&interface->address).text, port);
    }
}

/* Behind NAT, the name that the launcher used may be the only address that works. */
static void add_name(struct text *uri, const struct settings *settings, const char *host, uint16_t port)
{
    const char *at = strrchr(host, '@');
    struct location location;
    if (!interfaces_are_restricted(settings) &&
        location_parse(at ? at + 1 : host, &location, NULL) == RH_OK && !location_is_loopback(&location))
        uri_add_location(uri, location.host, port);
}

rh_status root_reserve(const struct settings *settings, const char *host, int *fd, char **root, rh_error *why)
{
    uint16_t port = 0;
    rh_status status = take_port(take_unused, settings->network.ports, fd, &port, why);
    if (status == RH_LIMIT)
        status = take_port(take_lately_used, settings->network.ports, fd, &port, why);
    if (status != RH_OK)
        return status;

    struct interfaces interfaces;
    int error = interfaces_list(&interfaces);
    if (error)
        return error_set_errno(why, -error, "cannot list the interfaces");
    interfaces_choose(&interfaces, settings);
    struct text uri = {0};
    add_addresses(&uri, &interfaces, port);
    free(interfaces.items);
    add_name(&uri, settings, host, port);
    if (!uri.length)
        text_add(&uri, "127.0.0.1:%u", port);
    *root = command_require_memory(text_finish(&uri));
    return RH_OK;
}
