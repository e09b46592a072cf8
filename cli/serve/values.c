/* `railhead publish` and `railhead lookup` give a shell access to a server's values. */
#include "cli/serve/session.h"
#include "cli/ui/quote.h"
#include "oob/oob.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* No value has this version, so a watch that has seen it is answered at once. */
#define NO_SUCH_VERSION UINT64_MAX

struct client {
    const char *file;
    const char *server;
    const char *timeout;
    int timeout_ms;
    const char *name;
    rh_context *rh;
    int status;
    char value[OOB_VALUE_MAX + 1];
};

static struct client client = {.timeout = "10"};

#define CLIENT_FLAGS                                                                                         \
    {"server", 's', "ADDRESS", "host:port or a URI, in place of the setting `server`",                       \
     .text = &client.server},                                                                                \
        {"config", 'c', "FILE", "the settings, in place of RAILHEAD_CONFIG", .text = &client.file},          \
    {                                                                                                        \
        "timeout", 't', "SECONDS", "how long to wait for the answer; 10 by default", .text = &client.timeout \
    }

static void start(const char *name, bool keeps)
{
    if (!name || !*name || strlen(name) > OOB_VALUE_NAME_MAX)
        command_misused("give a NAME of 1 to %d bytes", OOB_VALUE_NAME_MAX);
    client.name = name;
    client.timeout_ms = (int)MIN(1000 * command_seconds("--timeout", client.timeout), INT32_MAX);
    char server[8192];
    snprintf(server, sizeof server, "server=%s", client.server ? client.server : "");
    const char *settings[] = {server, keeps ? "server_keeps=true" : "server_keeps=false", NULL};
    client.rh = session_open((rh_options){
        .file = client.file, .yaml = "network: {ports: any, advertise: []}", .settings = settings});
}

static rh_status watch(uint64_t seen, const rh_op *op, rh_request **request)
{
    rh_layout buffer = rh_buffer(client.value, OOB_VALUE_MAX);
    return rh_watch(client.rh, RH_ANY_PEER, client.name, seen, &buffer, op, request);
}

/* Waits for an operation, which the server answers at once unless it `waits` for a value. */
static rh_status finish(rh_request *request, bool waits, rh_result *result)
{
    if (result->status == RH_OK)
        rh_wait(client.rh, request, client.timeout_ms, result);
    if (result->status == RH_TIMEOUT && !waits) {
        const char *details = strchr(result->message, '\n');
        char message[RH_DIAGNOSIS_MAX];
        snprintf(message, sizeof message, "no answer from the server within %s s%s", client.timeout,
                 details ? details : "");
        memcpy(result->message, message, sizeof message);
    }
    return result->status;
}

static rh_status ask(uint64_t seen, rh_result *result)
{
    rh_request *request = NULL;
    *result = (rh_result){.status = watch(seen, NULL, &request)};
    return finish(request, seen != NO_SUCH_VERSION, result);
}

static int report_failure(const rh_result *result)
{
    return command_fail("%s", *result->message ? result->message : rh_status_text(result->status));
}

/* ---- publish ---- */

static int publish(const char *value)
{
    rh_request *request = NULL;
    rh_result result = {
        .status = rh_publish_with(client.rh, client.name, value, strlen(value) + 1, NULL, &request)};
    return finish(request, false, &result) == RH_OK ? EXIT_SUCCESS : report_failure(&result);
}

static int withdraw(void)
{
    rh_result before;
    if (ask(NO_SUCH_VERSION, &before) != RH_OK)
        return report_failure(&before);
    rh_request *request = NULL;
    rh_result after = {.status = rh_withdraw_with(client.rh, client.name, NULL, &request)};
    if (finish(request, false, &after) != RH_OK)
        return report_failure(&after);
    if (ask(NO_SUCH_VERSION, &after) == RH_OK && after.tag == before.tag)
        return command_fail("\"%s\" belongs to a running process, and goes with it", client.name);
    return after.status == RH_OK || after.status == RH_NOT_FOUND ? EXIT_SUCCESS : report_failure(&after);
}

static int publish_main(int argc, char **argv)
{
    bool stays = false;
    bool withdraws = false;
    const struct flag flags[] = {
        CLIENT_FLAGS,
        {"stay", .help = "run on, and have the value there for just that long", .on = &stays},
        {"withdraw", .help = "remove what an earlier publish left", .on = &withdraws},
        {0},
    };
    struct operands operands = command_parse(flags, 2, argc, argv);
    if (operands.count != (withdraws ? 1 : 2) || (stays && withdraws))
        command_misused("give NAME VALUE, or else --withdraw NAME");
    start(operands.words[0], !stays);
    int status = withdraws ? withdraw() : publish(operands.words[1]);
    if (stays && status == EXIT_SUCCESS) {
        session_defer_signals();
        status = session_run(client.rh, NULL);
    }
    return session_close(client.rh, status);
}

const struct command publish_command = {
    .name = "publish",
    .summary = "put a value on a server",
    .synopsis = "[OPTION...] NAME VALUE",
    .help = "Ends once `railhead serve` has the value, which it then keeps until it stops. With --stay the\n"
            "value is published again whenever the server has restarted. A VALUE that is a URI lets\n"
            "programs meet that process by NAME.\n",
    .main = publish_main,
};

/* ---- lookup ---- */

/* A string is printed as a line, and anything else as it is, except that a terminal gets only text. */
static void print_value(size_t length)
{
    bool is_string = length && strnlen(client.value, length) == length - 1;
    bool is_terminal = isatty(STDOUT_FILENO);
    client.value[length] = '\0';
    if (is_terminal)
        quote_lines(client.value, length - is_string);
    else
        fwrite(client.value, 1, length - is_string, stdout);
    if (is_string || is_terminal)
        putchar('\n');
    fflush(stdout);
}

static void follow(rh_context *rh, const rh_result *result)
{
    (void)rh;
    if (result->status == RH_CANCELLED)
        return;
    if (result->status == RH_OK)
        print_value(result->length);
    else if (result->status == RH_NOT_FOUND)
        fprintf(stderr, "%s\n", result->message);
    else
        client.status = report_failure(result);
    if (client.status != EXIT_SUCCESS || watch(result->tag, &(rh_op){.callback = follow}, NULL) != RH_OK)
        raise(SIGTERM);
}

static int lookup_main(int argc, char **argv)
{
    bool waits = false;
    bool follows = false;
    const struct flag flags[] = {
        CLIENT_FLAGS,
        {"wait", 'w', .help = "if there is no such value, wait for it until the timeout", .on = &waits},
        {"follow", 'f', .help = "print the value whenever it comes or changes, until stopped",
         .on = &follows},
        {0},
    };
    start(command_parse(flags, 1, argc, argv).words[0], false);
    rh_result result;
    if (follows) {
        session_defer_signals();
        result = (rh_result){.status = watch(0, &(rh_op){.callback = follow}, NULL)};
        int status = result.status == RH_OK ? session_run(client.rh, NULL) : report_failure(&result);
        client.status = MAX(client.status, status);
    } else if (ask(waits ? 0 : NO_SUCH_VERSION, &result) == RH_OK) {
        print_value(result.length);
    } else {
        client.status = report_failure(&result);
    }
    return session_close(client.rh, client.status);
}

const struct command lookup_command = {
    .name = "lookup",
    .summary = "print a value from a server",
    .synopsis = "[OPTION...] NAME",
    .help =
        "Prints the latest value of that name that `railhead serve` holds. A process's own name, such as\n"
        "store.0, gives its URI.\n",
    .main = lookup_main,
};
