job: train
launch:
  hosts: ["node[01-16]:4", big:32]
  command: [./train, --epochs, 3]    # or one line for sh: ./prepare && ./train
  environment:
    OMP_NUM_THREADS: 1
    DATA_DIR:                        # the launcher's own value
network:
  ports: 7000-7099
