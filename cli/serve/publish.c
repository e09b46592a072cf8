/* `railhead publish` changes a server's value. */
#include "cli/serve/client.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_CONFLICT = 3 };

static struct {
    struct client_options options;
    const char *name;
    rh_context *rh;
    int status;
} publisher;

static int finish(rh_request *request, rh_result *result)
{
    if (client_finish(publisher.rh, &publisher.options, request, false, result) == RH_OK)
        return EXIT_SUCCESS;
    client_report(result);
    return result->status == RH_CONFLICT ? EXIT_CONFLICT : EXIT_FAILURE;
}

static rh_status watch_version(uint64_t seen, const rh_op *op, rh_request **request)
{
    rh_layout nowhere = rh_buffer(NULL, 0);
    return rh_watch(publisher.rh, RH_ANY_PEER, publisher.name, seen, &nowhere, op, request);
}

/* False unless it has stored the version, which is not 0, in result->tag. */
static bool ask_version(rh_result *result)
{
    rh_request *request = NULL;
    *result = (rh_result){.status = watch_version(NO_SUCH_VERSION, NULL, &request)};
    rh_status status = client_finish(publisher.rh, &publisher.options, request, false, result);
    return status == RH_OK || status == RH_TRUNCATED;
}

static int withdraw(void)
{
    rh_result before;
    if (!ask_version(&before))
        return client_report(&before);
    rh_request *request = NULL;
    rh_result after = {.status = rh_withdraw_with(publisher.rh, publisher.name, NULL, &request)};
    if (finish(request, &after) != EXIT_SUCCESS)
        return EXIT_FAILURE;
    if (!ask_version(&after))
        return after.status == RH_NOT_FOUND ? EXIT_SUCCESS : client_report(&after);
    return after.tag != before.tag
               ? EXIT_SUCCESS
               : command_fail("\"%s\" belongs to a running process, and goes with it", publisher.name);
}

static void on_lost(rh_context *rh, const rh_result *result)
{
    (void)rh;
    if (result->status == RH_CANCELLED)
        return;
    command_fail("\"%s\" is no longer this process's", publisher.name);
    publisher.status = EXIT_CONFLICT;
    raise(SIGTERM);
}

/* `won` is the version that a conditional change has made, or NULL. */
static int stay(const uint64_t *won)
{
    session_defer_signals();
    if (won)
        command_require(watch_version(*won ? *won : NO_SUCH_VERSION, &(rh_op){.callback = on_lost}, NULL),
                        NULL);
    int status = session_run(publisher.rh, NULL);
    return MAX(status, publisher.status);
}

/* `value` is NULL for a withdrawal, and `expected` for a change on no condition. */
static int change(const char *value, const uint64_t *expected, bool stays)
{
    if (!value && !expected)
        return withdraw();
    rh_context *rh = publisher.rh;
    rh_request *request = NULL;
    rh_result result = {0};
    if (!value)
        result.status = rh_withdraw_if(rh, publisher.name, *expected, NULL, &request);
    else if (expected)
        result.status =
            rh_publish_if(rh, publisher.name, *expected, value, strlen(value) + 1, NULL, &request);
    else
        result.status = rh_publish_with(rh, publisher.name, value, strlen(value) + 1, NULL, &request);
    int status = finish(request, &result);
    return status == EXIT_SUCCESS && stays ? stay(expected ? &result.tag : NULL) : status;
}

static uint64_t parse_version(const char *text)
{
    char *end;
    errno = 0;
    uint64_t version = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end || errno)
        command_misused("--if-version: \"%s\" is not a version; `railhead list --json` shows them", text);
    return version;
}

static int publish_main(int argc, char **argv)
{
    bool stays = false;
    bool withdraws = false;
    const char *version = NULL;
    const struct flag flags[] = {
        CLIENT_FLAGS(&publisher.options),
        {"stay", .help = "run on, and have the value there for just that long", .on = &stays},
        {"withdraw", .help = "remove what an earlier publish left", .on = &withdraws},
        {"if-version", 0, "N", "only if the value has this version, or with 0 if there is none",
         .text = &version},
        {0},
    };
    struct operands operands = command_parse(flags, 2, argc, argv);
    if (operands.count != (withdraws ? 1 : 2) || (stays && withdraws))
        command_misused("give NAME VALUE, or else --withdraw NAME");
    uint64_t expected = version ? parse_version(version) : 0;
    publisher.name = client_check_name(operands.words[0]);
    publisher.rh = client_open(&publisher.options, !stays);
    return session_close(publisher.rh, change(operands.words[1], version ? &expected : NULL, stays));
}

const struct command publish_command = {
    .name = "publish",
    .summary = "put a value on a server",
    .synopsis = "[OPTION...] NAME VALUE",
    .help = "Ends once `railhead serve` has stored the value, which it then keeps until it is withdrawn. A\n"
            "VALUE that is a URI lets programs meet that process by NAME.\n\n"
            "With --if-version, the exit status is 3 if the value has another version. With --stay as well,\n"
            "the command ends with that status as soon as the value is no longer its own.\n",
    .main = publish_main,
};
