/* The libfabric provider's names: any bytes unpack to plain text or are refused, and a URI that has been
 * packed names no address that it did not have. */
#include "fuzz.h"

#include "bootstrap/name.h"
#include "oob/naming/uri.h"

#include <ctype.h>

static void unpack_any(const uint8_t *bytes, size_t length)
{
    struct name name = {0};
    memcpy(name.bytes, bytes, MIN(length, sizeof name.bytes));
    char uri[NAME_URI_MAX];
    if (!name_uri(&name, uri))
        return;
    for (const char *at = uri; *at; at++)
        REQUIRE(isgraph((unsigned char)*at));
    if (!name_has_identity(&name))
        return;
    struct name identity;
    REQUIRE(name_from_process(&identity, uri));
    REQUIRE(memcmp(identity.bytes, name.bytes, NAME_IDENTITY_SIZE) == 0);
}

static bool has_location(const struct uri *uri, const struct location *wanted)
{
    for (const struct location *at = uri->locations; at < uri->locations + uri->count; at++)
        if (at->address.port == wanted->address.port &&
            (!strcmp(at->host, wanted->host) ||
             (wanted->address.length && address_same(&at->address, &wanted->address))))
            return true;
    return false;
}

/* As rh_uri() would give it. */
static char *written_out(const struct uri *uri)
{
    struct text text = {0};
    for (size_t i = 0; i < uri->count; i++)
        uri_add_location(&text, uri->locations[i].host, uri->locations[i].address.port);
    if (uri->ib.queue_pair) {
        text_add(&text, "%s", uri->count ? "," : "");
        ib_address_write(&uri->ib, &text);
    }
    return text_finish(&text);
}

static void pack_and_unpack(const struct uri *uri)
{
    struct name name;
    REQUIRE(name_generate(&name, 3));
    char *written = written_out(uri);
    bool packed = name_add_addresses(&name, written);
    free(written);
    if (!packed)
        return;
    char unpacked[NAME_URI_MAX];
    struct uri *again;
    REQUIRE(name_uri(&name, unpacked));
    REQUIRE(uri_parse(unpacked, &again, NULL) == RH_OK);
    for (size_t i = 0; i < again->count; i++)
        REQUIRE(has_location(uri, &again->locations[i]));
    free(again);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    unpack_any(bytes, length);
    char *text = fuzz_text(bytes, length);
    struct name caller;
    name_from_process(&caller, text);
    struct uri *uri;
    if (uri_parse(text, &uri, NULL) == RH_OK) {
        pack_and_unpack(uri);
        free(uri);
    }
    free(text);
    return 0;
}
