/* A line of a host file is a host, and then words of the form key=value. "#" starts a comment. */
#include "base/error.h"
#include "base/text.h"
#include "cli/run/job/hosts.h"
#include "config/files/file.h"

#include <string.h>

#define BLANKS " \t"

static bool is_among(const char *word, const char *const *words)
{
    while (*words && !text_same_word(word, *words))
        words++;
    return *words != NULL;
}

static rh_status take_attribute(struct host_attributes *attributes, const char *key, const char *value,
                                rh_error *why)
{
    static const char *const slots[] = {"slots", "count", "cpu", NULL};
    static const char *const limit[] = {"max_slots", "max-slots", "slots_max", "slots-max", NULL};
    static const char *const user[] = {"user", "username", "user_name", "user-name", NULL};
    static const char *const needless[] = {"ifhn", "binding", NULL}; /* Only Hydra uses these. */
    if (is_among(key, slots))
        return hosts_read_slots(value, strlen(value), &attributes->slots, why);
    if (is_among(key, limit))
        return hosts_read_slots(value, strlen(value), &attributes->limit, why);
    if (is_among(key, user))
        attributes->user = value;
    else if (text_same_word(key, "port"))
        return error_set(why, RH_BAD_CONFIG,
                         "port= is not taken here; give the host a Port in ~/.ssh/config");
    else if (!is_among(key, needless))
        return error_set(why, RH_BAD_CONFIG,
                         "\"%.100s\" is not known; write slots=, max_slots= or user=", key);
    return RH_OK;
}

/* Cuts off the word at `*rest`, and moves on to what follows it. */
static char *take_word(char **rest)
{
    char *word = *rest + strspn(*rest, BLANKS);
    *rest = word + strcspn(word, BLANKS);
    if (**rest)
        *(*rest)++ = '\0';
    return word;
}

static rh_status read_line(struct hosts *hosts, char *rest, rh_error *why)
{
    rest[strcspn(rest, "#")] = '\0';
    const char *host = take_word(&rest);
    struct host_attributes attributes = {0};
    while (rest[strspn(rest, BLANKS)]) {
        char *before = strsep(&rest, "=");
        const char *key = take_word(&before);
        if (!rest || before[strspn(before, BLANKS)])
            return error_set(why, RH_BAD_CONFIG,
                             "\"%.100s\" cannot follow a host; write one host a line, like node1 slots=4",
                             key);
        rh_status status = take_attribute(&attributes, key, take_word(&rest), why);
        if (status != RH_OK)
            return status;
    }
    return hosts_add(hosts, host, attributes, why);
}

rh_status hosts_add_file(struct hosts *hosts, char *text, const char *path, rh_error *why)
{
    for (int number = 1; *text; number++) {
        rh_error fault;
        if (read_line(hosts, file_next_line(&text), &fault) != RH_OK)
            return error_set(why, fault.status, "%s:%d: %s", path, number, fault.message);
    }
    return hosts->count ? RH_OK : error_set(why, RH_BAD_CONFIG, "%s names no host", path);
}
