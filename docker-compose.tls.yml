# Serves the page and the API to the network over HTTPS, with docker/site/server.crt and server.key.
# Name this file in COMPOSE_FILE in .env.
services:
  api:
    environment:
      PQC_HTTP_ALLOW_CLEARTEXT: "false"
      PQC_HTTP_TLS_CERTIFICATE: /site/server.crt
      PQC_HTTP_TLS_KEY: /site/server.key
    ports: !override
      - ${HTTPS_ADDRESS:-0.0.0.0}:443:8000
