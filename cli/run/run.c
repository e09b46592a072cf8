/* railhead run: turns the command line into a plan and the job's environment. */
#include "base/random.h"
#include "cli/command.h"
#include "cli/run/launcher.h"
#include "config/settings.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { RANKS_MAX = 65536, KEY_BYTES = 32, NAME_BYTES = 3 };

static void export(const char *name, const char *value)
{
    if (setenv(name, value, 1) != 0)
        exit(command_fail(&run_command, "cannot set %s: %s", name, strerror(errno)));
}

static void export_random(const char *name, const char *prefix, size_t count)
{
    unsigned char bytes[KEY_BYTES];
    if (!random_fill(bytes, count))
        exit(command_fail(&run_command, "cannot get random bytes: %s", strerror(errno)));
    char text[2 * KEY_BYTES + 16];
    char *end = stpcpy(text, prefix);
    for (size_t i = 0; i < count; i++)
        end += snprintf(end, 3, "%02x", bytes[i]);
    export(name, text);
}

/* By its full path, because a rank may change directory before it reads the file. */
static void export_config(const char *file)
{
    char *directory = file[0] == '/' ? NULL : getcwd(NULL, 0);
    char *path = NULL;
    if (directory && asprintf(&path, "%s/%s", directory, file) < 0)
        path = NULL;
    export("RAILHEAD_CONFIG", path ? path : file);
    free(path);
    free(directory);
}

/* A launcher that is itself a rank must not pass its own place in a job on to the new one. */
static void export_membership(int size)
{
    char text[16];
    snprintf(text, sizeof text, "%d", size);
    export("RAILHEAD_SIZE", text);
    export_random("RAILHEAD_KEY", "", KEY_BYTES);
    if (getenv("RAILHEAD_RANK"))
        unsetenv("RAILHEAD_JOB");
    unsetenv("RAILHEAD_RANK");
    unsetenv("RAILHEAD_ROOT");
    unsetenv("RAILHEAD_KEY_FILE");
    unsetenv("RAILHEAD_LISTEN_FD");
}

/* Returns the socket, or -1 and errno. Port 0 is any free one. */
static int listen_on_loopback(unsigned port)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, (struct sockaddr *)&address, length) != 0 || listen(fd, RANKS_MAX) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &length) != 0) {
        int number = errno;
        close(fd);
        errno = number;
        return -1;
    }
    char root[32];
    snprintf(root, sizeof root, "127.0.0.1:%u", ntohs(address.sin_port));
    export("RAILHEAD_ROOT", root);
    return fd;
}

/* The root listens before any rank starts, so nobody has to retry and no other process can take the port. */
static int open_root(struct port_range ports)
{
    for (unsigned port = ports.first; port <= ports.last; port++) {
        int fd = listen_on_loopback(port);
        if (fd >= 0)
            return fd;
        if (errno != EADDRINUSE || port == 0)
            exit(command_fail(&run_command, "cannot listen on 127.0.0.1:%u: %s", port, strerror(errno)));
    }
    exit(command_fail(&run_command, "cannot listen on 127.0.0.1: network.ports %u-%u is used up", ports.first,
                      ports.last));
}

/* Reads the settings as the ranks will, so that a mistake is reported once and nothing starts. */
static struct port_range apply_settings(const char *file)
{
    struct settings settings;
    rh_error why;
    if (settings_load(&settings, &(rh_options){.file = file}, &why) != RH_OK)
        exit(command_fail(&run_command, "%s", why.message));
    if (settings.job)
        export("RAILHEAD_JOB", settings.job);
    else
        export_random("RAILHEAD_JOB", "job-", NAME_BYTES);
    if (file)
        export_config(file);
    struct port_range ports = settings.network.ports;
    settings_free(&settings);
    return ports;
}

/* Otherwise one of the launcher's own descriptors would pass for stdin, stdout or stderr. */
static void fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            exit(command_fail(&run_command, "cannot open /dev/null: %s", strerror(errno)));
}

static int run_main(int argc, char **argv)
{
    struct plan plan = {0};
    const char *ranks = NULL;
    const char *file = NULL;
    const char *grace = "3";
    const struct flag flags[] = {
        {"ranks", 'n', "N", "how many ranks to start", .text = &ranks},
        {"config", 'c', "FILE", "a YAML file of settings for every rank", .text = &file},
        {"keep-going", 'k', NULL, "let the other ranks run on when one fails", .on = &plan.keep_going},
        {"grace", 0, "SECONDS", "how long ranks get to end before they are killed (3)", .text = &grace},
        {0},
    };
    struct operands program = command_parse(&run_command, flags, -1, argc, argv);
    if (!ranks)
        command_misused(&run_command, "say how many ranks to start, such as -n 4");
    plan.size = command_integer(&run_command, "-n", ranks, 1, RANKS_MAX);
    plan.grace = (nanos)(command_seconds(&run_command, "--grace", grace) * (double)SECOND);
    if (program.count == 0)
        command_misused(&run_command, "name the program to run");
    plan.program = program.words;

    fill_standard_descriptors();
    export_membership(plan.size);
    plan.root_fd = open_root(apply_settings(file));
    return launcher_main(&plan);
}

const struct command run_command = {
    .name = "run",
    .summary = "start a job",
    .synopsis = "-n N [OPTION...] PROGRAM [ARGUMENT...]",
    .help = "Starts N ranks of PROGRAM on this host, as a job with a fresh key.\n\n"
            "Rank 0 gets standard input, output comes in whole lines, and signals are passed on.\n"
            "The first rank that fails ends the job, and its status becomes the exit status.\n"
            "No rank outlives this command.\n",
    .takes_program = true,
    .main = run_main,
};
