#include "base/error.h"
#include "config/types/suggest.h"
#include "config/types/type.h"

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
    if (word) {
        *value = word->value;
        return RH_OK;
    }
    for (word = setting->words; word->text; word++)
        if (suggest_is_close(text, word->text))
            return error_set(why, RH_BAD_CONFIG, QUOTED " is not known; did you mean %s?", text, word->text);
    return type_reject(setting, why, QUOTED " is not known", text);
}

static void list_words(const struct setting *setting, const char *before_last, struct text *out)
{
    const struct word *word = setting->words;
    text_add(out, "%s", word->text);
    for (word++; word->text; word++)
        text_add(out, "%s%s", word[1].text ? ", " : before_last, word->text);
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
        if (word->value == value)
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

static rh_status parse_ranking(const struct setting *setting, const char *text, void *field, rh_error *why)
{
    struct ranking *ranking = field;
    int value = 0;
    rh_status status = parse_word(setting, text, &value, why);
    if (status != RH_OK)
        return status;
    for (size_t i = 0; i < ranking->count; i++)
        if (ranking->items[i] == value)
            return error_set(why, RH_BAD_CONFIG, QUOTED " is in the list twice", text);
    ranking->items[ranking->count++] = value;
    return RH_OK;
}

static void print_ranking(const struct setting *setting, const void *field, struct text *out)
{
    const struct ranking *ranking = field;
    text_add(out, "%s", ranking->count == 1 ? "" : "[");
    for (size_t i = 0; i < ranking->count; i++) {
        text_add(out, "%s", i ? ", " : "");
        print_choice(setting, &ranking->items[i], out);
    }
    text_add(out, "%s", ranking->count == 1 ? "" : "]");
}

static void describe_ranking(const struct setting *setting, struct text *out)
{
    list_words(setting, " or ", out);
    text_add(out, ", or a list of these");
}

static rh_status parse_boolean(const struct setting *setting, const char *text, void *field, rh_error *why)
{
    static const struct word words[] = {{"true", 1}, {"yes", 1}, {"on", 1}, {"1", 1}, {"false", 0},
                                        {"no", 0},   {"off", 0}, {"0", 0},  {0}};
    const struct word *word = find_word(words, text);
    if (!word)
        return type_reject(setting, why, QUOTED " is not known", text);
    *(bool *)field = word->value;
    return RH_OK;
}

static void print_boolean(const struct setting *setting, const void *field, struct text *out)
{
    (void)setting;
    text_add(out, "%s", *(const bool *)field ? "true" : "false");
}

const struct type type_boolean = {sizeof(bool), parse_boolean, print_boolean, .syntax = "true or false"};
const struct type type_choice = {sizeof(int), parse_choice, print_choice, .describe = describe_choice};
const struct type type_choices = {sizeof(unsigned), parse_choices, print_choices,
                                  .describe = describe_choices, .is_list = true};
const struct type type_ranking = {sizeof(struct ranking), parse_ranking, print_ranking,
                                  .describe = describe_ranking, .is_list = true};
