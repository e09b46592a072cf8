/* A URI is refused with a diagnosis, or means the same when it has been written out again. */
#include "fuzz.h"

#include "oob/naming/uri.h"

static void require_round_trip(const struct uri *uri)
{
    struct text text = {0};
    if (*uri->job)
        text_add(&text, "%s.%u@", uri->job, uri->rank);
    for (size_t i = 0; i < uri->count; i++)
        uri_add_location(&text, uri->locations[i].host, uri->locations[i].address.port);
    char *written = text_finish(&text);
    struct uri *again;
    REQUIRE(uri_parse(written, &again, NULL) == RH_OK);
    REQUIRE(strcmp(again->job, uri->job) == 0 && again->rank == uri->rank && again->count == uri->count);
    for (size_t i = 0; i < uri->count; i++) {
        REQUIRE(strcmp(again->locations[i].host, uri->locations[i].host) == 0);
        REQUIRE(again->locations[i].address.port == uri->locations[i].address.port);
    }
    free(again);
    free(written);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    char *text = fuzz_text(bytes, length);
    struct uri *uri;
    rh_error why;
    rh_status status = uri_parse(text, &uri, &why);
    if (status == RH_OK) {
        require_round_trip(uri);
        free(uri);
    } else {
        require_diagnosis(status, &why);
    }
    struct location location;
    status = location_parse(text, &location, &why);
    if (status != RH_OK)
        require_diagnosis(status, &why);
    free(text);
    return 0;
}
