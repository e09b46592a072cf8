#!/usr/bin/env bash
# Building with other libraries than this machine's own.
source "$(dirname "$0")/../field/harness/case.sh"
checkout=$(realpath "$(dirname "$0")/../..")
PATIENCE=280 # for a build

case_an_old_openssl_is_refused() {
    local library
    for library in libssl libcrypto; do
        printf 'Name: %s\nDescription: an old one\nVersion: 1.1.1w\n' $library >$library.pc
    done
    PKG_CONFIG_PATH=$PWD gives 1 configure cmake -S "$checkout" -B build -DRAILHEAD_TESTS=OFF
    says configure 'Railhead needs OpenSSL 3.0 or later' '1\.1\.1w'
}

# Debian has the other libraries only for glibc, so their headers are borrowed and nothing is linked.
# Other warnings pass, since musl's struct msghdr has narrower fields than -Wconversion likes.
case_compiles_with_musl() {
    need musl-gcc
    local own header
    own=/usr/include/$(gcc -print-multiarch)
    mkdir -p borrowed/openssl
    for header in /usr/include/{asm-generic,event2,jansson.h,jansson_config.h,linux,nghttp2,protobuf-c,sqlite3.h,yaml.h} "$own/asm"; do
        ln -s "$header" borrowed/
    done
    ln -sf /usr/include/openssl/* "$own"/openssl/* borrowed/openssl/
    gives 0 configure cmake -S "$checkout" -B build -G Ninja -DCMAKE_C_COMPILER=musl-gcc -DCMAKE_BUILD_TYPE=None \
        -DCMAKE_C_FLAGS="-isystem $PWD/borrowed -Werror=implicit-function-declaration -Werror=incompatible-pointer-types" \
        -DRAILHEAD_{LTO,PMIX,TESTS,VERBS}=OFF
    gives 0 build cmake --build build --parallel 2 --target railhead_cli -- -k 0
}

run_case "$@"
