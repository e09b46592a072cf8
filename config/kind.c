#include "config/kind.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

void kind_clear(const struct setting *setting, void *field)
{
    if (setting->kind->clear)
        setting->kind->clear(setting, field);
    else
        memset(field, 0, setting->size);
}

rh_status kind_advise(const struct setting *setting, rh_error *why)
{
    struct text text = {0};
    setting->kind->describe(setting, &text);
    char *advice = text_finish(&text);
    if (advice)
        error_append(why, "; write %s", advice);
    free(advice);
    return RH_BAD_CONFIG;
}

const struct string_list *kind_strings(const struct setting *setting, const void *field)
{
    return setting->kind->is_list && !setting->words ? field : NULL;
}
