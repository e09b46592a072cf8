#include "config/keys.h"

#include "base/clock.h"
#include "base/error.h"
#include "config/file.h"
#include "config/key_form.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define SPACES " \t\r"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define LABEL "passphrase: "
#define ADVICE "; `railhead keygen` makes a key"

enum { FILE_MAX = 64 * 1024 };

struct line {
    const char *text; /* without the spaces around it, or its label */
    size_t number;
    bool is_labelled;
};

struct lines {
    struct line items[KEYS_MAX + 1];
    size_t count;
    const char *source;
};

/* Cuts off the first line. Files that were joined may each have brought a byte-order mark. */
static char *take_line(char **rest)
{
    bool ends_with_both = !strncmp(*rest + strcspn(*rest, "\r\n"), "\r\n", 2);
    char *line = strsep(rest, ends_with_both ? "\n" : "\r\n");
    if (!strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
        line += strlen(BYTE_ORDER_MARK);
    line += strspn(line, SPACES);
    for (size_t length = strlen(line); length && strchr(SPACES, line[length - 1]); length--)
        line[length - 1] = '\0';
    return line;
}

/* A password may begin with #, if it is all that the file holds. */
static bool is_password(const char *line)
{
    return !strpbrk(line, SPACES) && strpbrk(line, "0123456789") && strlen(line) >= KEY_LENGTH_LEAST;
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
    for (size_t number = 1; text && lines->count <= KEYS_MAX; number++) {
        const char *line = take_line(&text);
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
static bool may_be_a_remark(const struct lines *lines, const struct line *line)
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
    if (length < KEY_LENGTH_LEAST || length > KEY_LENGTH_MOST)
        return error_set(why, RH_BAD_CONFIG, "%s:%zu: a key has %d to %d characters, and this has %zu" ADVICE,
                         source, line->number, KEY_LENGTH_LEAST, KEY_LENGTH_MOST, length);
    return RH_OK;
}

/* A line that is wrong in itself is named before one that is only in doubt. */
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
        if (may_be_a_remark(lines, &lines->items[i]))
            return error_set(why, RH_BAD_CONFIG,
                             "%s:%zu: this looks like a title or a remark; begin it with #, or with "
                             "\"" LABEL "\" if it is a key",
                             source, lines->items[i].number);
    return RH_OK;
}

/* It cuts up `text`. `keys` is zeroed, and has room for all of it. */
static rh_status collect(char *text, struct lines *lines, char *keys, rh_error *why)
{
    find_lines(text, lines);
    if (check_lines(lines, why) != RH_OK)
        return RH_BAD_CONFIG;
    for (size_t i = 0; i < lines->count; i++)
        keys = stpcpy(stpcpy(keys, i ? "\n" : ""), lines->items[i].text);
    return RH_OK;
}

static rh_status parse(const char *text, struct lines *lines, char **keys, rh_error *why)
{
    size_t length = strlen(text);
    char *copy = strdup(text);
    *keys = calloc(1, length + 1);
    rh_status status = copy && *keys ? collect(copy, lines, *keys, why) : error_no_memory(why);
    if (copy)
        explicit_bzero(copy, length);
    free(copy);
    if (status != RH_OK) {
        keys_free(*keys);
        *keys = NULL;
    }
    return status;
}

rh_status keys_parse(const char *text, const char *source, char **keys, rh_error *why)
{
    return parse(text, &(struct lines){.source = source}, keys, why);
}

static bool looks_like_a_key(const char *path)
{
    const char *slash = strrchr(path, '/');
    return strspn(slash ? slash + 1 : path, "0123456789abcdef") >= 32;
}

rh_status keys_read(const char *path, char **keys, rh_error *why)
{
    char *bytes;
    size_t length;
    *keys = NULL;
    struct stat file;
    rh_status status = file_read_with_status(path, FILE_MAX, &bytes, &length, &file, why);
    if (status == RH_BAD_CONFIG && looks_like_a_key(path))
        return error_set(
            why, status,
            "cannot read that file, whose name looks like a key; a key itself goes in RAILHEAD_KEY");
    if (status != RH_OK)
        return status;
    if (strlen(bytes) == length)
        status = keys_check_writers(path, &file, why);
    else
        status = error_set(why, RH_BAD_CONFIG, "%s is not text in UTF-8" ADVICE, path);
    if (status == RH_OK)
        status = parse(bytes, &(struct lines){.source = path}, keys, why);
    explicit_bzero(bytes, length);
    free(bytes);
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
