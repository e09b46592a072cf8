/* The journal is a rollback journal, so the file alone holds all that was acknowledged. It stays between
 * transactions, so that on a full disk there is still room to remove values. */
#include "cli/serve/state_file.h"

#include "base/cursor.h"
#include "base/error.h"
#include "base/random.h"
#include "cli/serve/state_path.h"
#include "cli/ui/command.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <openssl/evp.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define APPLICATION_ID 1380470355 /* "RHNS" */
#define FORMAT_VERSION 1
#define TEXT_OF(number) #number
#define NUMBER(macro) TEXT_OF(macro)

/* This row holds the directory's id, and the revision of the last transaction. */
#define HEAD_KEY "head"

enum { ID_BYTES = 8, SERVERS_WITHOUT_PORT_MAX = 100 };

struct state_file {
    char *path;
    sqlite3 *database;
    sqlite3_stmt *put;
    sqlite3_stmt *remove;
    EVP_MD *sha256;
    EVP_MD_CTX *digest;
    uint8_t id[ID_BYTES];
};

static rh_status refuse_damaged(const struct state_file *file, const char *finding, rh_error *why)
{
    return error_set(
        why, RH_INVALID,
        "%s is damaged (%.200s), and was left as it is. Restore it from a backup, or move it away "
        "to start with no values",
        file->path, finding);
}

static rh_status fail(const struct state_file *file, rh_error *why)
{
    int code = sqlite3_errcode(file->database);
    int number = sqlite3_system_errno(file->database);
    if (code == SQLITE_BUSY)
        return error_set(why, RH_BUSY, "another server is using %s; give each its own serve.state_file",
                         file->path);
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR)
        return refuse_damaged(file, sqlite3_errmsg(file->database), why);
    bool has_number = number && (code == SQLITE_IOERR || code == SQLITE_CANTOPEN);
    return error_set(why, RH_SYSTEM, "%s, in %s",
                     has_number ? errno_text(number) : sqlite3_errmsg(file->database), file->path);
}

static rh_status execute(const struct state_file *file, const char *statements, rh_error *why)
{
    return sqlite3_exec(file->database, statements, NULL, NULL, NULL) == SQLITE_OK ? RH_OK : fail(file, why);
}

/* SQLite checks the file's structure, but not the bytes in a row. */
static sqlite3_int64 checksum_of(const struct state_file *file, const struct store_write *row,
                                 uint64_t revision)
{
    uint8_t bytes[EVP_MAX_MD_SIZE];
    struct cursor cursor = cursor_over(bytes, sizeof bytes);
    cursor_put(&cursor, revision, sizeof revision);
    if (!EVP_DigestInit_ex(file->digest, file->sha256, NULL) ||
        !EVP_DigestUpdate(file->digest, bytes, sizeof revision) ||
        !EVP_DigestUpdate(file->digest, row->key, strlen(row->key) + 1) ||
        !EVP_DigestUpdate(file->digest, row->record->data, row->record->len) ||
        !EVP_DigestFinal_ex(file->digest, bytes, NULL))
        command_require_memory(NULL);
    cursor = cursor_over(bytes, sizeof bytes);
    return (sqlite3_int64)(cursor_get(&cursor, sizeof(uint64_t)) >> 1);
}

/* ---- Writing ---- */

static rh_status write_row(const struct state_file *file, const struct store_write *row, uint64_t revision,
                           rh_error *why)
{
    sqlite3_stmt *statement = row->record ? file->put : file->remove;
    sqlite3_bind_blob(statement, 1, row->key, (int)strlen(row->key), SQLITE_STATIC);
    if (row->record) {
        sqlite3_bind_int64(statement, 2, (sqlite3_int64)revision);
        sqlite3_bind_int64(statement, 3, checksum_of(file, row, revision));
        sqlite3_bind_blob(statement, 4, row->record->data, (int)row->record->len, SQLITE_STATIC);
    }
    rh_status status = sqlite3_step(statement) == SQLITE_DONE ? RH_OK : fail(file, why);
    sqlite3_reset(statement);
    return status;
}

rh_status state_file_write(struct state_file *file, const struct store_transaction *transaction,
                           uint64_t revision, rh_error *why)
{
    struct store_write head = {HEAD_KEY, &(ProtobufCBinaryData){sizeof file->id, file->id}};
    rh_status status = execute(file, "BEGIN", why);
    for (size_t i = 0; i <= transaction->write_count && status == RH_OK; i++)
        status =
            write_row(file, i < transaction->write_count ? &transaction->writes[i] : &head, revision, why);
    if (status == RH_OK)
        status = execute(file, "COMMIT", why);
    if (!sqlite3_get_autocommit(file->database))
        execute(file, "ROLLBACK", NULL);
    return status;
}

