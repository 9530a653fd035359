# One image for every role. The wheel holds the weights and the page: nothing is fetched at run time.
FROM python:3.11-slim-bookworm AS build
# pip's own torch serves CPU and GPU alike. Name PyTorch's CPU index here for an image gigabytes smaller.
ARG PIP_EXTRA_INDEX_URL=""
RUN python -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY constraints.txt ./
RUN pip install --constraint constraints.txt torch
COPY pyproject.toml README.md ./
COPY alembic alembic
COPY models models
COPY service service
RUN pip install --constraint constraints.txt .

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --create-home pqc && install --directory --owner pqc --mode 700 /data
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH PQC_DATA_DIR=/data
USER 10001
WORKDIR /data
EXPOSE 8000 11112
ENTRYPOINT ["prostate-qc"]
CMD ["serve"]
