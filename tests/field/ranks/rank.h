/* What the rank programs of the field cases share. Each uses the public API on one thread, prints what the
 * script waits for, and exits with status 1 at the first thing that is not as it should be.
 *
 * A cue is a file in the case's directory, by which a script or a rank tells ranks to go on without a word
 * on the network. */
#pragma once

#include "base/clock.h"
#include "base/compiler.h"

#include <railhead.h>
#include <stdbool.h>

/* For any one wait. */
enum { PATIENCE_MS = 80000 };

void say(const char *format, ...) PRINTF_LIKE(1, 2);
_Noreturn void die(const char *format, ...) PRINTF_LIKE(1, 2);

void expect_status(rh_status got, rh_status wanted, const char *call, int line);
void expect_true(bool condition, const char *text, int line);
#define EXPECT_STATUS(call, wanted) expect_status(call, wanted, #call, __LINE__)
#define EXPECT_OK(call) expect_status(call, RH_OK, #call, __LINE__)
#define EXPECT(condition) expect_true(condition, #condition, __LINE__)

rh_context *join(void);
void fence(rh_context *rh);
void leave(rh_context *rh);

/* Waits for a request that must end with `wanted`. */
rh_result await_status(rh_context *rh, rh_request *request, rh_status wanted);

/* These return once the operation has completed well. */
void send_now(rh_context *rh, rh_peer peer, uint64_t tag, const void *data, size_t length);
void receive_now(rh_context *rh, rh_peer peer, uint64_t tag, void *buffer, size_t length);
void put_now(rh_context *rh, rh_peer peer, rh_key key, const void *data, size_t length);
void get_now(rh_context *rh, rh_peer peer, rh_key key, void *buffer, size_t length);

/* Both sides call it, and afterwards have a rail. */
void greet(rh_context *rh, rh_peer peer);

/* Makes a region, and publishes its key under `name`. */
rh_region *offer(rh_context *rh, const char *name, void *base, size_t length, unsigned rights);
rh_key key_of(rh_context *rh, rh_peer peer, const char *name);

rh_counters counters_of(rh_context *rh, rh_peer peer);

void cue(const char *name);
bool cued(const char *name);

/* Polls `rh` meanwhile, unless it is NULL. */
void await_cue(rh_context *rh, const char *name);

/* For a loop that waits: exits once the patience that began at `start` has run out. */
void be_patient(nanos start, const char *what);

/* Bytes that depend on their place and on `seed`. The caller frees what the first returns. */
void *patterned(size_t length, uint64_t seed);
void pattern_fill(void *bytes, size_t length, uint64_t seed);
bool pattern_matches(const void *bytes, size_t length, uint64_t seed);

/* The command line's argument at `index`, which must be there, as a number. */
long argument(int argc, char **argv, int index);

/* Of this whole process, so far. */
double cpu_seconds(void);
size_t resident_bytes(void);
