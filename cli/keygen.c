/* railhead keygen: makes a job key. */
#include "base/random.h"
#include "cli/command.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { KEY_BYTES = 32 };

/* Never over an existing file: a running job may depend on the key in it. */
static int save(const char *path, const char *key)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 && errno == EEXIST)
        return command_fail(&keygen_command, "%s exists; remove it first, or choose another name", path);
    if (fd < 0)
        return command_fail(&keygen_command, "cannot create %s: %s", path, strerror(errno));

    int number = dprintf(fd, "%s\n", key) < 0 ? errno : 0;
    if (close(fd) != 0 && !number)
        number = errno;
    if (!number)
        return EXIT_SUCCESS;
    unlink(path);
    return command_fail(&keygen_command, "cannot write %s: %s", path, strerror(number));
}

static int keygen_main(int argc, char **argv)
{
    const char *path = command_parse(&keygen_command, NULL, 1, argc, argv).words[0];
    unsigned char bytes[KEY_BYTES];
    if (!random_fill(bytes, sizeof bytes))
        return command_fail(&keygen_command, "the kernel gives no random bytes: %s", strerror(errno));

    char key[2 * KEY_BYTES + 1];
    for (size_t at = 0; at < KEY_BYTES; at++)
        snprintf(key + 2 * at, 3, "%02x", bytes[at]);
    if (path && strcmp(path, "-") != 0)
        return save(path, key);
    puts(key);
    return EXIT_SUCCESS;
}

const struct command keygen_command = {
    .name = "keygen",
    .summary = "make a new job key",
    .synopsis = "[FILE]",
    .help = "Prints a key of 256 random bits, or writes it to a new FILE that only you can read.\n"
            "Give every rank of a job the same key, by the setting key_file or by RAILHEAD_KEY.\n",
    .main = keygen_main,
};
