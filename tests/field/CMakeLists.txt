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
target_link_options(field_allocations PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc)

# ThreadSanitizer would back every byte of its 4 GiB with several of real memory.
if(RAILHEAD_SANITIZE MATCHES thread)
    railhead_cases(EXCEPT huge HEAVY fabric.sh kubernetes_etcd.sh prometheus.sh)
else()
    railhead_cases(HEAVY fabric.sh kubernetes_etcd.sh prometheus.sh)
    set_tests_properties(field/huge PROPERTIES RUN_SERIAL ON)
endif()
set_tests_properties(field/soft_roce PROPERTIES TIMEOUT 1500)
set_tests_properties(field/both_dial field/few_descriptors field/flood PROPERTIES PROCESSORS 2)

# It tells a slow wire from the others by measuring them, which busy neighbours would spoil.
set_tests_properties(field/survey_names_a_slow_host_and_odd_settings PROPERTIES RUN_SERIAL ON)
