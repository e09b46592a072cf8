/* A host list or file is refused with a diagnosis, or names hosts that are safe to pass to a remote shell and
 * that share out any number of ranks exactly. */
#include "fuzz.h"

#include "cli/run/job/hosts.h"

static void require_fair_deal(struct hosts *hosts, int ranks)
{
    rh_error why;
    rh_status status = hosts_map_ranks(hosts, ranks, &why);
    if (status != RH_OK) {
        require_diagnosis(status, &why);
        return;
    }
    for (const struct host *host = hosts->items; host < hosts->items + hosts->count; host++) {
        REQUIRE(*host->name && *host->name != '-' && !strpbrk(host->name, " \t\r\n;|&$`'\"<>()"));
        REQUIRE(host->ranks > 0 && host->ranks <= host->limit);
        ranks -= host->ranks;
    }
    REQUIRE(ranks == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    for (int as_file = 0; as_file < 2; as_file++) {
        char *text = fuzz_text(bytes, length);
        struct hosts hosts = {0};
        rh_error why;
        rh_status status = as_file ? hosts_add_file(&hosts, text, "hosts", &why)
                                   : hosts_add(&hosts, text, (struct host_attributes){0}, &why);
        if (status != RH_OK)
            require_diagnosis(status, &why);
        else if (hosts.count)
            require_fair_deal(&hosts, 1 + (int)length);
        hosts_free(&hosts);
        free(text);
    }
    return 0;
}
