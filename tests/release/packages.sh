#!/usr/bin/env bash
# Each form in which Railhead is released, used away from the checkout by a user who is not root.
# shellcheck disable=SC2016 # that user's shell expands its own variables
source "$(dirname "$0")/../field/harness/case.sh"
checkout=$(realpath "$(dirname "$0")/../..")
: "${BUILD:?}" "${VERSION:?}"
PATIENCE=280 # for a build

# Runs it in the case's directory, with nothing of this environment.
as_stranger() { # NAME SCRIPT
    local become=()
    if ((EUID == 0)); then
        need setpriv
        chown -R 65534:65534 .
        become=(setpriv --reuid 65534 --regid 65534 --clear-groups)
    fi
    gives 0 "$1" "${become[@]}" env -i PATH=/usr/local/bin:/usr/bin:/bin HOME="$PWD" VERSION="$VERSION" sh -ec "$2"
}

unpack_archive() {
    need git
    git -C "$checkout" rev-parse 2>/dev/null || skip "this is no git checkout"
    tar -xf "$(sh "$checkout/packaging/archive.sh" .)"
}

case_debian_package() {
    need cpack dpkg-deb dpkg-shlibdeps file man help2man lowdown
    gives 0 cpack cpack --config "$BUILD/CPackConfig.cmake" -B .
    gives 0 fields dpkg-deb --field railhead_"$VERSION"_*.deb
    says fields '^Package: railhead$' '^Depends: .*libevent-core' '^Depends: .*libjansson' '^Depends: .*libyaml-dev'
    never_says fields '^Depends: .*(pmix|fabric|verbs)'
    says fields '^Suggests: .*libfabric1' collectives RDMA MPI
    gives 0 triggers dpkg-deb --info railhead_*.deb triggers
    says triggers '^activate-noawait ldconfig$'
    gives 0 contents dpkg-deb --contents railhead_*.deb
    equal "$(grep -Ev '^[-d]rw[-x]r-[-x]r-[-x] root/root .* \./(usr/.*)?$|^l' contents.log)" ""
    says contents 'usr/share/bash-completion/completions/railhead$'

    as_stranger use 'dpkg-deb --extract railhead_*.deb root
        export PKG_CONFIG_PATH="$PWD/$(dirname "$(find root -name railhead.pc)")"
        cc root/usr/share/doc/railhead/examples/hello.c $(pkg-config --cflags --libs railhead) -o hello
        LD_LIBRARY_PATH=$PKG_CONFIG_PATH/.. root/usr/bin/railhead run -n 2 ./hello
        man -M root/usr/share/man rh_send'
    says use '\.1: hello from .*\.0$' 'rh_status rh_send\('
    zgrep -q "^railhead ($VERSION) " root/usr/share/doc/railhead/changelog.gz
    grep -qx 'ExecStart="/usr/bin/railhead" serve' root/usr/lib/systemd/system/railhead.service
}

# pkg-config is shown the required libraries and no others.
case_source_archive_with_only_what_is_required() {
    unpack_archive
    mkdir required
    local module
    while read -r module; do
        cp "$(pkg-config --variable=pcfiledir "$module")/$module.pc" required
    done < <(sed -En 's/^railhead_require\(\w+ (\S+) .*/\1/p' "$checkout/cmake/Toolchain.cmake" &&
        printf '%s\n' jansson sqlite3 libnghttp2 libevent_openssl libevent)

    as_stranger use 'PKG_CONFIG_LIBDIR=$PWD/required cmake -S railhead-$VERSION -B build -G Ninja -DCMAKE_BUILD_TYPE=None \
            -DBUILD_TESTING=OFF -DRAILHEAD_LTO=OFF -DRAILHEAD_WERROR=ON >/dev/null
        cmake --build build --parallel 2 --target railhead railhead_static railhead_manual >build.log
        cmake --install build --prefix installed >/dev/null
        rm -r build railhead-$VERSION
        export PKG_CONFIG_PATH="$PWD/$(dirname "$(find installed -name railhead.pc)")"
        cc installed/share/doc/railhead/examples/hello.c $(pkg-config --cflags --libs railhead) -o hello
        export LD_LIBRARY_PATH=$PKG_CONFIG_PATH/..
        installed/bin/railhead run -n 2 ./hello
        OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2 ./hello || true'
    says use '\.1: hello from .*\.0$' 'speaks PMIx, but this Railhead was built without'
    finds_nothing find installed -name '*-fi.so'
}

case_fetch_content() {
    unpack_archive
    cp -r "$checkout/tests/release/fetching" "$checkout/examples/hello.c" .
    mv hello.c fetching
    as_stranger use 'cd railhead-$VERSION
        git init -q -b main && git add . && git -c user.name=Ada -c user.email=ada@example.org commit -qm Release
        cd ..
        cmake -S fetching -B build -G Ninja -DCMAKE_BUILD_TYPE=None -DRAILHEAD_LTO=OFF \
            -DREPOSITORY="file://$PWD/railhead-$VERSION" >/dev/null
        cmake --build build --parallel 2 >build.log
        cmake --build build --target job
        cmake --install build --prefix installed >/dev/null'
    says use '\.0: hello from .*\.1$' '\.0: hello from .*\.2$'
    equal "$(find installed ! -type d)" installed/bin/hello
    finds_nothing find build -path '*railhead-build/tests'

    as_stranger asked 'cmake build -DRAILHEAD_INSTALL=ON >/dev/null
        cmake --build build --parallel 2 >build.log
        cmake --install build --prefix installed'
    says asked 'installed/bin/railhead$' 'installed/include/railhead\.h$' '/railhead-config\.cmake$'
}

run_case "$@"
