# Gives inference the GPU. Name this file in COMPOSE_FILE in .env.
# The host needs NVIDIA's container toolkit, driver 580 or newer, and a Turing GPU or newer.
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
