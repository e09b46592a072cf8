railhead_module(runtime USES oob dataplane collective LIBRARIES PkgConfig::libevent_extra PkgConfig::libevent)
