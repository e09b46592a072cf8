#include "config/keys.h"

#include "base/clock.h"
#include "base/error.h"
#include "config/file.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define SPACES " \t\r"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define ADVICE "; `railhead keygen` makes a key"

enum { FILE_MAX = 64 * 1024 };

struct line {
    const char *start; /* without the spaces around it */
    size_t length;
    size_t number;
};

/* Returns where the line after it starts. */
static const char *take_line(const char *text, struct line *line)
{
    line->start = text + strspn(text, SPACES);
    line->length = strcspn(line->start, "\n");
    line->number++;
    const char *end = line->start + line->length;
    while (line->length && strchr(SPACES, line->start[line->length - 1]))
        line->length--;
    return *end ? end + 1 : end;
}

static rh_status check_key(const struct line *line, const char *source, rh_error *why)
{
    for (size_t at = 0; at < line->length; at++)
        if ((unsigned char)line->start[at] < ' ' || line->start[at] == '\x7f')
            return error_set(why, RH_BAD_CONFIG, "%s:%zu: the key has a control character" ADVICE, source,
                             line->number);
    if (line->length < KEY_LENGTH_LEAST || line->length > KEY_LENGTH_MOST)
        return error_set(why, RH_BAD_CONFIG, "%s:%zu: a key has %d to %d characters, and this has %zu" ADVICE,
                         source, line->number, KEY_LENGTH_LEAST, KEY_LENGTH_MOST, line->length);
    return RH_OK;
}

/* `keys` is zeroed, and has room for all the text. */
static rh_status collect(const char *text, const char *source, char *keys, rh_error *why)
{
    size_t count = 0;
    size_t remark = 0; /* a line that looks like one, and must not pass for a key that anybody could guess */
    for (struct line line = {0}; *text;) {
        text = take_line(text, &line);
        if (!line.length)
            continue;
        if (*line.start == '#')
            remark = line.number;
        if (remark && count)
            return error_set(why, RH_BAD_CONFIG, "%s:%zu: a key file can have no comments; remove the line",
                             source, remark);
        if (check_key(&line, source, why) != RH_OK)
            return RH_BAD_CONFIG;
        if (count == KEYS_MAX)
            return error_set(why, RH_BAD_CONFIG, "%s:%zu: there may be at most %d keys", source, line.number,
                             KEYS_MAX);
        if (count++)
            *keys++ = '\n';
        keys = mempcpy(keys, line.start, line.length);
    }
    return count ? RH_OK : error_set(why, RH_BAD_CONFIG, "%s is empty" ADVICE, source);
}

rh_status keys_parse(const char *text, const char *source, char **keys, rh_error *why)
{
    if (!strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
        text += strlen(BYTE_ORDER_MARK);
    *keys = calloc(1, strlen(text) + 1);
    rh_status status = *keys ? collect(text, source, *keys, why) : error_no_memory(why);
    if (status != RH_OK) {
        keys_free(*keys);
        *keys = NULL;
    }
    return status;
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
    rh_status status = file_read(path, FILE_MAX, &bytes, &length, why);
    if (status == RH_BAD_CONFIG && looks_like_a_key(path))
        return error_set(
            why, status,
            "cannot read that file, whose name looks like a key; a key itself goes in RAILHEAD_KEY");
    if (status != RH_OK)
        return status;
    if (strlen(bytes) == length)
        status = keys_parse(bytes, path, keys, why);
    else
        status = error_set(why, RH_BAD_CONFIG, "%s is not text in UTF-8" ADVICE, path);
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

/* The group root is excused, since systemd's credentials look as if it could read them. */
void keys_warn_if_exposed(const char *path, const struct logger *log)
{
    struct stat file;
    if (!path || stat(path, &file) || !S_ISREG(file.st_mode))
        return;
    if (file.st_mode & S_IROTH || (file.st_mode & S_IRGRP && file.st_gid != 0))
        log_warn(log, "other users can read the key file; run: chmod 600 %s", path);
}
