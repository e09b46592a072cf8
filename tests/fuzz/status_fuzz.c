/* `railhead status` takes in what the ranks of a stuck job say, while the input spoils it as in
 * control_fuzz.c. Whatever it makes of that, its tables are plain text and its JSON is whole. */
#include "fuzz.h"
#include "spoil.h"

#include "cli/status/print.h"

#include <jansson.h>

enum { SIZE = 4, ROUNDS = 2, SIZE_SHOWN = 100, PACKED_MAX = 1024 };

static void tell(struct job_snapshot *snapshot, const Status__Update *update)
{
    uint8_t packed[PACKED_MAX];
    if (!snapshot->job || snapshot->size <= SIZE_SHOWN)
        snapshot_update(snapshot, packed, status__update__pack(update, packed));
}

static void tell_overview(struct job_snapshot *snapshot)
{
    Status__Overview overview = STATUS__OVERVIEW__INIT;
    overview.job = "train";
    overview.size = SIZE;
    Status__Update update = STATUS__UPDATE__INIT;
    update.body_case = STATUS__UPDATE__BODY_OVERVIEW;
    update.overview = &overview;
    tell(snapshot, &update);
}

static void tell_silence(struct job_snapshot *snapshot, uint32_t rank)
{
    Status__Silence silence = STATUS__SILENCE__INIT;
    silence.rank = rank;
    silence.cause = STATUS__CAUSE__SILENT;
    Status__Update update = STATUS__UPDATE__INIT;
    update.body_case = STATUS__UPDATE__BODY_SILENCE;
    update.silence = &silence;
    tell(snapshot, &update);
}

/* Each rank has long waited for the next. */
static void tell_report(struct job_snapshot *snapshot, uint32_t rank, uint64_t round)
{
    Status__Wait wait = STATUS__WAIT__INIT;
    wait.aim = STATUS__WAIT__AIM__PEER;
    wait.peer = (rank + 1) % (SIZE - 1);
    wait.age_ms = 60000;
    wait.n_peers = wait.n_awaited = wait.n_arrived = 1;
    wait.peers = &wait.peer;
    wait.awaited = wait.arrived = (Status__Unmatched *[]){&(Status__Unmatched)STATUS__UNMATCHED__INIT};
    Status__Dial dial = STATUS__DIAL__INIT;
    dial.age_ms = 60000;
    dial.attempts = "\n  10.0.0.1:7000  no answer";
    Status__Rail rail = STATUS__RAIL__INIT;
    Status__Endpoint endpoint = STATUS__ENDPOINT__INIT;
    endpoint.peer = wait.peer;
    endpoint.n_rails = 1;
    endpoint.rails = (Status__Rail *[]){&rail};

    Status__Team team = STATUS__TEAM__INIT;
    team.name = "job";
    team.call = "barrier";
    team.started = team.running = rank ? 2 : 1;
    team.opening = true;
    team.members = (ProtobufCBinaryData){8, (uint8_t[8]){[4] = SIZE}};

    Status__Report report = STATUS__REPORT__INIT;
    report.rank = rank;
    report.host = "node";
    report.phase = STATUS__PHASE__JOINED;
    report.clock_ns = round * SECOND;
    report.n_waits = report.n_endpoints = report.n_pending = report.n_unmatched = 1;
    report.n_dials = report.n_teams = 1;
    report.teams = (Status__Team *[]){&team};
    report.dials = (Status__Dial *[]){&dial};
    report.waits = (Status__Wait *[]){&wait};
    report.endpoints = (Status__Endpoint *[]){&endpoint};
    report.pending = (Status__Operation *[]){&(Status__Operation)STATUS__OPERATION__INIT};
    report.unmatched = (Status__Unmatched *[]){&(Status__Unmatched)STATUS__UNMATCHED__INIT};

    uint8_t packed[PACKED_MAX];
    Status__Update update = STATUS__UPDATE__INIT;
    update.body_case = STATUS__UPDATE__BODY_REPORT;
    update.report = (ProtobufCBinaryData){status__report__pack(&report, packed), packed};
    tell(snapshot, &update);
}

/* Gives what was printed, for the caller to free. */
static char *show(const struct diagnosis *diagnosis, bool as_json)
{
    char *text;
    size_t length;
    FILE *usual = stdout;
    stdout = open_memstream(&text, &length);
    REQUIRE(stdout);
    if (as_json)
        print_status_json(diagnosis);
    else
        print_tables(diagnosis, false);
    fclose(stdout);
    stdout = usual;
    for (size_t i = 0; i < length; i++)
        REQUIRE((text[i] >= ' ' && text[i] <= '~') || (text[i] == '\n' && (!as_json || i == length - 1)));
    return text;
}

/* No text gets out of its quotes, and the brackets close at the end of the line. */
static void require_whole_json(const char *at)
{
    bool quoted = false;
    int depth = 0;
    for (; *at != '\n'; at++) {
        if (*at == '"')
            quoted = !quoted;
        else if (quoted && *at == '\\')
            REQUIRE(strchr("\"\\bfnrtu", *++at));
        else if (!quoted)
            depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
        REQUIRE(quoted || strchr("\"{}[]:, -.0123456789truefalsenull", *at));
        REQUIRE((depth == 0) == (at[1] == '\n'));
    }
    REQUIRE(!quoted);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    spoil_by(bytes, length);
    struct job_snapshot snapshot = {0};
    tell_overview(&snapshot);
    for (uint64_t round = 0; round < ROUNDS; round++) {
        for (uint32_t rank = 0; rank < SIZE - 1; rank++)
            tell_report(&snapshot, rank, round);
        tell_silence(&snapshot, SIZE - 1);
    }
    if (snapshot.job && snapshot.size <= SIZE_SHOWN) {
        static struct diagnosis diagnosis;
        diagnose(&diagnosis, &snapshot, SECOND);
        free(show(&diagnosis, false));
        char *json = show(&diagnosis, true);
        require_whole_json(json);
        json_t *parsed = json_loads(json, JSON_REJECT_DUPLICATES, NULL);
        REQUIRE(parsed);
        json_decref(parsed);
        free(json);
        diagnosis_free(&diagnosis);
    }
    snapshot_free(&snapshot);
    return 0;
}
