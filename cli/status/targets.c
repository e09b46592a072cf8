#include "cli/status/targets.h"

#include "base/error.h"
#include "cli/mpi/announcements.h"
#include "cli/ui/command.h"
#include "oob/oob.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static void add(struct query_targets *targets, const struct query_target *target)
{
    targets->items = command_require_memory(reallocarray(targets->items, targets->count + 1, sizeof *target));
    targets->items[targets->count++] = *target;
}

static rh_status add_uri(struct query_targets *targets, const char *text, rh_error *why)
{
    struct query_target target = {0};
    rh_status status = uri_parse(text, &target.uri, why);
    if (status == RH_OK)
        add(targets, &target);
    return status;
}

static rh_status add_settings(struct query_targets *targets, rh_error *why)
{
    const struct settings *settings = &targets->settings;
    rh_status status = settings->root ? add_uri(targets, settings->root, why) : RH_OK;
    for (size_t i = 0; i < settings->peers.count && status == RH_OK; i++)
        status = add_uri(targets, settings->peers.items[i], why);
    return status;
}

/* ---- On this host ---- */

/* Returns the length of the job's name, with which the socket's name begins. */
static int job_length(const struct admin_socket *admin_socket)
{
    const char *dot = strrchr(admin_socket->name, '.');
    return dot ? (int)(dot - admin_socket->name) : 0;
}

static bool is_launcher(const struct admin_socket *admin_socket)
{
    return !strcmp(admin_socket->name + job_length(admin_socket), DISCOVERY_SUFFIX);
}

static bool same_job(const struct admin_socket *one, const struct admin_socket *other)
{
    return job_length(one) == job_length(other) && !memcmp(one->name, other->name, (size_t)job_length(one));
}

static bool is_called(const struct admin_socket *admin_socket, const char *word)
{
    char *end;
    size_t length = (size_t)job_length(admin_socket);
    return !strcmp(word, admin_socket->name) ||
           (strlen(word) == length && !memcmp(word, admin_socket->name, length)) ||
           (strtol(word, &end, 10) == admin_socket->pid && !*end);
}

/* Sorts by job, and within it by rank. A launcher comes last. */
static int compare_sockets(const void *left, const void *right)
{
    const struct admin_socket *one = left;
    const struct admin_socket *other = right;
    return strverscmp(one->name, other->name);
}

static rh_status check_for_one_job(const struct admin_socket *sockets, size_t count, rh_error *why)
{
    size_t others = 0;
    for (size_t i = 1; i < count; i++)
        others += !same_job(&sockets[0], &sockets[i]);
    for (size_t i = 1; !others && i < count; i++)
        if (!strcmp(sockets[i - 1].name, sockets[i].name))
            return error_set(why, RH_INVALID, "two jobs on this host have a %s; give one's pid, %d or %d",
                             sockets[i].name, sockets[i - 1].pid, sockets[i].pid);
    if (!others)
        return RH_OK;
    error_set(why, RH_INVALID, "several jobs of yours run on this host; name one:");
    for (size_t i = 0; i < count; i++)
        if (i == 0 || !same_job(&sockets[i - 1], &sockets[i]))
            error_append(why, "\n%.*s (pid %d)", job_length(&sockets[i]), sockets[i].name, sockets[i].pid);
    return RH_INVALID;
}

static bool any_has_endpoint(const struct discovery_ranks *ranks)
{
    for (uint32_t i = 0; i < ranks->count; i++)
        if (ranks->items[i].uri)
            return true;
    return false;
}

/* The launcher's answer replaces the user's settings. If ranks run on this host, they are tried first, even
 * if they also use MPI. */
static rh_status ask_launcher(struct query_targets *targets, const struct admin_socket *admin_socket,
                              nanos timeout, rh_error *why)
{
    struct settings settings;
    bool needed = targets->count == 0;
    rh_status status =
        discovery_ask(admin_socket, needed ? timeout : timeout / 8, &settings, &targets->mpi, why);
    if (status != RH_OK)
        return needed ? status : RH_OK;
    if (!needed || !any_has_endpoint(&targets->mpi))
        discovery_ranks_free(&targets->mpi);
    settings_free(&targets->settings);
    targets->settings = settings;
    return add_settings(targets, why);
}

