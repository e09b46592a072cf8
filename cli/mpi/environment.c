#include "cli/mpi/environment.h"

#include "base/error.h"
#include "base/text.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PROVIDER_FILE "librailhead-fi.so"

enum library { ANY, OPEN_MPI, MPICH, INTEL_MPI, LIBRARIES };

static const struct variable {
    const char *name;
    const char *value;
    enum library library;
    bool chooses; /* Another value means another transport. */
} variables[] = {
    {"FI_PROVIDER", "railhead", ANY, true},

    {"OMPI_MCA_pml", "cm", OPEN_MPI, true},
    {"OMPI_MCA_mtl", "ofi", OPEN_MPI, true},
    {"OMPI_MCA_btl", "self,ofi", OPEN_MPI, true},
    {"OMPI_MCA_osc", "^ucx", OPEN_MPI, false},

    {"MPIR_CVAR_CH4_NETMOD", "ofi", MPICH, true},

    {"I_MPI_OFI_PROVIDER", "railhead", INTEL_MPI, true},
};

static bool is_chosen_otherwise(enum library library)
{
    for (const struct variable *variable = variables; variable < variables + COUNT_OF(variables);
         variable++) {
        const char *value = getenv(variable->name);
        if ((variable->library == ANY || variable->library == library) && variable->chooses && value &&
            *value && strcmp(value, variable->value) != 0)
            return true;
    }
    return false;
}

bool mpi_environment_is_unchosen(void)
{
    for (enum library library = ANY; library < LIBRARIES; library++)
        if (is_chosen_otherwise(library))
            return false;
    return true;
}

bool mpi_environment_has(const char *entry)
{
    static const char *const prefixes[] = {"FI_", "OMPI_MCA_", "MPIR_CVAR_", "MPICH_", "I_MPI_"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(entry, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

/* It lies beside the command, where the installation or else the build puts it. */
static rh_status find_provider(char folder[PATH_MAX], rh_error *why)
{
    static const char *const places[] = {INSTALLED_PROVIDER_FOLDER, "../lib/libfabric"};
    char command[PATH_MAX] = "";
    if (readlink("/proc/self/exe", command, sizeof command - 1) < 0)
        return error_set_errno(why, errno, "cannot read /proc/self/exe, to find the libfabric provider");
    const char *own = dirname(command);
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        char path[2 * PATH_MAX];
        snprintf(path, sizeof path, "%s/%s/" PROVIDER_FILE, own, places[i]);
        if (access(path, R_OK) == 0 && realpath(dirname(path), folder))
            return RH_OK;
    }
    return error_set(
        why, RH_NOT_FOUND,
        "there is no " PROVIDER_FILE
        " in %s/%s; use a railhead that was built with libfabric, which the Python package's is not",
        own, places[0]);
}

static bool export_provider_path(const char *folder)
{
    const char *others = getenv("FI_PROVIDER_PATH");
    if (others && strstr(others, folder))
        return true;
    struct text text = {0};
    text_add(&text, "%s%s%s", others ? others : "", others && *others ? ":" : "", folder);
    char *path = text_finish(&text);
    bool exported = path && setenv("FI_PROVIDER_PATH", path, 1) == 0;
    free(path);
    return exported;
}

/* Open MPI 4 has two components for windows. Between hosts `rdma` deadlocks on a dynamic window, and `pt2pt`
 * refuses MPI_THREAD_MULTIPLE, which mpi4py asks for. This variable puts `pt2pt` first. Open MPI 5 has only
 * `rdma`, which works there. */
static bool export_window_choice(const char *program, bool one_host)
{
    const char *slash = strrchr(program, '/');
    bool is_python = !strncmp(slash ? slash + 1 : program, "python", strlen("python"));
    return one_host || is_python || is_chosen_otherwise(OPEN_MPI) ||
           setenv("OMPI_MCA_osc_rdma_mtls", "ofi", 0) == 0;
}

rh_status mpi_environment_export(const char *program, bool one_host, rh_error *why)
{
    char folder[PATH_MAX];
    if (is_chosen_otherwise(ANY))
        return RH_OK;
    rh_status status = find_provider(folder, why);
    if (status != RH_OK)
        return status;
    bool exported = export_provider_path(folder) && export_window_choice(program, one_host);
    for (const struct variable *variable = variables; variable < variables + COUNT_OF(variables);
         variable++) {
        const char *value = getenv(variable->name);
        if (!is_chosen_otherwise(variable->library) && !(value && *value))
            exported &= setenv(variable->name, variable->value, 1) == 0;
    }
    return exported ? RH_OK : error_set_errno(why, ENOMEM, "cannot set MPI's variables");
}
