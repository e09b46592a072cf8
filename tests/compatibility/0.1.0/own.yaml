job: train
peers:            # rank 0, rank 1, ...
  - node1:7000
  - node2:7000
