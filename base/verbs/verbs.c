#include "base/verbs/verbs.h"

#include "base/error.h"

#include <dlfcn.h>
#include <stdlib.h>

#define LIBRARY "libibverbs.so.1"

static const struct {
    const char *name;
    size_t offset;
} functions[] = {
#define ROW(name) {#name, offsetof(struct verbs, name)},
    VERBS_FUNCTIONS(ROW)
#undef ROW
};

rh_status verbs_load(struct verbs *verbs, rh_error *why)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_NODELETE);
    if (!library)
        return error_set(why, RH_NOT_FOUND, "cannot load libibverbs (%s); install rdma-core", dlerror());
    const char *missing = NULL;
    for (size_t i = 0; i < COUNT_OF(functions) && !missing; i++) {
        void *function = dlsym(library, functions[i].name);
        memcpy((char *)verbs + functions[i].offset, &function, sizeof function);
        missing = function ? NULL : functions[i].name;
    }
    void *optional = dlsym(library, "ibv_is_fork_initialized");
    memcpy(&verbs->ibv_is_fork_initialized, &optional, sizeof optional);
    dlclose(library);
    if (missing)
        return error_set(why, RH_SYSTEM, LIBRARY " lacks %s; install rdma-core 32 or later", missing);
    return RH_OK;
}

/* Its answer is 0, IBV_FORK_DISABLED, unless the kernel or the library sees to it. */
bool verbs_survive_fork(const struct verbs *verbs)
{
    return verbs->ibv_is_fork_initialized ? verbs->ibv_is_fork_initialized() != 0
                                          : getenv("RDMAV_FORK_SAFE") || getenv("IBV_FORK_SAFE");
}

/* The exported function fills only the fields that the struct first had, which are all that is needed. */
rh_status verbs_query_active_port(const struct verbs *verbs, struct ibv_context *context, uint8_t number,
                                  struct ibv_port_attr *port, rh_error *why)
{
    const char *device = verbs->ibv_get_device_name(context->device);
    *port = (struct ibv_port_attr){0};
    int error = verbs->ibv_query_port(context, number, (struct _compat_ibv_port_attr *)port);
    if (error)
        return error_set_errno(why, error, "cannot query port %u of %s", number, device);
    if (port->state == IBV_PORT_ACTIVE)
        return RH_OK;
    return error_set(why, RH_SYSTEM, "port %u of %s is not active (its state is \"%s\"); check %s", number,
                     device, verbs->ibv_port_state_str(port->state),
                     port->link_layer == IBV_LINK_LAYER_ETHERNET ? "that its network interface is up"
                                                                 : "its cable and the subnet manager");
}
