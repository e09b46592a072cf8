#include "base/error.h"
#include "config/kind.h"
#include "config/spelling.h"

#include <string.h>

static const struct word *find_word(const struct word *words, const char *text)
{
    for (const struct word *word = words; word->text; word++)
        if (text_same_word(word->text, text))
            return word;
    return NULL;
}

static rh_status parse_word(const struct setting *setting, const char *text, int *value, rh_error *why)
{
    const struct word *word = find_word(setting->words, text);
    if (word && !word->lacking) {
        *value = word->value;
        return RH_OK;
    }
    if (word) {
        error_set(why, RH_BAD_CONFIG, "this version of Railhead lacks " QUOTED, word->text);
        return kind_advise(setting, why);
    }
    error_set(why, RH_BAD_CONFIG, QUOTED " is not known", text);
    for (word = setting->words; word->text; word++) {
        if (!word->lacking && spelling_is_close(text, word->text)) {
            error_append(why, "; did you mean %s?", word->text);
            return RH_BAD_CONFIG;
        }
    }
    return kind_advise(setting, why);
}

static const struct word *skip_lacking(const struct word *word)
{
    while (word->lacking)
        word++;
    return word;
}

static void list_words(const struct setting *setting, const char *before_last, struct text *out)
{
    const struct word *word = skip_lacking(setting->words);
    text_add(out, "%s", word->text);
    for (word = skip_lacking(word + 1); word->text; word = skip_lacking(word + 1))
        text_add(out, "%s%s", skip_lacking(word + 1)->text ? ", " : before_last, word->text);
}

/* The field is an enum, which is the size of an int but not of its type: hence memcpy(). */
static rh_status parse_choice(const struct setting *setting, const char *text, void *field, rh_error *why)
{
    int value = 0;
    rh_status status = parse_word(setting, text, &value, why);
    memcpy(field, &value, sizeof value);
    return status;
}

static void print_choice(const struct setting *setting, const void *field, struct text *out)
{
    int value;
    memcpy(&value, field, sizeof value);
    for (const struct word *word = setting->words; word->text; word++)
        if (!word->lacking && word->value == value)
            text_add(out, "%s", word->text);
}

static void describe_choice(const struct setting *setting, struct text *out)
{
    list_words(setting, " or ", out);
}

static rh_status parse_choices(const struct setting *setting, const char *text, void *field, rh_error *why)
{
    int value = 0;
    rh_status status = parse_word(setting, text, &value, why);
    *(unsigned *)field |= (unsigned)value;
    return status;
}

static void print_choices(const struct setting *setting, const void *field, struct text *out)
{
    const char *separator = "";
    text_add(out, "[");
    for (const struct word *word = setting->words; word->text; word++) {
        if (*(const unsigned *)field & (unsigned)word->value) {
            text_add(out, "%s%s", separator, word->text);
            separator = ", ";
        }
    }
    text_add(out, "]");
}

static void describe_choices(const struct setting *setting, struct text *out)
{
    text_add(out, "a list out of ");
    list_words(setting, " and ", out);
}

static rh_status parse_boolean(const struct setting *setting, const char *text, void *field, rh_error *why)
{
    static const struct word words[] = {{"true", 1, false}, {"yes", 1, false},   {"on", 1, false},
                                        {"1", 1, false},    {"false", 0, false}, {"no", 0, false},
                                        {"off", 0, false},  {"0", 0, false},     {0}};
    const struct word *word = find_word(words, text);
    if (!word) {
        error_set(why, RH_BAD_CONFIG, QUOTED " is not known", text);
        return kind_advise(setting, why);
    }
    *(bool *)field = word->value;
    return RH_OK;
}

static void print_boolean(const struct setting *setting, const void *field, struct text *out)
{
    (void)setting;
    text_add(out, "%s", *(const bool *)field ? "true" : "false");
}

static void describe_boolean(const struct setting *setting, struct text *out)
{
    (void)setting;
    text_add(out, "true or false");
}

const struct kind kind_choice = {
    .size = sizeof(int),
    .parse = parse_choice,
    .print = print_choice,
    .describe = describe_choice,
};

const struct kind kind_choices = {
    .size = sizeof(unsigned),
    .is_list = true,
    .parse = parse_choices,
    .print = print_choices,
    .describe = describe_choices,
};

const struct kind kind_boolean = {
    .size = sizeof(bool),
    .parse = parse_boolean,
    .print = print_boolean,
    .describe = describe_boolean,
};