/* ---- Reading ---- */

static bool take_row(struct state_file *file, sqlite3_stmt *rows, struct store *store,
                     uint64_t *head_revision)
{
    const char *key = (const char *)sqlite3_column_text(rows, 0);
    uint64_t revision = (uint64_t)sqlite3_column_int64(rows, 1);
    ProtobufCBinaryData record = {.data = (uint8_t *)sqlite3_column_blob(rows, 3)};
    record.len = (size_t)sqlite3_column_bytes(rows, 3);
    struct store_write row = {key, &record};
    if (!key || sqlite3_column_int64(rows, 2) != checksum_of(file, &row, revision))
        return false;
    if (strcmp(key, HEAD_KEY) != 0)
        return store_report(store, &row, revision);
    if (record.len != sizeof file->id)
        return false;
    memcpy(file->id, record.data, sizeof file->id);
    *head_revision = revision;
    return true;
}

static rh_status prepare_to_write(struct state_file *file, rh_error *why)
{
    if (sqlite3_prepare_v2(file->database, "REPLACE INTO records VALUES (?, ?, ?, ?)", -1, &file->put,
                           NULL) ||
        sqlite3_prepare_v2(file->database, "DELETE FROM records WHERE key = ?", -1, &file->remove, NULL))
        return fail(file, why);
    return execute(
        file, "PRAGMA journal_mode = PERSIST; PRAGMA synchronous = FULL; PRAGMA cache_size = -16384", why);
}

rh_status state_file_read(struct state_file *file, struct store *store, uint64_t *id, uint64_t *revision,
                          rh_error *why)
{
    sqlite3_stmt *rows;
    if (sqlite3_prepare_v2(file->database, "SELECT key, revision, checksum, record FROM records", -1, &rows,
                           NULL))
        return fail(file, why);
    *revision = 0;
    int result;
    while ((result = sqlite3_step(rows)) == SQLITE_ROW && take_row(file, rows, store, revision))
        continue;
    rh_status status = result == SQLITE_ROW    ? refuse_damaged(file, "a record fails its check", why)
                       : result != SQLITE_DONE ? fail(file, why)
                       : !*revision            ? refuse_damaged(file, "its first record is missing", why)
                                               : RH_OK;
    sqlite3_finalize(rows);
    struct cursor cursor = cursor_over(file->id, sizeof file->id);
    *id = cursor_get(&cursor, sizeof file->id) | 1;
    if (status == RH_OK && chmod(file->path, S_IRUSR | S_IWUSR))
        return error_set_errno(why, errno, "cannot make %s private", file->path);
    return status == RH_OK ? prepare_to_write(file, why) : status;
}

/* ---- Opening ---- */

static void disconnect(struct state_file *file)
{
    sqlite3_finalize(file->put);
    sqlite3_finalize(file->remove);
    sqlite3_close(file->database);
    file->put = file->remove = NULL;
    file->database = NULL;
}

