#include "cli/check/paths/settings_diff.h"

#include "config/table.h"

#include <stdlib.h>
#include <string.h>

enum { VALUES_SHOWN = 4, VALUE_SHOWN_MAX = 100 };

static bool is_per_rank(const struct setting *setting)
{
    static const char *const names[] = {"rank",     "listen_fd", "root",
                                        "key_file", "uri_file",  "network.advertise"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(setting->name, names[i]) == 0)
            return true;
    return !setting->type->print || strncmp(setting->name, "launch.", strlen("launch.")) == 0;
}

char *settings_diff_own(void)
{
    struct text text = {0};
    text_add(&text, "version: %s\n", rh_version());
    struct settings settings;
    if (settings_load(&settings, NULL, NULL) != RH_OK)
        return text_finish(&text);
    setting_for_each (row) {
        if (is_per_rank(row))
            continue;
        text_add(&text, "%s: ", row->name);
        row->type->print(row, setting_field(row, &settings), &text);
        text_add(&text, "\n");
    }
    settings_free(&settings);
    return text_finish(&text);
}

/* A group is the ranks that have the same value for a setting. */
struct value_group {
    const char *value; /* It ends at a newline. */
    int first;
    int count;
};

static const char *next_line(const char *line)
{
    const char *end = strchrnul(line, '\n');
    return *end ? end + 1 : end;
}

/* `name` includes the colon and the space. */
static const char *value_in(const char *settings, const char *name, size_t length)
{
    for (const char *line = settings; *line; line = next_line(line))
        if (strncmp(line, name, length) == 0)
            return line + length;
    return "unknown\n";
}

static void describe(const struct path_check *check, const struct value_group *group, struct text *lines)
{
    text_add(lines, "%.*s on rank %d (%s)", (int)MIN(strcspn(group->value, "\n"), (size_t)VALUE_SHOWN_MAX),
             group->value, group->first, check->ranks[group->first].host);
    if (group->count > 1)
        text_add(lines, " and %d more", group->count - 1);
}

static void compare(const struct path_check *check, const char *name, size_t length, struct text *lines)
{
    struct value_group groups[VALUES_SHOWN + 1] = {0}; /* The last takes all further values. */
    for (int rank = 0; rank < rh_size(check->rh); rank++) {
        const char *value = value_in(check->settings[rank], name, length);
        struct value_group *group = groups;
        while (group < &groups[VALUES_SHOWN] && group->count &&
               strncmp(group->value, value, strcspn(value, "\n") + 1) != 0)
            group++;
        if (group->count++ == 0)
            *group = (struct value_group){value, rank, 1};
    }
    if (!groups[1].count)
        return;
    text_add(lines, "%.*s", (int)length, name);
    for (int i = 0; i < VALUES_SHOWN && groups[i].count; i++) {
        text_add(lines, "%s", i ? "; " : "");
        describe(check, &groups[i], lines);
    }
    if (groups[VALUES_SHOWN].count)
        text_add(lines, "; others on %d more", groups[VALUES_SHOWN].count);
    text_add(lines, "\n");
}

void settings_diff_compare(const struct path_check *check, struct text *lines)
{
    for (const char *line = check->settings[0]; *line; line = next_line(line))
        compare(check, line, strcspn(line, " ") + 1, lines);
}
