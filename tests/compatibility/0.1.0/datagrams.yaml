control: [ud, tcp]    # the fabric where both ends have it, and TCP elsewhere
ud: {device: mlx5_0, port: 1}
