railhead_module(dataplane USES proto config)
railhead_verbs_sources(dataplane link/rdma)
