x-patience: &patience {start: 2min, peer: 1500ms}
job: tuned
rank: 1
size: 2
root: "[fd00::1]:7000"
key_file: rotating.txt
key_reload: 0
launcher: none
shared_directory: /shared/meet
uri_file: /run/tuned.uri
server: head:7000
links: tcp
security: encrypt
network:
  exclude: docker0, virbr*
  prefer: [ib*]
  standby: [10.9.0.0/16]
  advertise: [gate.example.org:443]
  streams: 4
network.ports: 7000
timeouts:
  <<: *patience
  handshake: 0.5h
tree: {radix: 4}
data: {eager_limit: 64K, fragment_size: 1.5MiB, receive_budget: 2GB, replay_budget: 1G, spin: 20us}
pool: {cache: 0, fragments: 16}
shm: {ring_size: 1MiB, single_copy: off}
tcp: {send_buffer: 4MiB, receive_buffer: 65536, congestion: cubic, nodelay: no}
log: {level: info}
