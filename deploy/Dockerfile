# From the repository's root: docker build -f deploy/Dockerfile -t belfry:0.1.0 .
# The image has both programs. Its command is belfry-broker or belfry-gateway.

FROM debian:12-slim AS build
WORKDIR /source
COPY . .
RUN scripts/package /package

FROM debian:12-slim
RUN --mount=from=build,source=/package,target=/package \
    apt-get update \
    && apt-get install -y --no-install-recommends /package/belfry_*.deb \
    && rm -rf /var/lib/apt/lists/* \
    && chmod 755 /etc/belfry
USER 65532:65532
CMD ["belfry-gateway", "--help"]
