#include "cli/status/attempts.h"

#include "base/compiler.h"
#include "base/text.h"

#include <string.h>

/* An address may hold one space, as in "udp 10.0.0.1:7000". */
bool attempts_next(const char **text, struct attempt_line *line)
{
    while (*(*text += strspn(*text, " \n"))) {
        size_t length = strcspn(*text, "\n");
        text_copy(line->address, MIN(length + 1, sizeof line->address), *text);
        *text += length;
        char *gap = strstr(line->address, "  ");
        if (!gap)
            continue;
        text_copy(line->outcome, sizeof line->outcome, gap + strspn(gap, " "));
        *gap = '\0';
        return true;
    }
    return false;
}
