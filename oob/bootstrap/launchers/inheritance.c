#include "oob/bootstrap/launchers/inheritance.h"

#include "base/hash.h"
#include "base/text.h"
#include "config/files/file.h"
#include "config/files/key_check.h"
#include "oob/core/blob.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* It holds a hash of each NAME=VALUE that says who a process is. */
#define NOTE_VARIABLE "RH_INHERITED"

enum { HASH_TEXT = 17, GENERATIONS_MAX = 64, PROC_FILE_MAX = 4 * 1024 * 1024 };

static bool defines(const char *entry, const char *name)
{
    size_t length = strlen(name);
    return strncmp(entry, name, length) == 0 && entry[length] == '=';
}

static const char *own_entry(const char *name)
{
    for (char **entry = environ; entry && *entry; entry++)
        if (defines(*entry, name))
            return *entry;
    return NULL;
}

static const char *hash_of(const char *entry, char hash[HASH_TEXT])
{
    snprintf(hash, HASH_TEXT, "%016" PRIx64, bytes_hash(entry, strlen(entry)));
    return hash;
}

/* A hash would give away a key that a person made up. */
static bool is_worth_noting(const char *entry)
{
    static const char *const beginnings[] = {
        "RAILHEAD_JOB=",
        "RAILHEAD_RANK=",
        "RAILHEAD_SIZE=",
        "RAILHEAD_ROOT=",
        "RAILHEAD_LISTEN_FD=",
        "RAILHEAD_KEY_FILE=",
        "PMI_",
        "OMPI_COMM_WORLD_",
        "PMIX_NAMESPACE=",
        "PMIX_RANK=",
        "SLURM_JOB_ID=",
        "SLURM_STEP_",
        "SLURM_PROCID=",
        "RANK=",
        "WORLD_SIZE=",
        "MASTER_",
        "TORCHELASTIC_RUN_ID=",
        "JOB_COMPLETION_INDEX=",
    };
    for (size_t i = 0; i < COUNT_OF(beginnings); i++)
        if (strncmp(entry, beginnings[i], strlen(beginnings[i])) == 0)
            return true;
    return defines(entry, "RAILHEAD_KEY") && key_is_generated(strchr(entry, '=') + 1);
}

bool inheritance_note(void)
{
    struct text text = {0};
    char hash[HASH_TEXT];
    for (char **entry = environ; entry && *entry; entry++)
        if (is_worth_noting(*entry))
            text_add(&text, "%s%s", text.length ? "," : "", hash_of(*entry, hash));
    char *note = text_finish(&text);
    bool noted = note && setenv(NOTE_VARIABLE, note, 1) == 0;
    free(note);
    return noted;
}

bool inheritance_is_noted(void)
{
    return getenv(NOTE_VARIABLE);
}

bool inheritance_has_noted(const char *const *names)
{
    const char *note = getenv(NOTE_VARIABLE);
    char hash[HASH_TEXT];
    for (; note && *names; names++) {
        const char *entry = own_entry(*names);
        if (entry && !strstr(note, hash_of(entry, hash)))
            return false;
    }
    return note;
}

static bool read_proc(long pid, const char *file, char **bytes, size_t *length)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%ld/%s", pid, file);
    return file_read(path, PROC_FILE_MAX, bytes, length, NULL) == RH_OK;
}

/* Zero if there is none to be seen. */
static long parent_of(long pid)
{
    static const char label[] = "\nPPid:";
    size_t length;
    char *status;
    if (!read_proc(pid, "status", &status, &length))
        return 0;
    const char *line = strstr(status, label);
    long parent = line ? strtol(line + strlen(label), NULL, 10) : 0;
    free(status);
    return parent;
}

static bool has_entry(const char *entries, size_t length, const char *wanted)
{
    for (const char *entry = entries; entry < entries + length; entry += strlen(entry) + 1)
        if (strcmp(entry, wanted) == 0)
            return true;
    return false;
}

static bool has_all(const char *entries, size_t length, const char *const *names)
{
    for (; *names; names++) {
        const char *own = own_entry(*names);
        if (own && !has_entry(entries, length, own))
            return false;
    }
    return true;
}

bool inheritance_has_order(const char *const *earlier, const char *const *later)
{
    bool found = false;
    long pid = getppid();
    for (int generation = 0; pid > 0 && !found && generation < GENERATIONS_MAX; generation++) {
        size_t length;
        char *entries;
        if (read_proc(pid, "environ", &entries, &length)) {
            found = has_all(entries, length, earlier) && !has_all(entries, length, later);
            free(entries);
        }
        pid = parent_of(pid);
    }
    return found;
}
