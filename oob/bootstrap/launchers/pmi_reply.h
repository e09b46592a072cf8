/* A reply of the PMI-1 wire protocol: one line of `key=value` words, such as "cmd=get_result rc=0 value=ab".
 * Launchers differ in which words they send, and in what order. Any thread may use these. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { PMI_LINE_MAX = 2048 };

struct pmi_reply {
    char words[PMI_LINE_MAX]; /* each ends with a zero byte */
    size_t length;
};

/* False unless these bytes are one line of text, with its newline, that has a `cmd`. */
bool pmi_reply_parse(const void *bytes, size_t length, struct pmi_reply *reply);

/* The value, which lies in the reply; or NULL. */
const char *pmi_reply_get(const struct pmi_reply *reply, const char *key);
