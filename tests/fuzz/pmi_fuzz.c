/* A PMI reply is refused, or has a command, and values that lie inside it. */
#include "fuzz.h"

#include "oob/bootstrap/launchers/pmi_reply.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    static const char *const keys[] = {"cmd", "rc", "value", "msg", "kvsname", ""};
    struct pmi_reply reply;
    if (!pmi_reply_parse(bytes, length, &reply))
        return 0;
    REQUIRE(reply.length <= sizeof reply.words && pmi_reply_get(&reply, "cmd"));
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        const char *value = pmi_reply_get(&reply, keys[i]);
        REQUIRE(!value || (value + strlen(value) < reply.words + reply.length && !strchr(value, '\n')));
    }
    return 0;
}
