if(NOT (RAILHEAD_VERBS AND verbs_FOUND))
    return()
endif()

file(GLOB sources CONFIGURE_DEPENDS model/*.c)
add_library(verbs_model SHARED ${sources})
set_target_properties(verbs_model PROPERTIES OUTPUT_NAME ibverbs SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY model)
target_include_directories(verbs_model SYSTEM PUBLIC ${verbs_INCLUDE_DIRS})
target_link_libraries(verbs_model PRIVATE Threads::Threads)

railhead_tests(USES runtime_support verbs_model)
target_link_libraries(rdma_record_ring_test PRIVATE railhead_dataplane)

# The conformance tests, each on one fabric for each kind of record. broken_rail_test.c breaks sockets, and
# failover_test.c here does the same to queue pairs.
file(GLOB programs CONFIGURE_DEPENDS ../runtime/api/*_test.c)
list(FILTER programs EXCLUDE REGEX "/broken_rail_test\\.c$")
set(links rdma rdma-auth)
set(fabrics infiniband roce)
foreach(source ${programs})
    cmake_path(GET source STEM stem)
    string(REGEX REPLACE "_test$" "" name ${stem})
    foreach(link fabric IN ZIP_LISTS links fabrics)
        add_test(NAME rdma/${name}_on_${link} COMMAND runtime_${stem})
        set_tests_properties(rdma/${name}_on_${link} PROPERTIES TIMEOUT 300
            ENVIRONMENT "LINK=${link};VERBS_MODEL=${fabric}"
            ENVIRONMENT_MODIFICATION "LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:verbs_model>")
    endforeach()
endforeach()
