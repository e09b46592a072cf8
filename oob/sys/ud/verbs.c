#include "oob/sys/ud/verbs.h"

#include "base/error.h"

#include <dlfcn.h>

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
    dlclose(library);
    if (missing)
        return error_set(why, RH_SYSTEM, LIBRARY " lacks %s; install rdma-core 32 or later", missing);
    return RH_OK;
}