static rh_status add_sockets(struct query_targets *targets, struct admin_socket *sockets, size_t count,
                             nanos timeout, rh_error *why)
{
    qsort(sockets, count, sizeof *sockets, compare_sockets);
    rh_status status = check_for_one_job(sockets, count, why);
    text_copy(targets->job, MIN(sizeof targets->job, (size_t)job_length(sockets) + 1), sockets->name);
    for (size_t i = 0; i < count && status == RH_OK; i++) {
        if (is_launcher(&sockets[i]))
            status = ask_launcher(targets, &sockets[i], timeout, why);
        else
            add(targets, &(struct query_target){.admin_socket = sockets[i]});
    }
    return status;
}

/* A tunnel or a lookup is no job, and neither is an MPI rank's endpoint while a launcher can speak for it. */
static bool is_chosen(const struct admin_socket *admin_socket, const char *word, bool has_launcher)
{
    if (!strncmp(admin_socket->name, TOOL_JOB_PREFIX, strlen(TOOL_JOB_PREFIX)))
        return false;
    return word ? is_called(admin_socket, word) : !has_launcher || endpoint_rank(admin_socket->name) < 0;
}

static rh_status find_here(struct query_targets *targets, const char *word, nanos timeout, rh_error *why)
{
    struct admin_socket *sockets;
    size_t all;
    size_t count = 0;
    int error = admin_socket_list(&sockets, &all);
    bool has_launcher = false;
    for (size_t i = 0; i < all; i++)
        has_launcher |= is_launcher(&sockets[i]);
    for (size_t i = 0; i < all; i++)
        if (is_chosen(&sockets[i], word, has_launcher))
            sockets[count++] = sockets[i];

    rh_status status = RH_NOT_FOUND;
    if (error)
        status = error_set_errno(why, -error, "cannot read /proc/net/unix, to find the jobs on this host");
    else if (count)
        status = add_sockets(targets, sockets, count, timeout, why);
    else if (word)
        error_set(why, status, "\"%s\" is no file, no URI, and no job or process of yours on this host",
                  word);
    else
        error_set(why, status,
                  "no job of yours runs on this host; give a rank's URI, or the job's YAML file");
    free(sockets);
    return status;
}

/* ---- What the user meant ---- */

/* A job is often named like its program, or its folder. */
static bool is_file(const char *word)
{
    struct stat file;
    if (!word || stat(word, &file) != 0 || S_ISDIR(file.st_mode))
        return false;
    return strpbrk(word, "./") || !(file.st_mode & S_IXUSR);
}

rh_status query_targets_find(struct query_targets *targets, struct job_selector selector, rh_error *why)
{
    *targets = (struct query_targets){0};
    if (!selector.file && is_file(selector.word)) {
        selector.file = selector.word;
        selector.word = NULL;
    }
    const struct settings *settings = &targets->settings;
    rh_status status = settings_load(&targets->settings, &(rh_options){.file = selector.file}, why);
    if (status != RH_OK)
        return status;
    targets->one_process = selector.word && strchr(selector.word, ':');
    if (targets->one_process)
        return add_uri(targets, selector.word, why);
    if (!selector.word && (settings->root || settings->peers.count))
        return add_settings(targets, why);
    if (!selector.word)
        return find_here(targets, selector.job ? selector.job : settings->job, selector.timeout, why);
    status = find_here(targets, selector.word, selector.timeout, why);
    targets->one_process =
        targets->count && !targets->items[0].uri && strcmp(selector.word, targets->job) != 0;
    return status;
}

void query_targets_free(struct query_targets *targets)
{
    for (size_t i = 0; i < targets->count; i++)
        free(targets->items[i].uri);
    free(targets->items);
    discovery_ranks_free(&targets->mpi);
    settings_free(&targets->settings);
}
