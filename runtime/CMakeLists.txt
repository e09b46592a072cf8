railhead_module(runtime USES oob dataplane collective LIBRARIES PkgConfig::libevent)
