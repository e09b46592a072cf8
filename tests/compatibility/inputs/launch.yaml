{
  "launch": {
    "hosts": ["node[01-16]:4", "me@big:32"],
    "host_file": "/etc/hosts.railhead",
    "command": ["./train", "--epochs", 3],
    "environment": {"OMP_NUM_THREADS": 1, "DATA_DIR": null},
    "directory": "/scratch",
    "rsh": "ssh -p 2222",
    "silence": "5min"
  }
}
