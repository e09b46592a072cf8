#include "config/print.h"

#include "config/kind.h"
#include "config/origin.h"

static void add_origin(const struct origin *origin, struct text *out)
{
    if (origin->layer == LAYER_DEFAULT)
        return;
    char source[RH_DIAGNOSIS_MAX];
    text_copy(source, sizeof source, origin->source);
    text_defuse(source);
    text_add(out, "  # from %s", source);
    if (origin->line)
        text_add(out, ":%zu", origin->line);
}

char *print_settings(const struct settings *settings, bool with_origins)
{
    struct text out = {0};
    table_for_each (row) {
        char section[SETTING_NAME_MAX];
        setting_section(row, section);
        if (*section && table_find_section(section) == row)
            text_add(&out, "%s:\n", section);
        text_add(&out, "%s", *section ? "  " : "");
        if (row->kind->print) {
            text_add(&out, "%s: ", setting_key(row));
            row->kind->print(row, setting_field(row, settings), &out);
        } else {
            text_add(&out, "# %s is never shown", setting_key(row));
        }
        if (with_origins)
            add_origin(origin_of(settings, row, ORIGIN_WHOLE), &out);
        text_add(&out, "\n");
    }
    return text_finish(&out);
}

char *print_reference(void)
{
    struct text out = {0};
    text_add(&out, "| setting | default | values | meaning |\n|---|---|---|---|\n");
    table_for_each (row) {
        text_add(&out, "| `%s` | ", row->name);
        if (row->fallback)
            text_add(&out, "`%s` ", row->fallback);
        text_add(&out, "| ");
        row->kind->describe(row, &out);
        text_add(&out, " | %s |\n", row->help);
    }
    return text_finish(&out);
}
