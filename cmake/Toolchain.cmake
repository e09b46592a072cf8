# Language, warnings, sanitizers, optimisation and the libraries that Railhead stands on.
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
    if(CMAKE_C_COMPILER_ID STREQUAL GNU)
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

# railhead_require(NAME MODULE) gives the target PkgConfig::NAME, and notes that the static library needs it.
macro(railhead_require name module)
    pkg_check_modules(${name} REQUIRED IMPORTED_TARGET ${module})
    list(APPEND required_targets PkgConfig::${name})
    list(APPEND required_modules ${module})
endmacro()

railhead_require(libevent_extra libevent_extra)
railhead_require(libevent libevent_core)
railhead_require(protobuf_c libprotobuf-c)
railhead_require(libyaml yaml-0.1)
railhead_require(libssl libssl)
railhead_require(libcrypto libcrypto)

foreach(library libssl libcrypto)
    if(${library}_VERSION VERSION_LESS 3.0)
        message(FATAL_ERROR "Railhead needs OpenSSL 3.0 or later, but pkg-config finds ${library} ${${library}_VERSION}. "
                            "Install a newer one, name its lib/pkgconfig in PKG_CONFIG_PATH, and configure a new build folder.")
    endif()
endforeach()
