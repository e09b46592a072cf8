#include "config/files/file.h"

#include "base/compiler.h"
#include "base/error.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Returns 0 or an errno value. */
static int read_all(int fd, size_t limit, char **bytes, size_t *length)
{
    for (size_t capacity = 0; *length <= limit;) {
        if (*length == capacity) {
            capacity = MIN(MAX(2 * capacity, 16384), limit + 1);
            char *larger = realloc(*bytes, capacity);
            if (!larger)
                return ENOMEM;
            *bytes = larger;
        }
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, *bytes + *length, capacity - *length));
        if (got < 0)
            return errno;
        if (got == 0) {
            (*bytes)[*length] = '\0';
            return 0;
        }
        *length += (size_t)got;
    }
    return EFBIG;
}

static rh_status read_file(const char *path, size_t limit, char **bytes, size_t *length, struct stat *file,
                           rh_error *why)
{
    *bytes = NULL;
    *length = 0;
    int fd = (int)TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY));
    int number = fd < 0 || (file && fstat(fd, file) != 0) ? errno : read_all(fd, limit, bytes, length);
    if (fd >= 0)
        close(fd);
    if (!number)
        return RH_OK;

    free(*bytes);
    *bytes = NULL;
    if (number == ENOMEM)
        return error_no_memory(why);
    if (number == EFBIG)
        return error_set(why, RH_BAD_CONFIG, "%s is larger than the limit of %zu KiB", path, limit / 1024);
    return error_set(why, RH_BAD_CONFIG, "cannot read %s: %s", path, errno_text(number));
}

rh_status file_read(const char *path, size_t limit, char **bytes, size_t *length, rh_error *why)
{
    return read_file(path, limit, bytes, length, NULL, why);
}

/* Files that were concatenated may each have brought a mark, so any line can begin with one. */
void file_remove_byte_order_marks(char *text)
{
    char *to = text;
    for (const char *from = text; *from;) {
        if ((to == text || strchr("\r\n", to[-1])) &&
            !strncmp(from, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
            from += strlen(BYTE_ORDER_MARK);
        else
            *to++ = *from++;
    }
    explicit_bzero(to, strlen(to));
}

rh_status file_read_text(const char *path, size_t limit, char **text, struct stat *file, rh_error *why)
{
    size_t length;
    rh_status status = read_file(path, limit, text, &length, file, why);
    if (!*text)
        return status;
    if (strlen(*text) == length) {
        file_remove_byte_order_marks(*text);
        return RH_OK;
    }
    explicit_bzero(*text, length); /* It may be a key. */
    free(*text);
    *text = NULL;
    return error_set(why, RH_BAD_CONFIG, "%s is not text in UTF-8", path);
}

char *file_next_line(char **rest)
{
    char *line = *rest;
    char *end = line + strcspn(line, "\r\n");
    *rest = end + (end[0] != '\0') + (end[0] == '\r' && end[1] == '\n');
    *end = '\0';
    return line;
}

static rh_status add_folder(struct text *text, const char *beside, rh_error *why)
{
    if (beside[0] != '/') {
        char working[PATH_MAX];
        if (!getcwd(working, sizeof working))
            return error_set_errno(why, errno, "cannot find the working directory");
        text_add(text, "%s/", strcmp(working, "/") == 0 ? "" : working);
    }
    const char *slash = strrchr(beside, '/');
    text_add(text, "%.*s", slash ? (int)(slash + 1 - beside) : 0, beside);
    return RH_OK;
}

rh_status file_resolve(const char *path, const char *beside, char **absolute, rh_error *why)
{
    struct text text = {0};
    if (path[0] != '/') {
        rh_status status = add_folder(&text, beside ? beside : "", why);
        if (status != RH_OK)
            return status;
    }
    text_add(&text, "%s", path);
    *absolute = text_finish(&text);
    return *absolute ? RH_OK : error_no_memory(why);
}
