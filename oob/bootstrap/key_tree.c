#include "oob/bootstrap/key_tree.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <string.h>

static int place_of(int child)
{
    return (child - 1) % KEY_TREE_RADIX;
}

static bool run_cipher(bool wrapping, const uint8_t *key, const uint8_t *in, size_t length, uint8_t *out)
{
    int done = 0;
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    bool ran = cipher && EVP_CipherInit_ex2(cipher, EVP_aes_256_wrap(), key, NULL, wrapping, NULL) &&
               EVP_CipherUpdate(cipher, out, &done, in, (int)length) > 0 && done > 0;
    EVP_CIPHER_CTX_free(cipher);
    if (!ran)
        ERR_clear_error();
    return ran;
}

bool key_tree_wrap(struct key_tree_branch *branch, int child,
                   const uint8_t childs_secret[KEY_TREE_SECRET_BYTES],
                   const uint8_t own_secret[KEY_TREE_SECRET_BYTES])
{
    return run_cipher(true, childs_secret, own_secret, KEY_TREE_SECRET_BYTES, branch->wraps[place_of(child)]);
}

bool key_tree_unwrap(const struct key_tree_branch *branch, int child, uint8_t secret[KEY_TREE_SECRET_BYTES])
{
    uint8_t parents[sizeof branch->wraps[0]];
    bool unwrapped = run_cipher(false, secret, branch->wraps[place_of(child)], sizeof parents, parents);
    if (unwrapped)
        memcpy(secret, parents, KEY_TREE_SECRET_BYTES);
    explicit_bzero(parents, sizeof parents);
    return unwrapped;
}
