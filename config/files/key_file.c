#include "config/files/key_file.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "config/files/file.h"
#include "config/files/key_check.h"

#include <ctype.h>
#include <grp.h>
#include <libgen.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#define SPACES " \t\r"
#define LABEL "passphrase: "
#define ADVICE "; `railhead keygen` makes a key"

enum { FILE_MAX = 64 * 1024, ENTRY_MAX = 4096 };

struct line {
    const char *text; /* The text is trimmed, and has no label. */
    size_t number;
    bool is_labelled;
};

struct lines {
    struct line items[KEYS_MAX + 1];
    size_t count;
    const char *source;
};

/* A paste can leave quotes, no-break spaces or zero-width spaces around a generated key. */
static char *unwrap_key(char *line)
{
    static const char wrapping[] = "\"' \u00a0\u200b";
    char *key = line + strspn(line, wrapping);
    char *end = key + strcspn(key, wrapping);
    char after = *end;
    if (end[strspn(end, wrapping)])
        return line;
    *end = '\0';
    if (key_is_generated(key))
        return key;
    *end = after;
    return line;
}

static char *next_trimmed_line(char **rest)
{
    char *line = file_next_line(rest);
    line += strspn(line, SPACES);
    for (size_t length = strlen(line); length && strchr(SPACES, line[length - 1]); length--)
        line[length - 1] = '\0';
    return unwrap_key(line);
}

/* A password may begin with #, if it is all that the file holds. */
static bool is_password(const char *line)
{
    return !strpbrk(line, SPACES) && strpbrk(line, "0123456789") && strlen(line) >= KEY_LENGTH_MIN;
}

static struct line make_line(const char *text, size_t number)
{
    bool is_labelled = !strncmp(text, LABEL, strlen(LABEL));
    if (is_labelled)
        text += strlen(LABEL);
    return (struct line){text + strspn(text, SPACES), number, is_labelled};
}

/* Finds the lines that should be keys, up to one too many. */
static void find_lines(char *text, struct lines *lines)
{
    size_t comments = 0;
    struct line comment = {0};
    for (size_t number = 1; *text && lines->count <= KEYS_MAX; number++) {
        const char *line = next_trimmed_line(&text);
        if (*line == '#') {
            comment = make_line(line, number);
            comments++;
        } else if (*line) {
            lines->items[lines->count++] = make_line(line, number);
        }
    }
    if (lines->count == 0 && comments == 1 && is_password(comment.text))
        lines->items[lines->count++] = comment;
}

/* Beside a generated or labelled key, only its label tells a passphrase from a remark. A list of passphrases
 * alone needs none, unless a line begins like a sentence or reads like a setting. */
static bool may_be_a_comment(const struct lines *lines, const struct line *line)
{
    if (lines->count == 1 || line->is_labelled || key_is_generated(line->text))
        return false;
    for (size_t i = 0; i < lines->count; i++)
        if (key_is_generated(lines->items[i].text) || lines->items[i].is_labelled)
            return true;
    return (strchr(line->text, ' ') && isupper((unsigned char)*line->text)) || strstr(line->text, ": ");
}

static rh_status check_key(const struct line *line, const char *source, rh_error *why)
{
    size_t length = strlen(line->text);
    for (size_t at = 0; at < length; at++)
        if ((unsigned char)line->text[at] < ' ' || line->text[at] == '\x7f')
            return error_set(why, RH_BAD_CONFIG, "%s:%zu: the key has a control character" ADVICE, source,
                             line->number);
    const char *what = key_line_mistaken_for(line->text);
    if (what)
        return error_set(
            why, RH_BAD_CONFIG,
            "%s:%zu: this looks like %s; write only keys and # comments, each on a line of its own" ADVICE,
            source, line->number, what);
    if (length < KEY_LENGTH_MIN || length > KEY_LENGTH_MAX)
        return error_set(why, RH_BAD_CONFIG, "%s:%zu: a key has %d to %d characters, and this has %zu" ADVICE,
                         source, line->number, KEY_LENGTH_MIN, KEY_LENGTH_MAX, length);
    return RH_OK;
}

