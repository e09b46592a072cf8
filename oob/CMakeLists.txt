railhead_module(oob USES base config proto LIBRARIES PkgConfig::libevent PkgConfig::libcrypto)

# Only the header: the library is loaded by a process that PMIx has started.
option(RAILHEAD_PMIX "Start under launchers that speak PMIx, if its header is found" ON)
if(RAILHEAD_PMIX)
    pkg_check_modules(pmix pmix>=3.1) # for pmix_nspace_t and PMIX_OPERATION_SUCCEEDED
endif()
if(RAILHEAD_PMIX AND pmix_FOUND)
    list(TRANSFORM pmix_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE pmix_options)
    if(RAILHEAD_SANITIZE AND CMAKE_C_COMPILER_ID STREQUAL GNU) # which takes a pmix_info_t for its first member
        list(APPEND pmix_options -Wno-stringop-overread)
    endif()
    set_source_files_properties(bootstrap/launchers/pmix.c PROPERTIES COMPILE_DEFINITIONS HAVE_PMIX COMPILE_OPTIONS "${pmix_options}")
endif()

railhead_verbs_sources(oob sys/ud sys/no_ud.c)
