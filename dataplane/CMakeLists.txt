railhead_module(dataplane USES proto config)
