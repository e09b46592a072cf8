/* Records from a state file or from etcd are refused, or give a directory that a server can tidy and serve.
 * The input is lines, each a key with a space and a record, or a key alone for a removal. */
#include "fuzz.h"

#include "job.h"
#include "oob/status/state.h"

static void report_line(struct store *store, char *line, size_t length, uint64_t revision)
{
    char *space = memchr(line, ' ', length);
    ProtobufCBinaryData record = {space ? (size_t)(line + length - space - 1) : 0,
                                  space ? (uint8_t *)space + 1 : NULL};
    *(space ? space : line + length) = '\0';
    store_report(store, &(struct store_write){line, space ? &record : NULL}, revision);
    store_settle(store, revision);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct job *job = job_new(1, 2, 2, "");
    struct member *server = job->ranks[0] =
        member_open(job->sim, job->hosts[0], 64, "job=serve network.ports=7000");
    struct member *member = job->ranks[1] =
        member_open(job->sim, job->hosts[1], 64, "job=worker server=10.0.0.1:7000");
    struct directory *directory = &server->oob->kvs->directory;
    oob_join(server->oob, NULL);
    char *text = fuzz_text(bytes, length);
    for (char *line = text, *end; line < text + length; line = end + 1) {
        end = memchr(line, '\n', (size_t)(text + length - line));
        end = end ? end : text + length;
        report_line(server->oob->server->store, line, (size_t)(end - line), directory->revision + 1);
    }
    free(text);
    oob_join(member->oob, NULL);
    member_follow(member, "");
    sim_run(job->sim, 40 * SECOND);
    REQUIRE(!server->oob->failure && (member->oob->failure || member->view.count <= directory->name_count));
    job_free(job);
    return 0;
}
