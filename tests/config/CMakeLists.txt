railhead_tests(USES railhead_config)
railhead_cases()
target_link_options(config_memory_test PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup,--wrap=strndup)
