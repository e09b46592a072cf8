#include "cli/run/agent/binding.h"

#include "base/compiler.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

/* A processor is a hardware thread. */
struct processor {
    int number;
    long core; /* The threads of a core share this number, which ascends with the package. */
};

/* Returns the first number in the file. */
static long read_topology(int number, const char *name, long fallback)
{
    char text[128];
    snprintf(text, sizeof text, "/sys/devices/system/cpu/cpu%d/topology/%s", number, name);
    FILE *file = fopen(text, "re");
    if (!file)
        return fallback;
    long value = fgets(text, sizeof text, file) ? strtol(text, NULL, 10) : fallback;
    fclose(file);
    return value;
}

static int by_core(const void *one, const void *other)
{
    const struct processor *a = one;
    const struct processor *b = other;
    return (a->core > b->core) - (a->core < b->core);
}

static size_t list_processors(const cpu_set_t *allowed, struct processor *processors)
{
    size_t count = 0;
    for (int number = 0; number < CPU_SETSIZE; number++) {
        if (!CPU_ISSET((size_t)number, allowed))
            continue;
        long package = read_topology(number, "physical_package_id", 0);
        long sibling = read_topology(number, "thread_siblings_list", number);
        processors[count++] = (struct processor){number, package * CPU_SETSIZE + sibling};
    }
    qsort(processors, count, sizeof *processors, by_core);
    return count;
}

/* A part consists of whole, adjacent cores. If ranks outnumber cores, adjacent ranks share one. */
bool binding_take_part(int index, int count)
{
    cpu_set_t set;
    if (sched_getaffinity(0, sizeof set, &set) != 0)
        return false;
    struct processor processors[CPU_SETSIZE];
    size_t total = list_processors(&set, processors);
    int cores = 1;
    for (size_t i = 1; i < total; i++)
        cores += processors[i].core != processors[i - 1].core;

    int first = index * cores / count;
    int end = MAX((index + 1) * cores / count, first + 1);
    CPU_ZERO(&set);
    int core = 0;
    for (size_t i = 0; i < total; i++) {
        core += i > 0 && processors[i].core != processors[i - 1].core;
        if (core >= first && core < end)
            CPU_SET((size_t)processors[i].number, &set);
    }
    return sched_setaffinity(0, sizeof set, &set) == 0;
}
