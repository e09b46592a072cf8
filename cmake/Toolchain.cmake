# Language, warnings, sanitizers, optimisation and the libraries that Railhead stands on.
set(least_GNU 8)
set(least_Clang 11) # for -fno-semantic-interposition
set(least ${least_${CMAKE_C_COMPILER_ID}})
if(least AND CMAKE_C_COMPILER_VERSION VERSION_LESS least)
    message(FATAL_ERROR "Railhead needs GCC ${least_GNU} or Clang ${least_Clang} or later, but ${CMAKE_C_COMPILER} is version "
                        "${CMAKE_C_COMPILER_VERSION}. Name a newer one in CC, and configure a new build folder.")
endif()

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wvla
                    $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation> $<$<BOOL:${RAILHEAD_WERROR}>:-Werror>)
add_compile_options(-fno-semantic-interposition)
# A wide load of fields that were just stored one by one stalls, and the small-message path is full of those.
add_compile_options(-fno-tree-slp-vectorize)
# From GCC 15 on, {0} clears only a union's first member. protobuf-c's code counts on it clearing all of a oneof.
include(CheckCCompilerFlag)
check_c_compiler_flag(-fzero-init-padding-bits=unions RAILHEAD_CAN_CLEAR_UNIONS)
add_compile_options($<$<BOOL:${RAILHEAD_CAN_CLEAR_UNIONS}>:-fzero-init-padding-bits=unions>)
if(RAILHEAD_SANITIZE)
    set(sanitize_option -fsanitize=${RAILHEAD_SANITIZE})
    add_compile_options(${sanitize_option} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    # The fences order accesses between processes, which ThreadSanitizer does not see anyway.
    add_compile_options($<$<C_COMPILER_ID:GNU>:-Wno-tsan>)
    # Enough for a report with lines, in far less time than a full build takes.
    set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O1 -g1")
    add_link_options(${sanitize_option})
endif()

# A small message crosses several files, so what is shipped is optimised at link time. The modules' objects
# are "fat": they also hold machine code, which spares every test program that slow link. Only GCC can both
# do this and leave plain machine code in the static library, which any compiler must be able to link.
set(lto_compile_options "")
set(lto_link_options "")
if(RAILHEAD_LTO AND NOT RAILHEAD_SANITIZE AND NOT CMAKE_BUILD_TYPE STREQUAL Debug)
    include(CheckLinkerFlag)
    if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_C_COMPILER_VERSION VERSION_GREATER_EQUAL 10) # for -flto=auto
        check_linker_flag(C "-flto=auto;-ffat-lto-objects;-fuse-linker-plugin" RAILHEAD_LTO_WORKS)
    elseif(CMAKE_C_COMPILER_ID STREQUAL Clang) # see Library.cmake
        check_linker_flag(C "-flto;-Wl,-plugin-opt=-inline-threshold=4000" RAILHEAD_CLANG_LTO_WORKS)
    endif()
    if(RAILHEAD_LTO_WORKS)
        set(lto_compile_options -flto -ffat-lto-objects)
        set(lto_link_options -flto=auto)
        add_link_options($<IF:$<BOOL:$<TARGET_PROPERTY:RAILHEAD_SHIPPED>>,${lto_link_options},-fno-lto>)
    endif()
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

# railhead_require(NAME MODULE PRODUCT VERSION) gives the target PkgConfig::NAME, and notes that the static library needs it.
macro(railhead_require name module product version)
    pkg_check_modules(${name} IMPORTED_TARGET ${module}>=${version})
    if(NOT ${name}_FOUND)
        execute_process(COMMAND ${PKG_CONFIG_EXECUTABLE} --modversion ${module}
                        OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
        if(found STREQUAL "")
            set(found "no ${module}")
        else()
            set(found "${module} ${found}")
        endif()
        message(FATAL_ERROR "Railhead needs ${product} ${version} or later, but pkg-config finds ${found}. "
                            "Install one with its headers, or name its lib/pkgconfig in PKG_CONFIG_PATH.")
    endif()
    list(APPEND required_targets PkgConfig::${name})
    list(APPEND required_modules ${module})
endmacro()

# This is the first stable release with bufferevent_getcb() and evhttp_set_bevcb().
railhead_require(libevent_extra libevent_extra libevent 2.1.8)
railhead_require(libevent libevent_core libevent 2.1.8)
# The schemas are proto3.
railhead_require(protobuf_c libprotobuf-c protobuf-c 1.3.0)
# Every release has the functions that are used, and this is the first with a file for pkg-config.
railhead_require(libyaml yaml-0.1 libyaml 0.1.4)
# EVP_MAC and EVP_KDF are new in 3.0.
railhead_require(libssl libssl OpenSSL 3.0)
railhead_require(libcrypto libcrypto OpenSSL 3.0)
