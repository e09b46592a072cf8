railhead_cases(HEAVY aarch64.sh big_endian.sh packages.sh toolchains.sh)
get_directory_property(cases TESTS)
set_property(TEST ${cases} APPEND PROPERTY ENVIRONMENT BUILD=${PROJECT_BINARY_DIR} VERSION=${PROJECT_VERSION})
set_tests_properties(release/big_endian release/compiles_with_musl release/fetch_content
                     release/source_archive_with_only_what_is_required
                     PROPERTIES PROCESSORS 2)

# aarch64.sh compiles this itself. The target puts it among the files whose options the linters know.
add_library(release_emulated OBJECT EXCLUDE_FROM_ALL emulated/process_vm_readv.c)
