#include "config/table.h"

#include "config/files/key_file.h"
#include "config/types/suggest.h"
#include "config/types/type.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#define FIELD(member)                                                                                        \
    .name = #member, .offset = offsetof(struct settings, member), .size = sizeof((struct settings){0}.member)

static const struct word links[] = {{"shm", LINK_SHM}, {"rdma", LINK_RDMA}, {"tcp", LINK_TCP}, {0}};

static const struct word transports[] = {{"tcp", CONTROL_TCP}, {"udp", CONTROL_UDP}, {"ud", CONTROL_UD}, {0}};
_Static_assert(COUNT_OF(transports) - 1 <= RANKING_MAX, "a ranking has room for them all");

static const struct word securities[] = {{"auto", SECURITY_AUTO},
                                         {"encrypt", SECURITY_ENCRYPT},
                                         {"auth", SECURITY_AUTH},
                                         {"none", SECURITY_NONE},
                                         {0}};

static const struct word memberships[] = {{"closed", MEMBERSHIP_CLOSED}, {"open", MEMBERSHIP_OPEN}, {0}};

static const struct word launchers[] = {{"auto", LAUNCHER_AUTO},
                                        {"none", LAUNCHER_NONE},
                                        {"pmix", LAUNCHER_PMIX},
                                        {"pmi", LAUNCHER_PMI},
                                        {"slurm", LAUNCHER_SLURM},
                                        {"torchrun", LAUNCHER_TORCHRUN},
                                        {"kubernetes", LAUNCHER_KUBERNETES},
                                        {0}};

static const struct word levels[] = {{"off", RH_LOG_OFF},   {"error", RH_LOG_ERROR}, {"warn", RH_LOG_WARN},
                                     {"info", RH_LOG_INFO}, {"debug", RH_LOG_DEBUG}, {0}};

static const struct word log_formats[] = {{"text", LOG_TEXT}, {"json", LOG_JSON}, {0}};

