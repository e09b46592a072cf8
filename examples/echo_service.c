/* A service and its client, which are started apart and meet through `railhead serve`.
 *
 *     RAILHEAD_JOB=echo ./echo_service    answers each message with itself, under the name echo.0
 *     ./echo_service echo.0 TEXT          asks it */
#include <err.h>
#include <railhead.h>
#include <stdio.h>
#include <string.h>

enum { QUESTION = 1, ANSWER = 2, TEXT_MAX = 1024, TIMEOUT_MS = 10000 };

/* A client that fails must not end the service, or hold it up. */
static void serve(rh_context *rh)
{
    for (;;) {
        char text[TEXT_MAX];
        rh_request *request;
        rh_result asked;
        rh_status status = rh_recv(rh, RH_ANY_PEER, QUESTION, RH_EXACT_TAG, text, sizeof text, &request);
        if (status != RH_OK)
            errx(1, "%s", rh_status_text(status));
        if (rh_wait(rh, request, RH_FOREVER, &asked) != RH_OK) {
            warnx("%s", asked.message);
            continue;
        }
        rh_result sent;
        if (rh_send(rh, asked.peer, ANSWER, text, asked.length, &request) == RH_OK &&
            rh_wait(rh, request, TIMEOUT_MS, &sent) == RH_TIMEOUT) {
            rh_peer_remove(rh, asked.peer);
            rh_wait(rh, request, RH_FOREVER, NULL);
        }
    }
}

static rh_result complete(rh_context *rh, rh_status started, rh_request **request)
{
    rh_result result;
    if (started != RH_OK)
        errx(1, "%s", rh_status_text(started));
    if (rh_wait(rh, *request, TIMEOUT_MS, &result) != RH_OK)
        errx(1, "%s", result.message);
    return result;
}

static void ask(rh_context *rh, const char *name, const char *text)
{
    char answer[TEXT_MAX];
    rh_request *request;
    rh_peer service = complete(rh, rh_peer_add(rh, name, NULL, &request), &request).peer;
    complete(rh, rh_send(rh, service, QUESTION, text, strlen(text), &request), &request);
    rh_status started = rh_recv(rh, service, ANSWER, RH_EXACT_TAG, answer, sizeof answer, &request);
    size_t length = complete(rh, started, &request).length;
    printf("%s says: %.*s\n", name, (int)length, answer);
}

int main(int argc, char **argv)
{
    if (argc != 1 && (argc != 3 || strlen(argv[2]) > TEXT_MAX))
        errx(2, "give no arguments, or a service's name and a text of up to %d bytes", TEXT_MAX);
    rh_context *rh;
    rh_error why;
    if (rh_init(NULL, &rh, &why) != RH_OK)
        errx(1, "%s", why.message);
    if (argc == 1)
        serve(rh);
    ask(rh, argv[1], argv[2]);
    if (rh_finalize(rh, TIMEOUT_MS, &why) != RH_OK)
        errx(1, "%s", why.message);
    return 0;
}
