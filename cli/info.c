/* `railhead info` lists this host's addresses, and says which of them a process would use. */
#include "base/error.h"
#include "cli/ui/command.h"
#include "config/environment.h"
#include "oob/settings_check.h"
#include "runtime/rdma/rdma.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUBNET_TEXT_MAX = CHANNEL_ADDRESS_MAX + 8 };

static int format_subnet(const struct interface *interface, char text[SUBNET_TEXT_MAX])
{
    return snprintf(text, SUBNET_TEXT_MAX, "%s/%u", address_format(&interface->address).text,
                    interface->prefix);
}

static void print_interfaces(const struct interfaces *interfaces)
{
    char subnet[SUBNET_TEXT_MAX];
    int name_width = (int)strlen("interface");
    int subnet_width = (int)strlen("address");
    for (size_t i = 0; i < interfaces->count; i++) {
        name_width = MAX(name_width, (int)strlen(interfaces->items[i].name));
        subnet_width = MAX(subnet_width, format_subnet(&interfaces->items[i], subnet));
    }
    printf("%-*s  %-*s  used  why\n", name_width, "interface", subnet_width, "address");
    for (size_t i = 0; i < interfaces->count; i++) {
        const struct interface *interface = &interfaces->items[i];
        format_subnet(interface, subnet);
        printf("%-*s  %-*s  %-4s  %s\n", name_width, interface->name, subnet_width, subnet,
               interface->included ? "yes" : "no", interface->reason);
    }
}

static void print_host(const struct settings *settings)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    printf("host        %s\n", host);
    if (settings->network.ports.first)
        printf("ports       %u-%u\n", settings->network.ports.first, settings->network.ports.last);
    else
        printf("ports       any\n");
    for (size_t i = 0; i < settings->network.advertise.count; i++)
        printf("advertised  %s\n", settings->network.advertise.items[i]);
    printf("key         %s\n\n", settings->security == SECURITY_NONE ? "not used (security: none)"
                                 : settings->key                     ? "set"
                                                 : "not set; `railhead keygen --install` makes one");
}

static void print_rdma_ports(const struct settings *settings)
{
    struct text ports = {0};
    rdma_describe_host(settings, &ports);
    char *lines = text_finish(&ports);
    if (lines && lines[0])
        printf("\n%s", lines);
    free(lines);
}

static rh_status show(const struct settings *settings, rh_error *why)
{
    struct interfaces interfaces;
    int error = interfaces_list(&interfaces);
    if (error)
        return error_set_errno(why, -error, "cannot list this host's interfaces");
    interfaces_choose(&interfaces, settings);
    struct logger log = {.level = RH_LOG_WARN, .name = "railhead info"};
    rh_status status = check_settings(settings, &interfaces, &log, why);
    if (status == RH_OK) {
        print_host(settings);
        print_interfaces(&interfaces);
        print_rdma_ports(settings);
    }
    free(interfaces.items);
    return status;
}

static int info_main(int argc, char **argv)
{
    struct operands operands = command_parse(NULL, 1, argc, argv);
    struct settings settings;
    rh_error why;
    rh_status status = settings_load(&settings, &(rh_options){.file = operands.words[0]}, &why);
    if (status == RH_OK) {
        environment_warn(&(struct logger){.level = RH_LOG_WARN, .name = "railhead info"});
        status = show(&settings, &why);
        settings_free(&settings);
    }
    return status == RH_OK ? EXIT_SUCCESS : command_fail("%s", why.message);
}

const struct command info_command = {
    .name = "info",
    .summary = "list this host's addresses, and which of them would be used",
    .synopsis = "[FILE]",
    .help = "Reads the settings as `railhead config` does, and says of each address on this host whether a\n"
            "process would offer it to its peers, and why. It lists the InfiniBand and RoCE ports too. It\n"
            "opens no port and calls nobody.\n",
    .main = info_main,
};