/* clang-format off */
static const struct setting rows[] = {
    {FIELD(job), &type_name, NULL, .min = 1, .max = 64,
     .help = "The job's name, with which the names of its processes begin."},
    {FIELD(rank), &type_integer, NULL, .min = 0, .max = JOB_SIZE_MAX - 1,
     .help = "This process's rank. Without it, the launcher or this host's entry in `peers` tells."},
    {FIELD(size), &type_integer, NULL, .min = 1, .max = JOB_SIZE_MAX,
     .help = "How many ranks the job has. Without it, the launcher or the length of `peers` tells."},
    {FIELD(key), &type_secret, NULL, .min = KEY_LENGTH_MIN, .max = KEY_LENGTH_MAX,
     .help = "The secret that admits a process to the job. `railhead keygen` makes one."},
    {FIELD(key_file), &type_path, NULL, .min = 1, .max = PATH_MAX - 1,
     .help = "A file whose line is the key, or whose lines are several. In a YAML file, the path is relative to that file."},
    {FIELD(key_reload), &type_duration, "5s", .min = 0, .max = 1000 * HOUR,
     .help = "How often to see whether `key_file` has changed, and take its keys if so. With 0, never."},
    {FIELD(root), &type_text, NULL, .min = 1, .max = 16384,
     .help = "Where rank 0 listens, as host:port or a URI."},
    {FIELD(listen_fd), &type_integer, NULL, .min = 0, .max = INT_MAX,
     .help = "A listening socket that this process inherits. It is for launchers to set."},
    {FIELD(peers), &type_addresses, NULL,
     .help = "Where rank 0, rank 1 and so on listen, each as host:port or a URI."},
    {FIELD(shared_directory), &type_path, NULL, .min = 1, .max = PATH_MAX - 1,
     .help = "A directory that all hosts share, where the ranks leave their URIs for each other."},
    {FIELD(launcher), &type_choice, "auto", .words = launchers,
     .help = "Which launcher started this process, should its variables mislead."},
    {FIELD(membership), &type_choice, "closed", .words = memberships,
     .help = "With `open`, the ranks in `peers` start, leave and restart without waiting for each other."},
    {FIELD(uri_file), &type_path, NULL, .min = 1, .max = PATH_MAX - 1,
     .help = "A file to which this process writes its URI, in one step, once it listens."},
    {FIELD(server), &type_servers, NULL,
     .help = "Where `railhead serve` listens, as host:port or a URI. It gets this process's address and values. Servers that share an etcd cluster may be listed."},
    {FIELD(server_keeps), &type_boolean, "false",
     .help = "Whether the server keeps this process's values after the process has ended."},
    {FIELD(links), &type_choices, "shm, rdma, tcp", .words = links,
     .help = "What may carry data. Peers on one host use `shm` if both list it and it works, and others `rdma`. Otherwise they use `tcp`, which `rdma` brings along."},
    {FIELD(control), &type_ranking, "tcp", .words = transports,
     .help = "What carries control messages. Of a list, the first that reaches the peer."},
    {FIELD(security), &type_choice, "auto", .words = securities,
     .help = "Peers prove that they hold the key, and `auto` encrypts what passes between hosts. `encrypt` also encrypts TCP within a host, and forbids `rh_socket_connect` and `rh_socket_accept`. `auth` encrypts nothing. With `none`, anyone may join."},

    {FIELD(serve.durable), &type_boolean, "true",
     .help = "Whether `railhead serve` stores its directory in a file. Otherwise the values end with it."},
    {FIELD(serve.state_file), &type_path, NULL, .min = 1, .max = PATH_MAX - 1,
     .help = "That file. Without it, one in the user's state directory, named after the host and the port."},
    {FIELD(serve.capacity), &type_size, "256MiB", .min = MIB, .max = 1024 * GIB,
     .help = "Memory for a server's names and values."},

    {FIELD(etcd.endpoints), &type_addresses, NULL,
     .help = "The etcd cluster in which servers share one directory, in place of a file. Each is like `https://etcd1:2379`."},
    {FIELD(etcd.prefix), &type_text, "/railhead/", .min = 1, .max = 255,
     .help = "How that directory's keys begin."},
    {FIELD(etcd.ca_file), &type_path, NULL, .min = 1, .max = PATH_MAX - 1,
     .help = "The authority that has signed etcd's certificates, in place of the system's authorities."},
    {FIELD(etcd.cert_file), &type_path, NULL, .min = 1, .max = PATH_MAX - 1,
     .help = "The certificate that a server shows to etcd."},
    {FIELD(etcd.key_file), &type_path, NULL, .min = 1, .max = PATH_MAX - 1,
     .help = "That certificate's private key."},
    {FIELD(etcd.user), &type_text, NULL, .min = 1, .max = 255,
     .help = "The etcd user as whom a server logs in."},
    {FIELD(etcd.password_file), &type_path, NULL, .min = 1, .max = PATH_MAX - 1,
     .help = "A file whose line is that user's password."},

    {FIELD(network.include), &type_interfaces, NULL,
     .help = "Use only these interfaces."},
    {FIELD(network.exclude), &type_interfaces, NULL,
     .help = "Never use these interfaces."},
    {FIELD(network.prefer), &type_interfaces, NULL,
     .help = "Use paths through these interfaces before others."},
    {FIELD(network.standby), &type_interfaces, NULL,
     .help = "Use paths through these interfaces only while no other works."},
    {FIELD(network.advertise), &type_addresses, NULL,
     .help = "Addresses by which others reach this process, when it is behind NAT."},
    {FIELD(network.ports), &type_ports, "any",
     .help = "The ports on which to listen. Each process on a host takes one."},
    {FIELD(network.streams), &type_integer, "1", .min = 1, .max = 16,
     .help = "Connections on each path. More help where the network caps each flow."},

    {FIELD(timeouts.start), &type_duration, "60s", .min = MILLISECOND, .max = 1000 * HOUR,
     .help = "How long to wait for every rank to join."},
    {FIELD(timeouts.peer), &type_duration, "30s", .min = MILLISECOND, .max = 1000 * HOUR,
     .help = "How long a peer may have no working path before its operations fail."},
    {FIELD(timeouts.handshake), &type_duration, "10s", .min = MILLISECOND, .max = 1000 * HOUR,
     .help = "How long a new connection has for each step of proving who it is."},

    {FIELD(tree.radix), &type_integer, "16", .min = 2, .max = 1024,
     .help = "How many children each rank has in the tree that carries control messages."},

    {FIELD(data.eager_limit), &type_size, "128KiB", .min = 256, .max = MIB,
     .help = "A message up to this size leaves without waiting for its receive. It may not exceed "
             "`data.fragment_size`, to which the default shrinks."},
    {FIELD(data.fragment_size), &type_size, "1MiB", .min = 4 * KIB, .max = 16 * MIB,
     .help = "The most that one frame carries."},
    {FIELD(data.receive_budget), &type_size, "32MiB", .min = MIB, .max = 1024 * GIB,
     .help = "Memory for what has been received and not yet delivered."},
    {FIELD(data.replay_budget), &type_size, "32MiB", .min = MIB, .max = 1024 * GIB,
     .help = "Memory for copies of what has been sent and not yet acknowledged."},
    {FIELD(data.spin), &type_duration, "500us", .min = 0, .max = 10 * SECOND,
     .help = "How long a wait spins before it sleeps, if the last one was answered within that time. Otherwise it "
 "spins a fifth as long. With more ranks than CPUs, it yields the CPU instead."},

    {FIELD(pool.cache), &type_size, "32MiB", .min = 0, .max = 1024 * GIB,
     .help = "Free memory that is kept for reuse."},
    {FIELD(pool.fragments), &type_integer, "256", .min = 1, .max = 1000000,
     .help = "How many pooled fragments the application may hold at once."},

    {FIELD(limits.peers), &type_integer, "65536", .min = 0, .max = INT_MAX,
     .help = "How many processes outside its job this one may know at once."},
    {FIELD(limits.regions), &type_integer, "1000000", .min = 0, .max = INT_MAX,
     .help = "How many regions may exist at once."},

    {FIELD(shm.ring_size), &type_size, "0", .min = 0, .max = 16 * MIB,
     .help = "The ring that carries data to one peer on this host, rounded down to a power of two, and 16 KiB "
             "at least. With 0 it goes from 512 KiB down to 32 KiB as the host has more ranks."},
    {FIELD(shm.single_copy), &type_boolean, "true",
     .help = "Whether long payloads go straight between two processes' memory, where the rings are "
             "small and the host allows that."},

    {FIELD(rdma.devices), &type_devices, NULL,
     .help = "Use only these devices or ports, such as `mlx5_0` or `mlx5_0:1`. Without it, every active port."},
    {FIELD(rdma.gid_index), &type_integer, NULL, .min = 0, .max = 255,
     .help = "The GID by which a port is reached. Without it, RoCE prefers v2 and IPv4."},
    {FIELD(rdma.ring_size), &type_size, "64KiB", .min = RDMA_RING_LEAST, .max = RDMA_RING_MOST,
     .help = "The registered ring for each direction of an RDMA rail. It is a power of two."},
    {FIELD(rdma.service_level), &type_integer, "0", .min = 0, .max = 15,
     .help = "The InfiniBand service level, or on RoCE the VLAN priority."},
    {FIELD(rdma.traffic_class), &type_integer, "0", .min = 0, .max = 255,
     .help = "The traffic class on RoCE, by which switches choose a lossless queue. It is four times the DSCP."},

    {FIELD(tcp.send_buffer), &type_size, "0", .min = 0, .max = GIB,
     .help = "Each rail's send buffer in the kernel. With 0 it is chosen automatically."},
    {FIELD(tcp.receive_buffer), &type_size, "0", .min = 0, .max = GIB,
     .help = "Each rail's receive buffer in the kernel. With 0 it is chosen automatically."},
    {FIELD(tcp.congestion), &type_name, NULL, .min = 1, .max = 15,
     .help = "The congestion control algorithm, such as `bbr`, in place of the system's."},
    {FIELD(tcp.nodelay), &type_boolean, "true",
     .help = "Whether the kernel sends small writes at once (`TCP_NODELAY`)."},

    {FIELD(udp.mtu), &type_size, "1232", .min = 256, .max = 9000,
     .help = "The largest datagram with `control: udp`, without its IP and UDP headers."},

    {FIELD(ud.device), &type_name, NULL, .min = 1, .max = 63,
     .help = "The device for `control: ud`, such as `mlx5_0`. Without it, the first with an active port."},
    {FIELD(ud.port), &type_integer, NULL, .min = 1, .max = 255,
     .help = "That device's port. Without it, the first that is active."},
    {FIELD(ud.gid_index), &type_integer, NULL, .min = 0, .max = 255,
     .help = "The GID by which it is reached. Without it, InfiniBand uses the LID, and RoCE prefers v2 and IPv4."},
    {FIELD(ud.qkey), &type_integer, "1380467761", .min = 1, .max = INT32_MAX,
     .help = "The queue key that datagrams to this process must carry. It is no secret."},
    {FIELD(ud.buffers), &type_integer, "256", .min = 16, .max = 16384,
     .help = "Registered buffers of one MTU for receiving, and as many for sending."},

    {FIELD(launch.hosts), &type_addresses, NULL,
     .help = "Where `railhead run` starts ranks, each such as `node1`, `node1:4` or `node[01-16]:4`."},
    {FIELD(launch.host_file), &type_path, NULL, .min = 1, .max = PATH_MAX - 1,
     .help = "More such hosts, in a file as Open MPI or Hydra reads it."},
    {FIELD(launch.command), &type_words, NULL,
     .help = "What it starts: a program and its arguments, or one line for `sh`."},
    {FIELD(launch.environment), &type_variables, NULL,
     .help = "Variables for its ranks. One without a value takes the launcher's."},
    {FIELD(launch.directory), &type_path, NULL, .min = 1, .max = PATH_MAX - 1,
     .help = "Where its ranks start, in place of the launcher's directory."},
    {FIELD(launch.rsh), &type_text, NULL, .min = 1, .max = 4096,
     .help = "What it calls in place of ssh, with a host and a command."},
    {FIELD(launch.silence), &type_duration, "60s", .min = SECOND, .max = 1000 * HOUR,
     .help = "How long it and a host may hear nothing from each other before that host's ranks are killed."},

    {FIELD(metrics.ports), &type_some_ports, "none",
     .help = "Ports on which to answer HTTP requests for metrics and health. Each process on a host takes one."},
    {FIELD(metrics.address), &type_text, NULL, .min = 1, .max = 64,
     .help = "The IP address on which to answer them, in place of all."},

    {FIELD(log.level), &type_choice, "warn", .words = levels,
     .help = "The least serious kind of line that is logged."},
    {FIELD(log.format), &type_choice, "text", .words = log_formats,
     .help = "How the log goes to stderr. With `json`, each entry is an object on one line, with `time`, `level`, `process` and `message`."},
    {FIELD(log.timestamps), &type_boolean, "false",
     .help = "Whether lines of text begin with the time, in UTC."},
};
/* clang-format on */

