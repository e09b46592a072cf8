/* Each rank greets the next. Run it with: railhead run -n 4 ./hello */
#include <err.h>
#include <railhead.h>
#include <stdio.h>
#include <string.h>

enum { GREETING = 1, TIMEOUT_MS = 30000 };

int main(void)
{
    rh_context *rh;
    rh_error why;
    if (rh_init(NULL, &rh, &why) != RH_OK)
        errx(1, "%s", why.message);

    const char *name = rh_name(rh);
    rh_peer next = (rh_rank(rh) + 1) % rh_size(rh);
    char inbox[256];
    rh_request *sent;
    rh_request *received;
    rh_status status = rh_recv(rh, RH_ANY_PEER, GREETING, RH_EXACT_TAG, inbox, sizeof inbox, &received);
    if (status == RH_OK)
        status = rh_send(rh, next, GREETING, name, strlen(name), &sent);
    if (status != RH_OK)
        errx(1, "%s", rh_status_text(status));

    rh_result result;
    if (rh_wait(rh, sent, TIMEOUT_MS, &result) != RH_OK ||
        rh_wait(rh, received, TIMEOUT_MS, &result) != RH_OK)
        errx(1, "%s", result.message);
    printf("%s: hello from %.*s\n", name, (int)result.length, inbox);

    if (rh_finalize(rh, TIMEOUT_MS, &why) != RH_OK)
        errx(1, "%s", why.message);
    return 0;
}
