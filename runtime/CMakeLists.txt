railhead_module(runtime USES oob dataplane collective LIBRARIES PkgConfig::libevent_extra PkgConfig::libevent)
railhead_verbs_sources(runtime rdma rdma/no_rdma.c)
