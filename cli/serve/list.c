/* `railhead list` prints a server's names, and can go on to print how they change. */
#include "base/containers/treap.h"
#include "cli/serve/client.h"
#include "cli/ui/json_output.h"
#include "cli/ui/quote.h"
#include "oob/oob.h"

#include <openssl/evp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A name that has been printed, and not its removal. */
struct shown {
    struct treap_node node;
    uint64_t version;
    char name[];
};

static struct {
    bool json;
    rh_follower *follower;
    rh_listing *listing;
    struct treap shown;
    int status;
} list;

/* Text is a string, without the zero that `railhead publish` ends it with. */
static json_t *value_json(const rh_entry *entry)
{
    size_t length = strlen(entry->value);
    json_t *text = length + 1 >= entry->length ? json_stringn(entry->value, length) : NULL;
    if (text)
        return json_pack("{so}", "value", text);
    unsigned char *encoded = command_allocate(1, entry->length / 3 * 4 + 5);
    EVP_EncodeBlock(encoded, entry->value, (int)entry->length);
    json_t *base64 = json_pack("{ss}", "base64", encoded);
    free(encoded);
    return base64;
}

/* `event` is NULL for a plain list. */
static void print_entry(const char *event, char sign, const rh_entry *entry)
{
    if (!list.json) {
        if (event)
            printf("%c ", sign);
        quote_line(entry->name);
        putchar('\n');
        return;
    }
    json_t *line = json_pack("{ss* so}", "event", event, "name", json_from_text(entry->name));
    if (entry->version) {
        json_extend(line, json_pack("{sI}", "version", (json_int_t)entry->version));
        json_extend(line, value_json(entry));
    }
    json_print_line(line);
}

/* ---- Watching ---- */

static struct shown *shown_of(struct treap_node *node)
{
    return node ? CONTAINER_OF(node, struct shown, node) : NULL;
}

static void show_change(const rh_entry *entry)
{
    struct shown *shown = shown_of(treap_find(&list.shown, entry->name));
    if (entry->version == (shown ? shown->version : 0))
        return;
    if (!shown) {
        print_entry("added", '+', entry);
        shown = command_allocate(1, sizeof *shown + strlen(entry->name) + 1);
        shown->node.name = memcpy(shown->name, entry->name, strlen(entry->name));
        treap_insert(&list.shown, &shown->node);
    } else {
        print_entry(entry->version ? "changed" : "removed", entry->version ? '~' : '-', entry);
    }
    shown->version = entry->version;
    if (!shown->version) {
        treap_remove(&list.shown, &shown->node);
        free(shown);
    }
}

static int compare_with_entry(const void *name, const void *entry)
{
    return strcmp(name, ((const rh_entry *)entry)->name);
}

static void show_missing(const rh_listing *view)
{
    for (struct shown *shown = shown_of(treap_from(&list.shown, "")), *next; shown; shown = next) {
        next = shown_of(treap_after(&list.shown, shown->name));
        if (!bsearch(shown->name, view->entries, view->count, sizeof *view->entries, compare_with_entry))
            show_change(&(rh_entry){.name = shown->name});
    }
}

/* After a new view, only what differs from the last is printed. */
static void show(const rh_listing *listing)
{
    if (listing->whole)
        show_missing(listing);
    for (size_t i = 0; i < listing->count; i++)
        show_change(&listing->entries[i]);
    if (listing->whole && list.json)
        json_print_line(json_pack("{ss}", "event", "synced"));
}

static void follow(rh_context *rh, const rh_result *result)
{
    if (result->status == RH_OK)
        show(list.listing);
    else if (result->status != RH_CANCELLED)
        list.status = client_report(result);
    free(list.listing);
    list.listing = NULL;
    if (result->status != RH_OK || fflush(stdout) ||
        rh_follower_next(rh, list.follower, &list.listing, &(rh_op){.callback = follow}, NULL) != RH_OK)
        raise(SIGTERM);
}

static int watch(rh_context *rh, const char *prefix)
{
    session_defer_signals();
    if (rh_follower_create(rh, prefix, &list.follower) != RH_OK)
        return EXIT_FAILURE;
    command_require(rh_follower_next(rh, list.follower, &list.listing, &(rh_op){.callback = follow}, NULL),
                    NULL);
    int status = session_run(rh, NULL);
    return MAX(status, list.status);
}

/* ---- The command ---- */

static int list_once(rh_context *rh, const struct client_options *options, const char *prefix)
{
    rh_request *request = NULL;
    rh_result result = {.status = rh_list(rh, prefix, &list.listing, NULL, &request)};
    if (client_finish(rh, options, request, false, &result) != RH_OK)
        return client_report(&result);
    for (size_t i = 0; i < list.listing->count; i++)
        print_entry(NULL, 0, &list.listing->entries[i]);
    return EXIT_SUCCESS;
}

static int list_main(int argc, char **argv)
{
    struct client_options options = {0};
    bool watches = false;
    const struct flag flags[] = {
        CLIENT_FLAGS(&options),
        {"watch", 'w', .help = "go on, and print each name that is added (+), changed (~) or removed (-)",
         .on = &watches},
        {"json", .help = "print a line of JSON for each, with its version and its value", .on = &list.json},
        {0},
    };
    const char *prefix = command_parse(flags, 1, argc, argv).words[0];
    prefix = prefix ? prefix : "";
    if (strlen(prefix) > OOB_VALUE_NAME_MAX)
        command_misused("a PREFIX has at most %d bytes", OOB_VALUE_NAME_MAX);
    rh_context *rh = client_open(&options, false);
    int status = session_close(rh, watches ? watch(rh, prefix) : list_once(rh, &options, prefix));
    free(list.listing);
    return status;
}

const struct command list_command = {
    .name = "list",
    .summary = "print the names that a server holds",
    .synopsis = "[OPTION...] [PREFIX]",
    .help = "Prints the names that begin with PREFIX, one on each line and in order. Each live process is\n"
            "there under its own name, so `railhead list worker.` gives the ranks of the job `worker`.\n",
    .main = list_main,
};