/* An invalid line is reported before one that is only ambiguous. */
static rh_status check_lines(const struct lines *lines, rh_error *why)
{
    const char *source = lines->source;
    if (lines->count == 0)
        return error_set(why, RH_BAD_CONFIG, "%s is empty, or has only comments" ADVICE, source);
    for (size_t i = 0; i < lines->count; i++)
        if (check_key(&lines->items[i], source, why) != RH_OK)
            return RH_BAD_CONFIG;
    if (lines->count > KEYS_MAX)
        return error_set(why, RH_BAD_CONFIG, "%s:%zu: there may be at most %d keys", source,
                         lines->items[KEYS_MAX].number, KEYS_MAX);
    for (size_t i = 0; i < lines->count; i++)
        if (may_be_a_comment(lines, &lines->items[i]))
            return error_set(why, RH_BAD_CONFIG,
                             "%s:%zu: this looks like a title or a remark; begin it with #, or with "
                             "\"" LABEL "\" if it is a key",
                             source, lines->items[i].number);
    return RH_OK;
}

/* This modifies `text`. */
static rh_status parse(char *text, const char *source, char **keys, rh_error *why)
{
    size_t size = strlen(text) + 1;
    struct lines lines = {.source = source};
    *keys = NULL;
    find_lines(text, &lines);
    if (check_lines(&lines, why) != RH_OK)
        return RH_BAD_CONFIG;
    char *end = *keys = calloc(1, size);
    for (size_t i = 0; end && i < lines.count; i++)
        end = stpcpy(stpcpy(end, i ? "\n" : ""), lines.items[i].text);
    return end ? RH_OK : error_no_memory(why);
}

rh_status keys_parse(const char *text, const char *source, char **keys, rh_error *why)
{
    *keys = NULL;
    char *copy = strdup(text);
    if (!copy)
        return error_no_memory(why);
    file_remove_byte_order_marks(copy);
    rh_status status = parse(copy, source, keys, why);
    explicit_bzero(copy, strlen(text));
    free(copy);
    return status;
}

/* ---- Permissions ---- */

static bool is_mounted_read_only(const char *path)
{
    struct statvfs mount;
    return statvfs(path, &mount) == 0 && mount.f_flag & ST_RDONLY;
}

/* Where each user has a group of their own, the usual umask lets that group write. With an access list, the
 * group's bits speak for other users too. */
static bool group_is_private(const char *path, const struct stat *file)
{
    struct passwd user;
    struct passwd *owner = NULL;
    struct group entry;
    struct group *group = NULL;
    char texts[2][ENTRY_MAX];
    getpwuid_r(file->st_uid, &user, texts[0], ENTRY_MAX, &owner);
    getgrgid_r(file->st_gid, &entry, texts[1], ENTRY_MAX, &group);
    if (!owner || !group || owner->pw_gid != file->st_gid || strcmp(owner->pw_name, group->gr_name) != 0)
        return false;
    for (char **member = group->gr_mem; *member; member++)
        if (strcmp(*member, owner->pw_name) != 0)
            return false;
    return getxattr(path, "system.posix_acl_access", NULL, 0) < 0;
}

static bool is_in_public_folder(const char *path)
{
    char copy[PATH_MAX];
    struct stat folder;
    text_copy(copy, sizeof copy, path);
    return stat(dirname(copy), &folder) == 0 && folder.st_mode & S_IWOTH && !is_mounted_read_only(path);
}

/* The mode of a terminal, a socket or a file with no name says nothing of who supplies it. */
static rh_status check_writers(const char *path, const struct stat *file, rh_error *why)
{
    if (!(S_ISREG(file->st_mode) || S_ISFIFO(file->st_mode)) || file->st_nlink == 0)
        return RH_OK;
    if (file->st_mode & S_IWOTH || (file->st_mode & S_IWGRP && !group_is_private(path, file)))
        return error_set(why, RH_BAD_CONFIG, "other users can write the key file; run: chmod 600 %s", path);
    if (file->st_uid != 0 && file->st_uid != geteuid() && is_in_public_folder(path))
        return error_set(
            why, RH_BAD_CONFIG,
            "%s is another user's, in a folder where anybody could have put it; keep the key in a "
            "folder of your own",
            path);
    return RH_OK;
}

