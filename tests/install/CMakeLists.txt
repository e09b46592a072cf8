# A program that links a sanitized library needs the same sanitizers.
railhead_cases(HEAVY header.sh)
get_directory_property(cases TESTS)
set_property(TEST ${cases} APPEND PROPERTY ENVIRONMENT
             BUILD=${PROJECT_BINARY_DIR} LIBDIR=${CMAKE_INSTALL_LIBDIR} VERSION=${PROJECT_VERSION}
             CC=${CMAKE_C_COMPILER} CFLAGS=${sanitize_option})
