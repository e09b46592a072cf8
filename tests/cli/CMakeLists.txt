railhead_tests(USES railhead_cli)
railhead_cases()

add_executable(sabotaged_railhead saboteur/saboteur.c ${PROJECT_SOURCE_DIR}/cli/main.c)
target_link_libraries(sabotaged_railhead PRIVATE railhead_cli)
target_link_options(sabotaged_railhead PRIVATE
                    LINKER:--wrap=rh_send,--wrap=rh_put,--wrap=rh_get_with_abi,--wrap=rh_atomic_abi)
