#include "config/types/type.h"

#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void type_clear(const struct setting *setting, void *field)
{
    if (setting->type->clear)
        setting->type->clear(setting, field);
    else
        memset(field, 0, setting->size);
}

void type_describe(const struct setting *setting, struct text *out)
{
    if (setting->type->describe)
        setting->type->describe(setting, out);
    else
        text_add(out, "%s", setting->type->syntax);
}

rh_status type_reject(const struct setting *setting, rh_error *why, const char *format, ...)
{
    char problem[RH_DIAGNOSIS_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    error_set(why, RH_BAD_CONFIG, "%s", problem);

    struct text text = {0};
    type_describe(setting, &text);
    char *advice = text_finish(&text);
    if (advice)
        error_append(why, "; write %s", advice);
    free(advice);
    return RH_BAD_CONFIG;
}

const struct string_list *type_strings(const struct setting *setting, const void *field)
{
    return setting->type->is_list && !setting->words ? field : NULL;
}
