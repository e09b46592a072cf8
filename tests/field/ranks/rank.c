#include "rank.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { CUE_POLL_MS = 5 };
#define TAG_GREETING UINT64_MAX

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    fflush(stdout);
}

/* By _exit(), since a leak report about a context still open would only hide the cause. */
void die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _exit(EXIT_FAILURE);
}

void expect_status(rh_status got, rh_status wanted, const char *call, int line)
{
    if (got != wanted)
        die("line %d: %s gave \"%s\", not \"%s\"", line, call, rh_status_text(got), rh_status_text(wanted));
}

void expect_true(bool condition, const char *text, int line)
{
    if (!condition)
        die("line %d: this does not hold: %s", line, text);
}

rh_context *join(void)
{
    rh_context *rh;
    rh_error why;
    if (rh_init(NULL, &rh, &why) != RH_OK)
        die("%s", why.message);
    return rh;
}

void fence(rh_context *rh)
{
    rh_error why;
    if (rh_fence(rh, PATIENCE_MS, &why) != RH_OK)
        die("fence: %s", why.message);
}

void leave(rh_context *rh)
{
    rh_error why;
    if (rh_finalize(rh, PATIENCE_MS, &why) != RH_OK)
        die("finalize: %s", why.message);
}

rh_result await_status(rh_context *rh, rh_request *request, rh_status wanted)
{
    rh_result result = {0};
    rh_status status = rh_wait(rh, request, PATIENCE_MS, &result);
    if (status != wanted)
        die("%s: an operation gave \"%s\", not \"%s\": %s", rh_name(rh), rh_status_text(status),
            rh_status_text(wanted), result.message);
    return result;
}

void send_now(rh_context *rh, rh_peer peer, uint64_t tag, const void *data, size_t length)
{
    rh_request *request;
    EXPECT_OK(rh_send(rh, peer, tag, data, length, &request));
    await_status(rh, request, RH_OK);
}

void receive_now(rh_context *rh, rh_peer peer, uint64_t tag, void *buffer, size_t length)
{
    rh_request *request;
    EXPECT_OK(rh_recv(rh, peer, tag, RH_EXACT_TAG, buffer, length, &request));
    EXPECT(await_status(rh, request, RH_OK).length == length);
}

void put_now(rh_context *rh, rh_peer peer, rh_key key, const void *data, size_t length)
{
    rh_request *request;
    EXPECT_OK(rh_put(rh, peer, key, 0, data, length, &request));
    await_status(rh, request, RH_OK);
}

void get_now(rh_context *rh, rh_peer peer, rh_key key, void *buffer, size_t length)
{
    rh_request *request;
    EXPECT_OK(rh_get(rh, peer, key, 0, buffer, length, &request));
    await_status(rh, request, RH_OK);
}

void greet(rh_context *rh, rh_peer peer)
{
    send_now(rh, peer, TAG_GREETING, NULL, 0);
    receive_now(rh, peer, TAG_GREETING, NULL, 0);
    EXPECT_OK(rh_flush(rh, peer, PATIENCE_MS, NULL));
}

rh_region *offer(rh_context *rh, const char *name, void *base, size_t length, unsigned rights)
{
    rh_region *region;
    EXPECT_OK(rh_region_create(rh, base, length, rights, &region));
    rh_key key = rh_region_key(region);
    EXPECT_OK(rh_publish(rh, name, &key, sizeof key));
    return region;
}

rh_key key_of(rh_context *rh, rh_peer peer, const char *name)
{
    rh_key key;
    rh_result result;
    if (rh_lookup(rh, peer, name, &key, sizeof key, PATIENCE_MS, &result) != RH_OK)
        die("lookup of %s: %s", name, result.message);
    return key;
}

rh_counters counters_of(rh_context *rh, rh_peer peer)
{
    rh_counters counters;
    EXPECT_OK(rh_peer_counters(rh, peer, &counters));
    return counters;
}

void cue(const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s.cue", name);
    FILE *file = fopen(path, "we");
    EXPECT(file && fclose(file) == 0);
}

bool cued(const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s.cue", name);
    return access(path, F_OK) == 0;
}

void await_cue(rh_context *rh, const char *name)
{
    for (nanos start = clock_now(); !cued(name); be_patient(start, name)) {
        if (rh)
            rh_poll(rh, CUE_POLL_MS);
        else
            usleep(CUE_POLL_MS * 1000);
    }
}

void be_patient(nanos start, const char *what)
{
    if (clock_now() - start > PATIENCE_MS * MILLISECOND)
        die("waited too long for: %s", what);
}

static uint8_t pattern_at(size_t place, uint64_t seed)
{
    return (uint8_t)((place + 1) * (2 * seed + 1) * 0x9e3779b97f4a7c15 >> 56);
}

void *patterned(size_t length, uint64_t seed)
{
    void *bytes = malloc(length);
    EXPECT(bytes);
    pattern_fill(bytes, length, seed);
    return bytes;
}

void pattern_fill(void *bytes, size_t length, uint64_t seed)
{
    for (size_t i = 0; i < length; i++)
        ((uint8_t *)bytes)[i] = pattern_at(i, seed);
}

bool pattern_matches(const void *bytes, size_t length, uint64_t seed)
{
    for (size_t i = 0; i < length; i++)
        if (((const uint8_t *)bytes)[i] != pattern_at(i, seed))
            return false;
    return true;
}

long argument(int argc, char **argv, int index)
{
    if (index >= argc)
        die("%s: argument %d is missing", argv[0], index);
    return strtol(argv[index], NULL, 10);
}

double cpu_seconds(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

size_t resident_bytes(void)
{
    char line[256];
    FILE *file = fopen("/proc/self/statm", "re");
    EXPECT(file && fgets(line, sizeof line, file));
    fclose(file);
    char *second;
    strtoul(line, &second, 10);
    return strtoul(second, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}
