/* exiter HOW LIBRARY ROOT: rank 1 of a job of two under TLS, which sends one message and returns from main().
 *
 * The letters of HOW are its steps, in order: `h` adds an exit handler that finalizes, `o` uses OpenSSL, `l`
 * loads the library, `s` joins and sends, `m` sends a long control message, `f` flushes, `c` calls
 * OPENSSL_cleanup(), and `u` unloads it. */
#include <dlfcn.h>
#include <openssl/evp.h>
#include <railhead.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define FIND(name) ((__typeof__(name) *)dlsym(library, #name))

enum { PATIENCE = 60000, TAG = 7 };

static void *library;
static rh_context *rh;
static rh_error why;

static void check(rh_status status)
{
    if (status == RH_OK)
        return;
    fprintf(stderr, "exiter: status %d: %s\n", status, why.message);
    _exit(EXIT_FAILURE);
}

static void finalize(void)
{
    check(FIND(rh_finalize)(rh, PATIENCE, &why));
}

static void join_and_send(const char *root)
{
    const rh_options options = {
        .flags = RH_NO_ENVIRONMENT | RH_NO_LAUNCHER,
        .yaml = "{job: test, key: a key for the tests, network: {include: lo}}",
        .settings = (const char *[]){"rank=1", "size=2", "links=tcp", "security=encrypt", NULL},
    };
    rh_request *joined;
    check(FIND(rh_open_abi)(RH_ABI, &options, &rh, &why));
    check(FIND(rh_join)(rh, root, &joined));
    check(FIND(rh_wait_abi)(RH_ABI, rh, joined, PATIENCE, NULL));
    check(FIND(rh_send)(rh, 0, TAG, "last words", sizeof "last words", NULL));
}

static void send_control(void)
{
    static char zeros[1 << 20];
    rh_layout data = rh_buffer(zeros, sizeof zeros);
    check(FIND(rh_control_send_abi)(RH_ABI, rh, 0, TAG, &data, NULL, NULL));
}

static void take_step(char step, const char *path, const char *root)
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    switch (step) {
    case 'h':
        atexit(finalize);
        break;
    case 'o':
        EVP_Digest("x", 1, digest, NULL, EVP_sha256(), NULL);
        break;
    case 'l':
        library = dlopen(path, RTLD_NOW);
        check(library ? RH_OK : RH_NOT_FOUND);
        break;
    case 's':
        join_and_send(root);
        break;
    case 'm':
        send_control();
        break;
    case 'f':
        check(FIND(rh_flush)(rh, 0, PATIENCE, &why));
        break;
    case 'c':
        OPENSSL_cleanup();
        break;
    case 'u':
        dlclose(library);
        break;
    default:
        check(RH_INVALID);
    }
}

int main(int argc, char **argv)
{
    check(argc == 4 ? RH_OK : RH_INVALID);
    for (const char *step = argv[1]; *step; step++)
        take_step(*step, argv[2], argv[3]);
    return EXIT_SUCCESS;
}
