#!/usr/bin/env bash
# Building with other libraries than this machine's own.
source "$(dirname "$0")/../field/harness/case.sh"
checkout=$(realpath "$(dirname "$0")/../..")
PATIENCE=280 # for a build

pretend() { # MODULE VERSION
    printf 'Name: %s\nDescription: an old one\nVersion: %s\n' "$1" "$2" >"$1.pc"
}

case_an_old_openssl_is_refused() {
    local library
    for library in libssl libcrypto; do
        pretend $library 1.1.1w
    done
    PKG_CONFIG_PATH=$PWD gives 1 configure cmake -S "$checkout" -B build -DRAILHEAD_TESTS=OFF
    says configure 'Railhead needs OpenSSL 3.0 or later' '1\.1\.1w'
}

configure_without_tests() { # STATUS
    PKG_CONFIG_PATH=$PWD gives "$1" configure cmake -S "$checkout" -B build -G Ninja -DBUILD_TESTING=OFF -DRAILHEAD_LTO=OFF
}

# CMake remembers what it has found, so these come in the order in which it looks.
case_old_libraries_are_refused_or_left_out() {
    local module old needed
    while read -r module old needed; do
        pretend "$module" "$old"
        configure_without_tests 1
        says configure "Railhead needs $needed or later" "${old//./\\.}"
        rm "$module.pc"
    done <<'END'
libevent_extra 2.0.22-stable libevent 2.1.8
libprotobuf-c 1.2.1 protobuf-c 1.3.0
yaml-0.1 0.1.3 libyaml 0.1.4
END
    pretend pmix 2.1.4
    pretend libfabric 1.16.1
    pretend libibverbs 1.10.31
    configure_without_tests 0
    cp build/compile_commands.json commands.log
    says commands 'runtime/rdma/no_rdma\.c'
    never_says commands HAVE_PMIX railhead_provider 'dataplane/link/rdma/'
}

case_an_old_compiler_is_refused() {
    need gcc
    CC=gcc CFLAGS="-w -U__GNUC__ -D__GNUC__=7" gives 1 configure cmake -S "$checkout" -B build -G Ninja
    says configure 'Railhead needs GCC 8 or Clang 11 or later'
}

case_build_testing_is_followed_unless_railhead_tests_is_set() {
    local configure=(cmake -S "$checkout" -B build -G Ninja -DRAILHEAD_LTO=OFF)
    # A cmocka that cannot be used stops the configuration just where the tests begin.
    pretend cmocka 1.1.5
    echo 'Requires: absent' >>cmocka.pc
    export PKG_CONFIG_PATH=$PWD
    gives 1 default "${configure[@]}"
    says default 'tests/CMakeLists.txt'
    gives 0 off "${configure[@]}" -DBUILD_TESTING=OFF
    gives 1 overridden "${configure[@]}" -DRAILHEAD_TESTS=ON
    says overridden 'tests/CMakeLists.txt'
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
