# The image that every CalibForge task starts from. To build it by hand:
#   docker build -t calibforge-base:1 .
ARG DEBIAN=debian:bookworm-slim
FROM ${DEBIAN}
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    ca-certificates curl file iproute2 jq less nftables patch procps \
    python3 python3-pip python3-pytest python3-venv sqlite3 unzip xxd xz-utils \
 && rm -rf /var/lib/apt/lists/*
ENV LANG=C.UTF-8 PIP_BREAK_SYSTEM_PACKAGES=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
WORKDIR /app
