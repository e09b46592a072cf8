railhead_cases()
get_directory_property(cases TESTS)
set_property(TEST ${cases} APPEND PROPERTY ENVIRONMENT CC=${CMAKE_C_COMPILER} NM=${CMAKE_NM} BUILD=${PROJECT_BINARY_DIR})
foreach(module ${library_modules})
    set_property(TEST ${cases} APPEND PROPERTY ENVIRONMENT
                 "SEARCH_PATH_${module}=$<JOIN:$<TARGET_PROPERTY:railhead_${module},INCLUDE_DIRECTORIES>,:>")
endforeach()
