job: train
key_file: train.key       # made by: railhead keygen train.key
peers:                    # rank 0, rank 1, ...
  - node1:7000
  - node2:7000
network:
  include: [10.0.0.0/16]
timeouts: {start: 2min, peer: 30s}
