job: ring
key_file: ring.key
membership: open
peers: [node1:7000, node2:7000, node3:7000]
