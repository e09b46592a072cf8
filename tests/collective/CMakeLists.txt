# This knows nothing of the library but its public types, so the tests of the API use it too.
add_library(collective_reference STATIC reference/arithmetic.c reference/part.c)
target_include_directories(collective_reference PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(collective_reference PUBLIC m)

if(NOT RAILHEAD_SANITIZE MATCHES thread) # these have one thread
    railhead_tests(USES railhead_collective collective_reference)
endif()
