/* A line of a host file is a host, perhaps its slots, and then words of the form key=value. The lines that
 * SGE and LSF write are told apart by their shape. "#" starts a comment. */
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

/* A word lies within a line, and is empty at the line's end. */
struct line_word {
    const char *start;
    size_t length;
};

static struct line_word word_at(const char *text)
{
    text += strspn(text, BLANKS);
    return (struct line_word){text, strcspn(text, BLANKS)};
}

static struct line_word word_after(struct line_word word)
{
    return word_at(word.start + word.length);
}

static bool is_number(struct line_word word)
{
    return hosts_is_number(word.start, word.length);
}

/* SGE writes "host 2 queue@host processors". Only the first two words matter. */
static void cut_off_sge_queue(char *line)
{
    struct line_word host = word_at(line);
    struct line_word slots = word_after(host);
    struct line_word queue = word_after(slots);
    struct line_word processors = word_after(queue);
    const char *at = memchr(queue.start, '@', queue.length);
    if (!is_number(slots) || !at || strchr(line, '=') || word_after(processors).length)
        return;
    size_t length = strcspn(host.start, "." BLANKS);
    bool is_same_host = strcspn(at + 1, "." BLANKS) == length && strncmp(at + 1, host.start, length) == 0;
    if (is_same_host || (processors.length && !is_number(processors)))
        line[queue.start - line] = '\0';
}

/* LSB_MCPU_HOSTS is like "a 2 b 4". */
static bool has_only_pairs(const char *line)
{
    for (struct line_word host = word_at(line); host.length; host = word_after(word_after(host)))
        if (is_number(host) || !is_number(word_after(host)))
            return false;
    return true;
}

/* LSB_HOSTS is like "a a b". Without a repeat, the words could be anything, such as a line of /etc/hosts. */
static bool has_repeated_names(const char *line)
{
    bool repeats = false;
    for (struct line_word host = word_at(line); host.length; host = word_after(host)) {
        struct line_word next = word_after(host);
        if (is_number(host))
            return false;
        repeats |= next.length == host.length && memcmp(next.start, host.start, host.length) == 0;
    }
    return repeats;
}

static rh_status read_line(struct hosts *hosts, char *rest, rh_error *why)
{
    rest[strcspn(rest, "#")] = '\0';
    cut_off_sge_queue(rest);
    struct host_attributes attributes = {0};
    if (!strpbrk(rest, "=,") && (has_only_pairs(rest) || has_repeated_names(rest)))
        return hosts_add(hosts, rest, attributes, why);
    const char *host = take_word(&rest);
    if (is_number(word_at(rest))) {
        rh_status status = take_attribute(&attributes, "slots", take_word(&rest), why);
        if (status != RH_OK)
            return status;
    }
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
