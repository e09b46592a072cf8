#!/usr/bin/env bash
# Installs into a scratch prefix, moves that, and uses it as a stranger would.
source "$(dirname "$0")/../field/harness/case.sh"
outside=$(realpath "$(dirname "$0")/outside")
checkout=$(realpath "$(dirname "$0")/../..")
: "${BUILD:?}" "${LIBDIR:?}" "${VERSION:?}" "${CC:?}" "${CFLAGS?}"

install_railhead() {
    # Everything is in this component. Naming it spares the manifest of a real installation.
    DESTDIR='' gives 0 install cmake --install "$BUILD" --component Unspecified --prefix "$PWD/installed"
    mv installed moved
    prefix=$PWD/moved
    lib=$prefix/$LIBDIR
    export PKG_CONFIG_PATH=$lib/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
}

runs_as_a_job() { # PROGRAM
    gives 0 job "$prefix/bin/railhead" run -n 2 "$1"
    says job "$VERSION: rank 0 heard from 1" "$VERSION: rank 1 heard from 0"
}

runs_shared() { # PROGRAM
    gives 0 needs readelf --dynamic "$1"
    says needs "\[librailhead.so.${VERSION%%.*}\]"
    LD_LIBRARY_PATH=$lib runs_as_a_job "$1"
}

runs_static() { # PROGRAM
    gives 0 needs readelf --dynamic "$1"
    never_says needs librailhead
    runs_as_a_job "$1"
}

build_by_pkg_config() { # --shared|--static COMPILER_OPTION...
    local found options=(--cflags --libs)
    [[ $1 == --shared ]] || options+=(--static)
    read -ra found < <(pkg-config "${options[@]}" railhead)
    gives 0 compiler "$CC" "${@:2}" ${CFLAGS:+"$CFLAGS"} -Wall -Wextra -Wpedantic -Werror \
        "$outside/program.c" -o program "${found[@]}"
}

declared_functions() {
    "$CC" -E -P "$prefix/include/railhead.h" |
        sed -nE '/^(typedef|static)/d; s/^__attribute__\S* //; s/^[a-z][^(]*[ *](rh_\w+)\(.*/\1/p' | sort
}

defined_symbols() { # NM_ARGUMENT...
    nm --defined-only --extern-only "$@" | awk 'NF == 3 && $2 != "A" { sub(/@.*/, "", $3); print $3 }' | sort
}

case_libraries_export_exactly_what_the_header_declares() {
    install_railhead
    declared_functions >declared.log
    says declared '^rh_init_abi$'
    defined_symbols --dynamic "$lib/librailhead.so" | diff declared.log -
    defined_symbols "$lib/librailhead.a" | diff declared.log -
}

case_functions_have_the_version_of_the_release_that_added_them() {
    gives 0 symbols nm --dynamic --defined-only "$BUILD/lib/librailhead.so"
    says symbols ' rh_send@@RAILHEAD_0$' ' rh_allreduce@@RAILHEAD_0\.2$'
    equal "$(grep -c '@@RAILHEAD_0$' symbols.log)" 69
}

case_static_library_holds_only_machine_code() {
    install_railhead
    gives 0 sections readelf --sections --wide "$lib/librailhead.a"
    never_says sections '\.gnu\.lto_'
}

case_versions_agree() {
    install_railhead
    equal "$(pkg-config --modversion railhead)" "$VERSION"
    equal "$("$prefix/bin/railhead" --version)" "railhead $VERSION"
    equal "$(basename "$(readlink -f "$lib/librailhead.so")")" "librailhead.so.$VERSION"
    grep -qF "railhead_${VERSION}_amd64.deb" "$prefix/share/doc/railhead/docs/installing.md"
}

case_c11_program_links_shared_by_pkg_config() {
    install_railhead
    build_by_pkg_config --shared -std=c11
    runs_shared ./program
}

case_c11_program_links_static_by_pkg_config() {
    install_railhead
    rm "$lib"/librailhead.so*
    build_by_pkg_config --static -std=c11
    runs_static ./program
}

case_cxx17_program_links_by_pkg_config() {
    install_railhead
    build_by_pkg_config --shared -x c++ -std=c++17 -fno-exceptions
    runs_shared ./program
}

case_cmake_project_finds_the_package() {
    install_railhead
    gives 0 configure cmake -S "$outside" -B . -G Ninja -DCMAKE_PREFIX_PATH="$prefix"
    gives 0 build cmake --build .
    runs_shared ./shared
    runs_static ./static
    gives 0 target cmake --build . --target job
    says target "$VERSION: rank 0 heard from 1"
}

case_manuals_lines_for_linking_work() {
    install_railhead
    local lines
    mapfile -t lines < <(sed -n 's/^cc //p' "$prefix/share/doc/railhead/docs/installing.md")
    equal "${#lines[@]}" 2
    cp "$outside/program.c" hello.c
    gives 0 compiler sh -c "$CC $CFLAGS ${lines[0]}"
    runs_shared ./hello
    gives 0 compiler sh -c "$CC $CFLAGS ${lines[1]}"
    runs_static ./hello
}

case_links_in_the_installed_manual_resolve() {
    install_railhead
    local page target
    grep -rEo --include='*.md' '\]\([^):#[:space:]]+[)#]' "$prefix/share/doc/railhead" | sed -E 's/\]\(//; s/.$//' >links.log
    says links '/guide\.md:\.\./include/railhead\.h$'
    while IFS=: read -r page target; do
        [[ -e ${page%/*}/$target ]] || echo "${page#"$prefix/"}: $target"
    done <links.log >dead.log
    equal "$(<dead.log)" ""
}

compile_against_installed() { # SOURCE [LIBRARY...]
    local found
    read -ra found < <(pkg-config --cflags --libs railhead)
    gives 0 compiler "$CC" ${CFLAGS:+"$CFLAGS"} -Wall -Wextra -Werror "$1" -o "$(basename "$1" .c)" "${found[@]}" "${@:2}"
}

case_examples_need_only_what_is_installed() {
    install_railhead
    local example
    for example in "$checkout"/examples/*.c; do
        compile_against_installed "$example" -lm
    done
    LD_LIBRARY_PATH=$lib gives 0 job "$prefix/bin/railhead" run -n 4 ./heat
}

case_readme_shows_the_hello_that_is_tested() {
    awk '/^```/ { inside = $0 == "```c"; next } inside' "$checkout/README.md" | diff - "$checkout/examples/hello.c"
}

# A snippet that begins with an include or a function stands by itself, and the others make up main().
case_snippets_of_the_guide_run() {
    install_railhead
    awk '/^```/ { inside = $0 == "```c"; first = 1; next }
         inside && first { outer = /^#include|^static void/; first = 0 }
         inside { if (outer) print; else body = body $0 "\n" }
         END { print "int main(void)\n{\n" body "}" }' "$checkout/docs/guide.md" >guide.c
    compile_against_installed guide.c
    LD_LIBRARY_PATH=$lib gives 0 job "$prefix/bin/railhead" run -n 2 ./guide
    says job '^a note from .*\.0$' '^a note from .*\.1$' '^peer 1 .*connected'
}

run_case "$@"
