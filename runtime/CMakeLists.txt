railhead_module(runtime USES oob dataplane LIBRARIES PkgConfig::libevent)
