/* field_ledger NAME: until the cue "stop", it keeps publishing NAME/0, NAME/1 and so on, and adding one to
 * the value "counter" on condition of its version. It checks that each change can be read back at once, and
 * ends with what was acknowledged. It needs server_keeps. */
#include "rank.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool add_one(rh_context *rh)
{
    char text[24] = "0";
    rh_layout buffer = rh_buffer(text, sizeof text);
    rh_request *request;
    rh_result result;
    EXPECT_OK(rh_watch(rh, RH_ANY_PEER, "counter", UINT64_MAX, &buffer, NULL, &request));
    rh_status status = rh_wait(rh, request, PATIENCE_MS, &result);
    EXPECT(status == RH_OK || status == RH_NOT_FOUND);
    snprintf(text, sizeof text, "%ld", strtol(text, NULL, 10) + 1);
    EXPECT_OK(rh_publish_if(rh, "counter", result.tag, text, strlen(text) + 1, NULL, &request));
    if (rh_wait(rh, request, PATIENCE_MS, &result) != RH_OK && result.status != RH_CONFLICT)
        die("%s", result.message);
    return result.status == RH_OK;
}

static void add_name(rh_context *rh, const char *prefix, long index)
{
    char name[64];
    char found[sizeof name];
    rh_request *request;
    rh_result result;
    snprintf(name, sizeof name, "%s/%ld", prefix, index);
    EXPECT_OK(rh_publish_with(rh, name, name, strlen(name) + 1, NULL, &request));
    uint64_t version = await_status(rh, request, RH_OK).tag;
    EXPECT_OK(rh_lookup(rh, RH_ANY_PEER, name, found, sizeof found, PATIENCE_MS, &result));
    EXPECT(result.tag == version && !strcmp(found, name));
}

int main(int argc, char **argv)
{
    EXPECT(argc == 2);
    rh_context *rh = join();
    long names = 0;
    long won = 0;
    nanos longest = 0;
    for (; !cued("stop"); names++) {
        nanos began = clock_now();
        add_name(rh, argv[1], names);
        won += add_one(rh);
        nanos took = clock_now() - began;
        longest = MAX(longest, took);
        say("round %ld", names);
    }
    say("{\"names\": %ld, \"won\": %ld, \"longest\": %.2f}", names, won, clock_seconds(longest));
    leave(rh);
}
