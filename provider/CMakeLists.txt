# This builds the libfabric provider, librailhead-fi.so, which sees the public API alone.
pkg_check_modules(libfabric IMPORTED_TARGET GLOBAL libfabric>=1.17)
include(CheckIncludeFile)
check_include_file(sys/queue.h RAILHEAD_HAS_QUEUE_H) # musl lacks it
if(libfabric_FOUND AND RAILHEAD_HAS_QUEUE_H)
    set(can_build ON)
endif()
option(RAILHEAD_PROVIDER "Build the libfabric provider" ${can_build})
if(NOT RAILHEAD_PROVIDER)
    return()
elseif(NOT libfabric_FOUND)
    message(FATAL_ERROR "RAILHEAD_PROVIDER needs libfabric 1.17 or later (Debian: libfabric-dev)")
elseif(NOT RAILHEAD_HAS_QUEUE_H)
    message(FATAL_ERROR "RAILHEAD_PROVIDER needs sys/queue.h (Alpine: bsd-compat-headers)")
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(railhead_provider MODULE ${sources})
target_include_directories(railhead_provider PRIVATE .)
target_compile_options(railhead_provider PRIVATE ${lto_compile_options})
target_compile_definitions(railhead_provider PRIVATE
                           PROVIDER_MAJOR=${PROJECT_VERSION_MAJOR} PROVIDER_MINOR=${PROJECT_VERSION_MINOR})
target_link_libraries(railhead_provider PRIVATE railhead::railhead PkgConfig::libfabric Threads::Threads)

# libfabric unloads its providers at exit, when the thread of an endpoint that was left open still runs.
target_link_options(railhead_provider PRIVATE LINKER:-z,nodelete)
if(NOT RAILHEAD_SANITIZE) # libfabric says nothing of a provider that fails to load
    target_link_options(railhead_provider PRIVATE LINKER:--no-undefined)
endif()
set_target_properties(railhead_provider PROPERTIES OUTPUT_NAME railhead-fi RAILHEAD_SHIPPED ON
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/libfabric INSTALL_RPATH $ORIGIN/..)
if(RAILHEAD_INSTALL)
    install(TARGETS railhead_provider DESTINATION ${CMAKE_INSTALL_LIBDIR}/libfabric)
endif()
