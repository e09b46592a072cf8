key_file: train.key    # railhead keygen train.key
security: encrypt
