/* `railhead lookup` prints a server's value. */
#include "cli/serve/client.h"
#include "cli/ui/quote.h"
#include "oob/oob.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct {
    const char *name;
    int status;
    char value[OOB_VALUE_MAX + 1];
} lookup;

static rh_status watch(rh_context *rh, uint64_t seen, const rh_op *op, rh_request **request)
{
    rh_layout buffer = rh_buffer(lookup.value, OOB_VALUE_MAX);
    return rh_watch(rh, RH_ANY_PEER, lookup.name, seen, &buffer, op, request);
}

/* A string is printed as a line, and anything else as it is, except that a terminal gets only text. */
static void print_value(size_t length)
{
    bool is_string = length && strnlen(lookup.value, length) == length - 1;
    bool is_terminal = isatty(STDOUT_FILENO);
    lookup.value[length] = '\0';
    if (is_terminal)
        quote_lines(lookup.value, length - is_string);
    else
        fwrite(lookup.value, 1, length - is_string, stdout);
    if (is_string || is_terminal)
        putchar('\n');
    fflush(stdout);
}

static void follow(rh_context *rh, const rh_result *result)
{
    if (result->status == RH_CANCELLED)
        return;
    if (result->status == RH_OK)
        print_value(result->length);
    else if (result->status == RH_NOT_FOUND)
        fprintf(stderr, "%s\n", result->message);
    else
        lookup.status = client_report(result);
    if (lookup.status != EXIT_SUCCESS || watch(rh, result->tag, &(rh_op){.callback = follow}, NULL) != RH_OK)
        raise(SIGTERM);
}

static int follow_until_stopped(rh_context *rh)
{
    session_defer_signals();
    rh_result result = {.status = watch(rh, 0, &(rh_op){.callback = follow}, NULL)};
    int status = result.status == RH_OK ? session_run(rh, NULL) : client_report(&result);
    return MAX(status, lookup.status);
}

static int look_up_once(rh_context *rh, const struct client_options *options, bool waits)
{
    rh_request *request = NULL;
    rh_result result = {.status = watch(rh, waits ? 0 : NO_SUCH_VERSION, NULL, &request)};
    if (client_finish(rh, options, request, waits, &result) != RH_OK)
        return client_report(&result);
    print_value(result.length);
    return EXIT_SUCCESS;
}

static int lookup_main(int argc, char **argv)
{
    struct client_options options = {0};
    bool waits = false;
    bool follows = false;
    const struct flag flags[] = {
        CLIENT_FLAGS(&options),
        {"wait", 'w', .help = "if there is no such value, wait for it until the timeout", .on = &waits},
        {"follow", 'f', .help = "print the value whenever it comes or changes, until stopped",
         .on = &follows},
        {0},
    };
    lookup.name = client_check_name(command_parse(flags, 1, argc, argv).words[0]);
    rh_context *rh = client_open(&options, false);
    return session_close(rh, follows ? follow_until_stopped(rh) : look_up_once(rh, &options, waits));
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