/* A group is how systemd and Kubernetes hand a secret to a process: the group root, or any on a read-only
 * mount. */
void keys_warn_if_exposed(const char *path, const struct logger *log)
{
    struct stat file;
    if (!path || stat(path, &file) || !S_ISREG(file.st_mode) || !(file.st_mode & (S_IRGRP | S_IROTH)))
        return;
    bool is_fixed = is_mounted_read_only(path);
    if (!(file.st_mode & S_IROTH) && (is_fixed || file.st_gid == 0))
        return;
    if (is_fixed)
        log_warn(log,
                 "other users can read the key file %s; mount it with the mode 0440, which for a "
                 "Kubernetes Secret is `defaultMode`",
                 path);
    else
        log_warn(log, "other users can read the key file; run: chmod 600 %s", path);
}

/* ---- Reading ---- */

static bool looks_like_a_key(const char *path)
{
    const char *slash = strrchr(path, '/');
    return strspn(slash ? slash + 1 : path, "0123456789abcdef") >= 32;
}

rh_status keys_read(const char *path, char **keys, rh_error *why)
{
    char *text;
    struct stat file = {0};
    *keys = NULL;
    rh_status status = file_read_text(path, FILE_MAX, &text, &file, why);
    if (status == RH_BAD_CONFIG && looks_like_a_key(path))
        return error_set(
            why, status,
            "cannot read that file, whose name looks like a key; a key itself goes in RAILHEAD_KEY");
    if (status == RH_BAD_CONFIG && S_ISREG(file.st_mode))
        error_append(why, ADVICE);
    if (status != RH_OK)
        return status;
    size_t length = strlen(text);
    status = check_writers(path, &file, why);
    if (status == RH_OK)
        status = parse(text, path, keys, why);
    explicit_bzero(text, length);
    free(text);
    return status;
}

void keys_free(char *keys)
{
    if (keys)
        explicit_bzero(keys, strlen(keys));
    free(keys);
}

uint64_t keys_stamp(const char *path)
{
    struct stat file;
    if (stat(path, &file) || !S_ISREG(file.st_mode))
        return KEYS_NO_FILE;
    uint64_t changed_at = (uint64_t)file.st_ctim.tv_sec * SECOND + (uint64_t)file.st_ctim.tv_nsec;
    return changed_at ^ (uint64_t)file.st_ino << 32 ^ (uint64_t)file.st_size << 16;
}

/* ---- The installed key ---- */

static bool join_path(const char *folder, const char *rest, char path[PATH_MAX])
{
    return folder && *folder == '/' && snprintf(path, PATH_MAX, "%s/%s", folder, rest) < PATH_MAX;
}

/* A launcher need not pass HOME on. */
bool installed_key_path(char path[PATH_MAX])
{
    if (join_path(secure_getenv("XDG_CONFIG_HOME"), "railhead/key", path) ||
        join_path(secure_getenv("HOME"), ".config/railhead/key", path))
        return true;
    struct passwd entry;
    struct passwd *found = NULL;
    char texts[ENTRY_MAX];
    getpwuid_r(geteuid(), &entry, texts, sizeof texts, &found);
    return found && join_path(found->pw_dir, ".config/railhead/key", path);
}

rh_status installed_key_find(char path[PATH_MAX], rh_error *why)
{
    struct stat status;
    if (!installed_key_path(path) || stat(path, &status) != 0)
        return RH_NOT_FOUND;
    if (status.st_mode & (S_IRWXG | S_IRWXO))
        return error_set(why, RH_BAD_CONFIG, "%s is open to other users; mend that with: chmod 600 %s", path,
                         path);
    return RH_OK;
}
