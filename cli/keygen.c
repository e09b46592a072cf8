/* `railhead keygen` makes a job key. */
#include "base/hex.h"
#include "base/random.h"
#include "cli/ui/command.h"
#include "config/files/key_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { KEY_BYTES = 32 };

/* Never overwrites a file, since a running job may depend on the key in it. */
static int save(const char *path, const char *key)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 && errno == EEXIST)
        return command_fail("%s exists; remove it first, or choose another name", path);
    if (fd < 0)
        return command_fail("cannot create %s: %s", path, strerror(errno));

    int number = dprintf(fd, "%s\n", key) < 0 ? errno : 0;
    if (close(fd) != 0 && !number)
        number = errno;
    if (!number)
        return EXIT_SUCCESS;
    unlink(path);
    return command_fail("cannot write %s: %s", path, strerror(number));
}

/* A failure here is reported later, when the file cannot be created. */
static void make_folders(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

/* Many job scripts may run this at once, so the file appears atomically, and the first key stays. */
static int install(const char *key)
{
    char path[PATH_MAX];
    if (!installed_key_path(path))
        return command_fail("you have no home directory; set HOME or XDG_CONFIG_HOME");
    int number = EEXIST;
    if (access(path, F_OK) != 0) {
        make_folders(path);
        char temporary[PATH_MAX + 32];
        uint64_t suffix = 0;
        random_fill(&suffix, sizeof suffix);
        snprintf(temporary, sizeof temporary, "%s.%016llx", path, (unsigned long long)suffix);
        if (save(temporary, key) != EXIT_SUCCESS)
            return EXIT_FAILURE;
        number = link(temporary, path) == 0 ? 0 : errno;
        unlink(temporary);
    }
    if (number && number != EEXIST)
        return command_fail("cannot create %s: %s", path, strerror(number));
    printf("%s %s\n", number ? "Keeping the key in" : "Installed a new key in", path);
    return EXIT_SUCCESS;
}

static int keygen_main(int argc, char **argv)
{
    bool installing = false;
    const struct flag flags[] = {
        {"install", .help = "make it your own key, which serves whenever no setting gives one",
         .on = &installing},
        {0},
    };
    const char *path = command_parse(flags, 1, argc, argv).words[0];
    if (installing && path)
        command_misused("--install chooses the file itself");
    unsigned char bytes[KEY_BYTES];
    if (!random_fill(bytes, sizeof bytes))
        return command_fail("the kernel gives no random bytes: %s", strerror(errno));

    char key[2 * KEY_BYTES + 1];
    hex_encode(bytes, sizeof bytes, key);
    if (installing)
        return install(key);
    if (path && strcmp(path, "-") != 0)
        return save(path, key);
    puts(key);
    return EXIT_SUCCESS;
}

const struct command keygen_command = {
    .name = "keygen",
    .summary = "make a new job key",
    .synopsis = "[--install | FILE]",
    .help = "Prints a key of 256 random bits, or writes it to a new FILE that only you can read.\n"
            "Give every rank of a job the same key, by the setting key_file or by RAILHEAD_KEY.\n",
    .main = keygen_main,
};
