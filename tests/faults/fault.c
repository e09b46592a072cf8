#include "fault.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unwind.h>

enum { SITES_MAX = 1 << 16, INTERPOSER_FRAMES = 2, SITE_FRAMES = INTERPOSER_FRAMES + 4 };

struct site {
    _Atomic uint64_t hash;
    atomic_uint broken; /* how many of its visits have been */
};

static struct campaign {
    struct fault_plan plan;
    struct fault faults[FAULT_TRIALS_AT_ONCE];
    struct site sites[SITES_MAX];
} * campaign;

/* These are the trial's own. */
static _Atomic(struct fault *) armed;
static atomic_int spell_left;
static atomic_uint visits[SITES_MAX];

extern const char __executable_start[], etext[]; /* NOLINT(readability-identifier-naming): the linker's */

void fault_campaign_begin(struct fault_plan plan)
{
    campaign = mmap(NULL, sizeof *campaign, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (campaign == MAP_FAILED)
        abort();
    campaign->plan = plan;
}

void fault_campaign_end(void)
{
    munmap(campaign, sizeof *campaign);
}

struct fault *fault_of(size_t seat)
{
    return &campaign->faults[seat];
}

void fault_arm(size_t seat)
{
    armed = fault_of(seat);
}

void fault_disarm(void)
{
    armed = NULL;
    spell_left = 0;
}

static _Unwind_Reason_Code note_own_frame(struct _Unwind_Context *context, void *argument)
{
    struct fault *fault = argument;
    uintptr_t address = _Unwind_GetIP(context);
    if (address > (uintptr_t)__executable_start && address <= (uintptr_t)etext)
        fault->frames[fault->depth++] = address - 1 - (uintptr_t)__executable_start;
    return fault->depth < FAULT_DEPTH ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* The direct caller tells apart the calls that another library makes for one of Railhead's. */
static size_t find_site(const struct fault *fault, const void *caller)
{
    uint64_t hash = (uintptr_t)caller;
    for (size_t i = 0; i < fault->depth && i < SITE_FRAMES; i++)
        hash = ((hash ^ hash >> 29) + fault->frames[i]) * 0x9e3779b97f4a7c15U;
    for (size_t at = hash >> 48;; at = (at + 1) % SITES_MAX) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&campaign->sites[at].hash, &found, hash) || found == hash)
            return at;
    }
}

bool fault_strikes(enum fault_kind kind, const char *function, const void *caller)
{
    if ((!armed && spell_left <= 0) || kind != campaign->plan.kind)
        return false;
    struct fault here = {.function = function};
    _Unwind_Backtrace(note_own_frame, &here);
    if (here.depth <= INTERPOSER_FRAMES) /* a sanitizer is setting up a thread */
        return false;
    if (!armed)
        return spell_left-- > 0;

    size_t site = find_site(&here, caller);
    unsigned visit = visits[site]++;
    if (visit >= campaign->plan.visits || visit < campaign->sites[site].broken)
        return false;
    struct fault *fault = atomic_exchange(&armed, NULL);
    if (!fault)
        return false;
    campaign->sites[site].broken = visit + 1;
    *fault = here;
    spell_left = (int)campaign->plan.spell;
    return true;
}

void fault_print(const struct fault *fault)
{
    if (!fault->function) {
        fprintf(stderr, "  with no call failing\n");
        return;
    }
    fprintf(stderr, "  when %s() failed in:\n", fault->function);
    char command[64 + FAULT_DEPTH * 20];
    int used = sprintf(command, "addr2line -fips -e /proc/%d/exe >&2", getpid());
    for (size_t i = INTERPOSER_FRAMES; i < fault->depth; i++)
        used += sprintf(command + used, " %zx", fault->frames[i]);
    if (system(command) != 0)
        fprintf(stderr, "%s\n", command);
}