_Static_assert(COUNT_OF(rows) <= SETTINGS_MAX, "raise SETTINGS_MAX");

const struct setting *setting_first(void)
{
    return rows;
}

const struct setting *setting_next(const struct setting *setting)
{
    return setting_index(setting) + 1 < COUNT_OF(rows) ? setting + 1 : NULL;
}

size_t setting_index(const struct setting *setting)
{
    return (size_t)(setting - rows);
}

const struct setting *setting_find(const char *name)
{
    setting_for_each (row)
        if (strcmp(row->name, name) == 0)
            return row;
    return NULL;
}

const struct setting *setting_find_section(const char *name)
{
    size_t length = strlen(name);
    setting_for_each (row)
        if (strncmp(row->name, name, length) == 0 && row->name[length] == '.')
            return row;
    return NULL;
}

/* This avoids toupper(), which in a Turkish locale leaves 'i' as it is. */
static char as_in_variable(char letter)
{
    if (letter == '.')
        return '_';
    return (char)(letter >= 'a' && letter <= 'z' ? letter - 'a' + 'A' : letter);
}

const struct setting *setting_find_variable(const char *unprefixed)
{
    setting_for_each (row)
        for (size_t i = 0; unprefixed[i] == as_in_variable(row->name[i]); i++)
            if (!unprefixed[i])
                return row;
    return NULL;
}