static rh_status connect_to(struct state_file *file, const char *path, rh_error *why)
{
    if (sqlite3_open_v2(path, &file->database, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK)
        return fail(file, why);
    if (sqlite3_db_readonly(file->database, "main"))
        return error_set_errno(why, EACCES, "cannot write to %s", path);
    return execute(file, "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK", why);
}

static rh_status fill_new(struct state_file *file, const char *draft, rh_error *why)
{
    if (!random_fill(file->id, sizeof file->id))
        return error_set_errno(why, errno, "cannot get random numbers");
    rh_status status = connect_to(file, draft, why);
    if (status == RH_OK)
        status = execute(file,
                         "PRAGMA application_id = " NUMBER(
                             APPLICATION_ID) ";"
                                             "PRAGMA user_version = " NUMBER(
                                                 FORMAT_VERSION) ";"
                                                                 "CREATE TABLE records (key BLOB PRIMARY "
                                                                 "KEY, revision INTEGER NOT NULL,"
                                                                 " checksum INTEGER NOT NULL, record BLOB "
                                                                 "NOT NULL) WITHOUT ROWID",
                         why);
    if (status == RH_OK)
        status = prepare_to_write(file, why);
    if (status == RH_OK)
        status = state_file_write(file, &(struct store_transaction){0}, 1, why);
    disconnect(file);
    return status;
}

static void remove_with_suffix(const char *path, const char *suffix)
{
    char *name = command_format("%s%s", path, suffix);
    unlink(name);
    free(name);
}

/* It appears whole or not at all, so an empty file can only be a damaged one. The journal of a file that was
 * moved away must not be played into it. */
static rh_status create(struct state_file *file, int folder, rh_error *why)
{
    char *draft = command_format("%s-new", file->path);
    unlink(draft);
    remove_with_suffix(draft, "-journal");
    int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    rh_status status = fd < 0 || close(fd) ? error_set_errno(why, errno, "cannot make %s", file->path)
                                           : fill_new(file, draft, why);
    remove_with_suffix(draft, "-journal");
    remove_with_suffix(file->path, "-journal");
    if (status == RH_OK && (rename(draft, file->path) || fsync(folder)))
        status = error_set_errno(why, errno, "cannot make %s", file->path);
    unlink(draft);
    free(draft);
    return status;
}

static rh_status create_if_missing(struct state_file *file, rh_error *why)
{
    char *copy = command_format("%s", file->path);
    const char *name = dirname(copy);
    int folder = open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    rh_status status = folder < 0 ? error_set_errno(why, errno, "cannot open the folder %s", name) : RH_OK;
    free(copy);
    if (status != RH_OK)
        return status;
    flock(folder, LOCK_EX);
    struct stat facts;
    if (lstat(file->path, &facts) && errno == ENOENT)
        status = create(file, folder, why);
    close(folder);
    return status;
}

/* Gives the first column of a query's first row. */
static rh_status query(const struct state_file *file, const char *statement, char answer[256], rh_error *why)
{
    sqlite3_stmt *rows;
    if (sqlite3_prepare_v2(file->database, statement, -1, &rows, NULL))
        return fail(file, why);
    rh_status status = sqlite3_step(rows) == SQLITE_ROW ? RH_OK : fail(file, why);
    snprintf(answer, 256, "%s", status == RH_OK ? (const char *)sqlite3_column_text(rows, 0) : "");
    sqlite3_finalize(rows);
    return status;
}

static rh_status check(const struct state_file *file, rh_error *why)
{
    char answer[256];
    rh_status status = query(file, "PRAGMA application_id", answer, why);
    if (status == RH_OK && strcmp(answer, NUMBER(APPLICATION_ID)) != 0)
        return refuse_damaged(file, "it is not a server's state file", why);
    if (status == RH_OK)
        status = query(file, "PRAGMA user_version", answer, why);
    if (status == RH_OK && strcmp(answer, NUMBER(FORMAT_VERSION)) != 0)
        return error_set(why, RH_INVALID, "%s has format version %s, and Railhead %s reads version %d",
                         file->path, answer, RH_VERSION, FORMAT_VERSION);
    if (status == RH_OK)
        status = query(file, "PRAGMA integrity_check(1)", answer, why);
    if (status == RH_OK && strcmp(answer, "ok") != 0)
        return refuse_damaged(file, strrchr(answer, '\n') ? strrchr(answer, '\n') + 1 : answer, why);
    return status;
}

static rh_status open_path(struct state_file *file, rh_error *why)
{
    rh_status status = create_if_missing(file, why);
    if (status == RH_OK)
        status = connect_to(file, file->path, why);
    return status == RH_OK ? check(file, why) : status;
}

/* Servers that have no port of their own take the first file that is free. */
rh_status state_file_open(const struct settings *settings, int port, struct state_file **opened,
                          rh_error *why)
{
    struct state_file *file = command_allocate(1, sizeof *file);
    file->sha256 = command_require_memory(EVP_MD_fetch(NULL, "SHA256", NULL));
    file->digest = command_require_memory(EVP_MD_CTX_new());
    int tries = port || settings->serve.state_file ? 1 : SERVERS_WITHOUT_PORT_MAX;
    rh_status status = RH_BUSY;
    for (int index = 0; index < tries && status == RH_BUSY; index++) {
        disconnect(file);
        free(file->path);
        status = state_path(settings, port, index, &file->path, why);
        if (status == RH_OK)
            status = open_path(file, why);
    }
    if (status != RH_OK)
        state_file_close(file);
    *opened = status == RH_OK ? file : NULL;
    return status == RH_OK ? error_clear(why) : status;
}

void state_file_close(struct state_file *file)
{
    disconnect(file);
    EVP_MD_CTX_free(file->digest);
    EVP_MD_free(file->sha256);
    free(file->path);
    free(file);
}

const char *state_file_path(const struct state_file *file)
{
    return file->path;
}
