# Gives inference the GPU. The host needs NVIDIA's driver and container toolkit.
services:
  inference:
    image: prostate-qc:cuda
    pull_policy: build
    build:
      context: .
      dockerfile: docker/Dockerfile
      args:
        TORCH_INDEX: ${TORCH_INDEX:-https://download.pytorch.org/whl/cu126}
    environment:
      PQC_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
