/* Takes the place of ud/ in a build without the headers of libibverbs. */
#include "base/error.h"
#include "oob/sys/system.h"

rh_status ud_open(struct platform *platform, const struct settings *settings, struct datagram_socket **socket,
                  rh_error *why)
{
    (void)platform;
    (void)settings;
    (void)socket;
    return error_set(why, RH_NOT_FOUND,
                     "this Railhead was built without libibverbs; install its headers and build again");
}
