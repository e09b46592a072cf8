#include "oob/bootstrap/launchers/pmi_reply.h"

#include <string.h>

bool pmi_reply_parse(const void *bytes, size_t length, struct pmi_reply *reply)
{
    const unsigned char *line = bytes;
    reply->length = 0;
    if (!length || length > PMI_LINE_MAX || line[length - 1] != '\n')
        return false;
    for (size_t i = 0; i + 1 < length; i++) {
        if (line[i] < ' ')
            return false;
        reply->words[i] = (char)(line[i] == ' ' ? '\0' : line[i]);
    }
    reply->words[length - 1] = '\0';
    reply->length = length;
    return pmi_reply_get(reply, "cmd") != NULL;
}

const char *pmi_reply_get(const struct pmi_reply *reply, const char *key)
{
    size_t length = strlen(key);
    for (const char *word = reply->words; word < reply->words + reply->length; word += strlen(word) + 1)
        if (!strncmp(word, key, length) && word[length] == '=')
            return word + length + 1;
    return NULL;
}
