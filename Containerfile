# `podman build -t cameleer .`, or `docker build -f Containerfile -t cameleer .`. docs/guides/deploying.md says how to run it.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /var/lib/cameleer cameleer
COPY --from=build /source/target/release/cameleer /usr/bin/cameleer
USER 10001
ENV CAMELEER_HOME=/var/lib/cameleer CAMEL_SERVER_HOST=0.0.0.0
VOLUME /var/lib/cameleer
EXPOSE 8080
ENTRYPOINT ["cameleer"]
