job: train
key_file: keygen.txt
peers:
  - node1:7000
  - train.1@tcp://10.0.0.2:7000,tcp://[fd00::2]:7000
network:
  include: [127.0.0.0/8, "lo*"]
  ports: 7000-7099
  advertise: []
links: [shm, tcp]
control: tcp
security: auth
timeouts: {start: 60s, peer: 30s}
