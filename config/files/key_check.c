#include "config/files/key_check.h"

#include "base/text.h"
#include "config/files/key_file.h"

#include <fnmatch.h>
#include <string.h>

#define DIGITS "0123456789"
#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define SMALL_LETTERS "abcdefghijklmnopqrstuvwxyz"
#define NAME_LETTERS CAPITALS SMALL_LETTERS DIGITS "_"

#define PLACEHOLDER "a placeholder that nothing has replaced"
#define ASSIGNMENT "a line of settings or variables"
#define TITLE "a title or a remark"

enum { HEX_LEAST = 16, BASE64_LEAST = 22, RULE_LEAST = 3 };

/* These globs ignore case. They are narrow enough to let passwords of random symbols through. */
/* clang-format off */
static const struct {
    const char *what;
    const char *const *globs;
} forms[] = {
    {"part of a PEM, SSH or PGP file", (const char *const[]){"*----BEGIN *", "*----END *", "---- BEGIN *",
        "ssh-* AAAA*", "ecdsa-sha2-* AAAA*", "sk-* AAAA*", "PuTTY-User-Key-File-*", NULL}},
    {"JSON or the heading of a section", (const char *const[]){"{\"*\"*:*", "{ *\"*", "*\": *", "\\[*]",
        NULL}},
    {PLACEHOLDER, (const char *const[]){"${*}", "*${[a-z_][a-z0-9_][a-z0-9_]*}*", "$(*)",
        "*$([a-z_][a-z0-9_][a-z0-9_]*)*", "$\\[*]", "$env:*", "*{{*}}*", "*{%*%}*", "*<%*%>*", "((*))",
        "[#%@]{*}*", "%(*)s", "{*}", "<*>", "`*`", "__*__", "*change[-_ ]me*", "*changeme*",
        "*replace[-_ ]me*", "*replace[-_ ]with*", "*placeholder*", "*key[-_ ]here*", "*goes[-_ ]here*",
        NULL}},
    {"a reference to a secret that nothing has looked up", (const char *const[]){"!env *", "!ref *",
        "!secret *", "!vault*", "env:*", "file:*", "vault:*", "op://*", "arn:aws*", "ref+*://*", "ENC\\[*",
        "$ANSIBLE_VAULT;*", "projects/*/secrets/*", "version https://git-lfs*", NULL}},
    {"a path, which belongs in key_file", (const char *const[]){"*.key", "*.pem", "~/*", "./*", "../*",
        "/etc/*", "/home/*", "/run/*", "/var/*", "*/railhead/key", NULL}},
    {"a comment", (const char *const[]){"# *", "// *", "; *", "-- *", "/\\* *", "<!--*", "```*", NULL}},
    {"a message of `railhead keygen --install`", (const char *const[]){"Installed a new key in /*",
        "Keeping the key in /*", NULL}},
    {ASSIGNMENT, (const char *const[]){"RAILHEAD_*=*", "export *=*", "set *=*", NULL}},
    {TITLE, (const char *const[]){"* *:", NULL}},
};
/* clang-format on */

static bool matches(const char *glob, const char *text)
{
    return fnmatch(glob, text, FNM_CASEFOLD) == 0;
}

static size_t count_of(const char *letters, const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += strchr(letters, *text) != NULL;
    return count;
}

/* A UUID counts, with or without its braces. */
static bool is_hex(const char *text)
{
    size_t digits = count_of(DIGITS "abcdefABCDEF", text);
    return digits >= HEX_LEAST && digits + count_of("-{}", text) == strlen(text);
}

/* Words have few capitals, or few small letters. So does one short key in fifty, which passes if its
 * length and alphabet are exactly those of base64. */
static bool is_base64(const char *text)
{
    size_t length = strspn(text, NAME_LETTERS "+/-");
    size_t rarer = MIN(count_of(CAPITALS, text), count_of(SMALL_LETTERS, text));
    bool is_exact = strlen(text) % 4 == 0 && !strpbrk(text, "_-") && *text != '/';
    return length >= BASE64_LEAST && !text[length + strspn(text + length, "=")] &&
           rarer > (is_exact ? 1 : length / 6);
}

bool key_is_generated(const char *text)
{
    return is_hex(text) || is_base64(text);
}

static bool has_secret_word(const char *name, size_t length)
{
    static const char *const words[] = {"key", "secret", "token", "password", "passphrase"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        const char *found = strcasestr(name, words[i]);
        if (found && found < name + length)
            return true;
    }
    return false;
}

/* Returns the length of NAME in "NAME=...", "NAME = ..." or "NAME: ...", and otherwise zero. */
static size_t assigned_name_length(const char *text)
{
    size_t length = strspn(text, NAME_LETTERS ".-");
    const char *sign = text + length + strspn(text + length, " ");
    return *sign == '=' || (*sign == ':' && (!sign[1] || sign[1] == ' ')) ? length : 0;
}

/* Recognises JOB_KEY, $JOB_KEY, train-$JOB_KEY, $job_key, %JOB_KEY% and @JOB_KEY@. */
static bool names_a_variable(const char *text)
{
    size_t length = strlen(text);
    if (strspn(text, CAPITALS DIGITS "_") == length)
        return strchr(text, '_') && has_secret_word(text, length);
    const char *sign = strpbrk(text, "$%@");
    if (!sign)
        return false;
    const char *name = sign + 1;
    size_t name_length = strspn(name, NAME_LETTERS);
    bool is_closed = *sign == '$' || name[name_length] == *sign;
    bool is_all = sign == text && !name[name_length + (*sign != '$')];
    bool is_usual = strspn(name, CAPITALS DIGITS "_") == name_length || memchr(name, '_', name_length);
    return is_closed && is_usual && (is_all || has_secret_word(name, name_length));
}

static const char *form_of(const char *text)
{
    if (key_is_generated(text))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        for (const char *const *glob = forms[i].globs; *glob; glob++)
            if (matches(*glob, text))
                return forms[i].what;
    if (names_a_variable(text))
        return PLACEHOLDER;
    if (has_secret_word(text, assigned_name_length(text)))
        return ASSIGNMENT;
    return strspn(text, "=-*#_~. ") == strlen(text) && strlen(text) >= RULE_LEAST ? "a ruled line" : NULL;
}

/* Quotes that no shell has removed are ignored. */
const char *key_mistaken_for(const char *text)
{
    char bare[KEY_LENGTH_MAX + 1];
    size_t length = strlen(text);
    bool is_quoted = length > 1 && strchr("\"'", *text) && text[length - 1] == *text;
    text_copy(bare, MIN(is_quoted ? length - 1 : length + 1, sizeof bare), text + is_quoted);
    const char *what = form_of(bare);
    explicit_bzero(bare, sizeof bare);
    return what;
}

static bool has_comment(const char *line)
{
    size_t digits = strspn(line, DIGITS "abcdef");
    return digits >= HEX_LEAST && matches(" *#*", line + digits);
}

const char *key_line_mistaken_for(const char *line)
{
    return has_comment(line) ? "a key with a comment after it" : key_mistaken_for(line);
}
