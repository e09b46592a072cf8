/* This example uses the control plane alone. Each rank gets an authenticated socket to the next rank, and
 * sends a line of text on it. Run it with: railhead run -n 3 ./own_protocol */
#include <err.h>
#include <railhead.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { TIMEOUT_MS = 30000 };

static void started(rh_status status)
{
    if (status != RH_OK)
        errx(1, "%s", rh_status_text(status));
}

static rh_peer finish(rh_context *rh, rh_request *request)
{
    rh_result result;
    if (rh_wait(rh, request, TIMEOUT_MS, &result) != RH_OK)
        errx(1, "%s", result.message);
    return result.peer;
}

int main(void)
{
    rh_context *rh;
    rh_error why;
    if (rh_init(NULL, &rh, &why) != RH_OK)
        errx(1, "%s", why.message);

    int out;
    int in;
    rh_request *connecting;
    rh_request *accepting;
    started(rh_socket_connect(rh, (rh_rank(rh) + 1) % rh_size(rh), &out, NULL, &connecting));
    started(rh_socket_accept(rh, RH_ANY_PEER, &in, NULL, &accepting));
    finish(rh, connecting);
    int caller = (int)finish(rh, accepting);

    /* From here on they are ordinary sockets. */
    if (dprintf(out, "this is rank %d\n", rh_rank(rh)) < 0 || close(out))
        err(1, "cannot write");
    char line[64];
    char expected[64];
    FILE *stream = fdopen(in, "r");
    if (!stream || !fgets(line, sizeof line, stream) || fclose(stream))
        errx(1, "rank %d said nothing", caller);
    snprintf(expected, sizeof expected, "this is rank %d\n", caller);
    if (strcmp(line, expected) != 0)
        errx(1, "rank %d said: %s", caller, line);
    printf("%s heard: %s", rh_name(rh), line);

    if (rh_finalize(rh, TIMEOUT_MS, &why) != RH_OK)
        errx(1, "%s", why.message);
    return 0;
}
