# One image for every role. The weights and the page's assets are inside the wheel: nothing is fetched at run time.
FROM python:3.11-slim-bookworm AS build
# docker-compose.gpu.yml points this at a CUDA build of torch.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN python -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY constraints.txt ./
RUN pip install --constraint constraints.txt --index-url "$TORCH_INDEX" --extra-index-url https://pypi.org/simple torch
COPY pyproject.toml README.md ./
COPY alembic alembic
COPY models models
COPY service service
RUN pip install --constraint constraints.txt .

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --create-home pqc && install --directory --owner pqc --mode 700 /data /backups
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH PQC_DATA_DIR=/data
USER 10001
WORKDIR /data
EXPOSE 8000 11112
ENTRYPOINT ["prostate-qc"]
CMD ["serve"]
