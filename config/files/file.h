/* These functions read small files. Any thread may call them, and the caller frees what they return. */
#pragma once

#include <railhead.h>
#include <sys/stat.h>

/* Reads all of a file or pipe, and ends it with a zero byte that `length` does not count. One that cannot
 * be read, or is longer than `limit`, is RH_BAD_CONFIG. */
rh_status file_read(const char *path, size_t limit, char **bytes, size_t *length, rh_error *why);

/* Reads a text file as a string, without byte-order marks. A file with a zero byte is RH_BAD_CONFIG. Unless
 * `file` is NULL, it receives the status of the file that was opened. */
rh_status file_read_text(const char *path, size_t limit, char **text, struct stat *file, rh_error *why);

void file_remove_byte_order_marks(char *text);

/* Cuts off the first line, which ends with LF, CRLF or CR, and advances `*rest` past it. */
char *file_next_line(char **rest);

/* Makes a path absolute. It starts at the folder of the file `beside`, or with NULL at the working
 * directory. */
rh_status file_resolve(const char *path, const char *beside, char **absolute, rh_error *why);
