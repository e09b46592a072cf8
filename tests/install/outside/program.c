/* A user's program, which is both C11 and C++17. Each rank greets the next. */
#include <railhead.h>
#include <stdio.h>
#include <stdlib.h>

/* The library has a function of this name too, which must neither clash with this nor be replaced by it. */
void settings_load(void);
void settings_load(void)
{
    abort();
}

int main(void)
{
    rh_context *rh;
    rh_error why;
    if (rh_init(NULL, &rh, &why) != RH_OK) {
        fprintf(stderr, "%s\n", why.message);
        return EXIT_FAILURE;
    }
    int rank = rh_rank(rh);
    int from = -1;
    rh_request *requests[2];
    if (rh_recv(rh, RH_ANY_PEER, 1, RH_EXACT_TAG, &from, sizeof from, &requests[0]) != RH_OK ||
        rh_send(rh, (rank + 1) % rh_size(rh), 1, &rank, sizeof rank, &requests[1]) != RH_OK ||
        rh_wait_all(rh, requests, 2, 60000, NULL, NULL) != RH_OK)
        return EXIT_FAILURE;
    printf("%s: rank %d heard from %d\n", rh_version(), rank, from);
    return rh_finalize(rh, 60000, NULL) == RH_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
