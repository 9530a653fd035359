# Gives inference the GPU. The host needs NVIDIA's driver and container toolkit.
services:
  inference:
    environment:
      PQC_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
