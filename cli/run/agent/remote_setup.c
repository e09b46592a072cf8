#include "cli/run/agent/remote_setup.h"

#include "base/cursor.h"
#include "base/error.h"
#include "cli/run/agent/agent.h"
#include "cli/run/job/environment.h"
#include "cli/run/job/job_key.h"
#include "cli/run/job/root_port.h"
#include "cli/run/job/signals.h"
#include "config/environment.h"
#include "config/file.h"
#include "config/keys.h"
#include "config/syntax.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Grace, silence and binding, which the host's name follows. */
enum { TERM_BYTES = 8, TERMS_LENGTH = 3 * TERM_BYTES };

/* ---- The launcher ---- */

static void send_text(struct tether *tether, enum note_kind kind, const char *text, int value)
{
    tether_send(tether, &(struct note){.kind = kind, .value = value, .bytes = text, .length = strlen(text)});
}

static bool goes_along(const char *variable)
{
    static const char *const prefixes[] = {"RAILHEAD_", "PATH=", "LD_LIBRARY_PATH="};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(variable, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

static void send_directory(struct tether *tether, const char *chosen)
{
    char *own = get_current_dir_name();
    if (own)
        send_text(tether, NOTE_DIRECTORY, own, false);
    if (chosen)
        send_text(tether, NOTE_DIRECTORY, chosen, true);
    free(own);
}

void briefing_send(struct tether *tether, const struct run_plan *plan, struct share share, const char *host)
{
    for (char **argument = plan->program; *argument; argument++)
        send_text(tether, NOTE_ARGUMENT, *argument, 0);
    for (char **variable = environ; *variable; variable++)
        if (goes_along(*variable))
            send_text(tether, NOTE_VARIABLE, *variable, 0);
    for (size_t i = 0; i < plan->variables.count; i++)
        send_text(tether, NOTE_VARIABLE, plan->variables.items[i], 0);
    send_directory(tether, plan->directory);
    if (plan->yaml)
        tether_send(tether, &(struct note){NOTE_SETTINGS, .bytes = plan->yaml, .length = plan->yaml_length});
    if (plan->keys)
        send_text(tether, NOTE_KEYS, plan->keys, 0);

    uint8_t terms[TERMS_LENGTH + HOST_LENGTH_MAX];
    struct cursor cursor = cursor_over(terms, sizeof terms);
    cursor_put(&cursor, (uint64_t)plan->grace, TERM_BYTES);
    cursor_put(&cursor, (uint64_t)plan->silence, TERM_BYTES);
    cursor_put(&cursor, plan->bind, TERM_BYTES);
    cursor_put_bytes(&cursor, host, strlen(host));
    tether_send(tether,
                &(struct note){NOTE_TERMS, share.first, share.count, terms, sizeof terms - cursor.left});
}

/* ---- The agent, whose allocations last as long as it does ---- */

struct briefing {
    struct tether tether;
    struct run_plan plan;
    struct share share;
    struct words program;
    char host[HOST_LENGTH_MAX + 1]; /* empty until the briefing is over */
    rh_error remark;
    rh_error why; /* the first thing that went wrong */
};

static char *text_of(const struct note *note)
{
    char *text = strndup(note->bytes, note->length);
    if (!text)
        _exit(command_fail("out of memory"));
    return text;
}

static void take_variable(const struct note *note)
{
    char *value = text_of(note);
    char *name = strsep(&value, "=");
    if (value)
        setenv(name, value, 1);
    free(name);
}

/* The launcher's own directory comes first, since a chosen one may be relative to it. */
static void take_directory(struct briefing *briefing, const struct note *note)
{
    char *directory = text_of(note);
    error_clear(&briefing->remark);
    if (agent_enter(directory, note->value ? &briefing->why : &briefing->remark) != RH_OK && !note->value)
        error_append(&briefing->remark,
                     "; the ranks there start in the home directory, unless -C names another");
    free(directory);
}

/* Where this host has the same file under the same name, messages about it can use that name. Otherwise the
 * ranks read a copy in the agent's memory. */
static void provide_settings(struct briefing *briefing, const struct note *note)
{
    const char *path = getenv(CONFIG_VARIABLE);
    char *bytes = NULL;
    size_t length;
    bool same = path && file_read(path, SYNTAX_BYTES_MAX, &bytes, &length, NULL) == RH_OK &&
                length == note->length && memcmp(bytes, note->bytes, length) == 0;
    free(bytes);
    if (!same && !membership_export_copy(CONFIG_VARIABLE, note->bytes, note->length))
        error_set_errno(&briefing->why, errno, "cannot copy the settings");
}

static void provide_keys(struct briefing *briefing, const struct note *note)
{
    char *keys = text_of(note);
    job_key_provide(keys, &briefing->why);
    keys_free(keys);
}

static void take_terms(struct briefing *briefing, const struct note *note)
{
    struct cursor cursor = cursor_over(note->bytes, note->length);
    briefing->share = (struct share){note->rank, note->value};
    briefing->plan.program = briefing->program.items;
    briefing->plan.grace = (nanos)cursor_get(&cursor, TERM_BYTES);
    briefing->tether.silence = (nanos)cursor_get(&cursor, TERM_BYTES);
    briefing->plan.bind = cursor_get(&cursor, TERM_BYTES);
    cursor_get_bytes(&cursor, briefing->host, MIN(cursor.left, sizeof briefing->host - 1));
}

static bool listen_to_briefing(struct briefing *briefing)
{
    for (struct note note; !briefing->host[0] && tether_await(&briefing->tether, &note);) {
        if (note.kind == NOTE_ARGUMENT)
            words_add(&briefing->program, text_of(&note));
        else if (note.kind == NOTE_VARIABLE)
            take_variable(&note);
        else if (note.kind == NOTE_DIRECTORY)
            take_directory(briefing, &note);
        else if (note.kind == NOTE_SETTINGS)
            provide_settings(briefing, &note);
        else if (note.kind == NOTE_KEYS)
            provide_keys(briefing, &note);
        else if (note.kind == NOTE_TERMS)
            take_terms(briefing, &note);
    }
    return briefing->host[0] && briefing->program.count;
}

static void report(struct briefing *briefing, enum note_kind kind, const char *text)
{
    tether_send(&briefing->tether,
                &(struct note){kind, briefing->share.first, EXIT_FAILURE, text, strlen(text)});
}

/* The socket stays open until the agent exits. */
static rh_status reserve_root(struct briefing *briefing, char **root)
{
    struct settings settings;
    rh_status status = settings_load(&settings, NULL, &briefing->why);
    if (status != RH_OK)
        return status;
    int fd;
    status = root_reserve(&settings, briefing->host, &fd, root, &briefing->why);
    settings_free(&settings);
    return status;
}

static bool report_readiness(struct briefing *briefing)
{
    char *root = NULL;
    if (briefing->why.status != RH_OK ||
        (briefing->share.first == 0 && reserve_root(briefing, &root) != RH_OK)) {
        report(briefing, NOTE_UNSTARTED, briefing->why.message);
        return false;
    }
    if (briefing->remark.status != RH_OK)
        report(briefing, NOTE_REMARK, briefing->remark.message);
    report(briefing, NOTE_READY, root ? root : "");
    free(root);
    return true;
}

static bool await_start(struct briefing *briefing)
{
    for (struct note note; tether_await(&briefing->tether, &note);)
        if (note.kind == NOTE_START)
            return setenv("RAILHEAD_ROOT", text_of(&note), 1) == 0;
    return false;
}

static bool open_tether(struct tether *tether)
{
    int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
    return tether_open(tether, fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0),
                       fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)) &&
           dup2(nowhere, STDIN_FILENO) >= 0 && dup2(nowhere, STDOUT_FILENO) >= 0 && close(nowhere) == 0;
}

void briefing_attend(void)
{
    struct briefing briefing = {.plan.root_fd = -1};
    if (!open_tether(&briefing.tether))
        _exit(command_fail("cannot talk to the launcher: %s", strerror(errno)));
    if (!tether_greet(&briefing.tether) || !listen_to_briefing(&briefing) || !report_readiness(&briefing) ||
        !await_start(&briefing)) {
        agent_hang_up(&briefing.tether);
        _exit(EXIT_FAILURE);
    }
    struct posting posting = {briefing.share, .neighbours = briefing.share, .remote = true};
    _exit(agent_main(&briefing.plan, posting, &briefing.tether, signals_open()));
}
