# Each file in ranks/ is a program, field_NAME.
add_library(field_rank STATIC ranks/rank.c)
target_link_libraries(field_rank PUBLIC railhead_runtime)
file(GLOB programs CONFIGURE_DEPENDS ranks/*.c)
list(FILTER programs EXCLUDE REGEX "/rank\\.c$")
add_custom_target(field_programs)
foreach(source ${programs})
    cmake_path(GET source STEM name)
    add_executable(field_${name} ${source})
    target_link_libraries(field_${name} PRIVATE field_rank)
    add_dependencies(field_programs field_${name})
endforeach()
target_link_libraries(field_allocations PRIVATE bench_allocations)

# These two break their own queue pairs.
if(RAILHEAD_VERBS AND verbs_FOUND)
    add_executable(field_breaking_check rdma/repeated_check.c ${PROJECT_SOURCE_DIR}/cli/main.c)
    target_link_libraries(field_breaking_check PRIVATE railhead_cli)
    target_link_options(field_breaking_check PRIVATE LINKER:--wrap=schedule_run)
    add_executable(field_breaking_allreduce rdma/allreduce.c)
    foreach(program field_breaking_check field_breaking_allreduce)
        target_sources(${program} PRIVATE rdma/breaker.c)
        target_link_libraries(${program} PRIVATE field_rank)
        target_link_options(${program} PRIVATE LINKER:--wrap=dlsym)
        add_dependencies(field_programs ${program})
    endforeach()
endif()

# ThreadSanitizer would back every byte of its 4 GiB with several of real memory.
if(RAILHEAD_SANITIZE MATCHES thread)
    railhead_cases(EXCEPT huge HEAVY fabric.sh kubernetes_etcd.sh prometheus.sh rdma.sh)
else()
    railhead_cases(HEAVY fabric.sh kubernetes_etcd.sh prometheus.sh rdma.sh)
    set_tests_properties(field/huge PROPERTIES RUN_SERIAL ON)
endif()
set_tests_properties(field/soft_roce field/rdma_rails PROPERTIES TIMEOUT 1500 COST 200) # so that they start first
set_tests_properties(field/both_dial field/few_descriptors field/flood PROPERTIES PROCESSORS 2)

# It tells a slow wire from the others by measuring them, which busy neighbours would spoil.
set_tests_properties(field/survey_names_a_slow_host_and_odd_settings PROPERTIES RUN_SERIAL ON)
