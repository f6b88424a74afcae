# docker build -t stipule . && docker run -p 8080:8080 -v "$PWD":/etc/stipule:ro -v stipule:/var/lib/stipule stipule
#
# The contract needs `access`. This serves plain HTTP, for a proxy in front that ends TLS.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package stipule-cli && strip target/release/stipule

FROM debian:bookworm-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 --create-home --home-dir /var/lib/stipule stipule && chmod 700 /var/lib/stipule
COPY --from=build /source/target/release/stipule /usr/local/bin/
USER 10001
ENV STIPULE_STATE=/var/lib/stipule STIPULE_LOGINS=/var/lib/stipule/logins
VOLUME /var/lib/stipule
WORKDIR /etc/stipule
EXPOSE 8080
ENTRYPOINT ["stipule"]
CMD ["serve", "--listen", "0.0.0.0:8080", "--plain-http"]