/* Returns how far `name` is from this setting's, or SIZE_MAX if it cannot have been meant. */
static size_t distance_to(const char *name, const struct setting *setting)
{
    if (suggest_is_close(name, setting->name))
        return suggest_distance(name, setting->name);

    const char *dot = strrchr(name, '.');
    if (suggest_distance(dot ? dot + 1 : name, setting_key(setting)) == 0)
        return 2;

    char section[SETTING_NAME_MAX];
    char backwards[2 * SETTING_NAME_MAX];
    setting_section(setting, section);
    snprintf(backwards, sizeof backwards, "%s.%s", setting_key(setting), section);
    return *section && suggest_is_close(name, backwards) ? 3 : SIZE_MAX;
}

const struct setting *setting_suggest(const char *name)
{
    const struct setting *nearest = NULL;
    size_t best = SIZE_MAX;
    setting_for_each (row) {
        size_t score = distance_to(name, row);
        if (score < best) {
            best = score;
            nearest = row;
        }
    }
    return nearest;
}

const char *setting_key(const struct setting *setting)
{
    const char *dot = strchr(setting->name, '.');
    return dot ? dot + 1 : setting->name;
}

void setting_section(const struct setting *setting, char section[SETTING_NAME_MAX])
{
    const char *dot = strchr(setting->name, '.');
    snprintf(section, SETTING_NAME_MAX, "%.*s", dot ? (int)(dot - setting->name) : 0, setting->name);
}

void setting_variable(const struct setting *setting, char variable[SETTING_NAME_MAX])
{
    snprintf(variable, SETTING_NAME_MAX, VARIABLE_PREFIX "%s", setting->name);
    for (char *at = variable; *at; at++)
        *at = as_in_variable(*at);
}

const char *security_name(unsigned level)
{
    const struct word *word = securities;
    while (word->text && (unsigned)word->value != level)
        word++;
    return word->text ? word->text : "(unknown)";
}
