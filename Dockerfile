FROM rust:1.95-alpine AS build
RUN apk add --no-cache musl-dev
WORKDIR /source
COPY . .
RUN CARGO_PROFILE_RELEASE_STRIP=symbols cargo build --locked --release --package odraz

FROM alpine:3.22
RUN addgroup -S -g 1279 odraz && adduser -S -u 1279 -G odraz -h /var/lib/odraz odraz
COPY --from=build /source/target/release/odraz /usr/local/bin/odraz
USER 1279:1279
WORKDIR /var/lib/odraz
VOLUME /var/lib/odraz
EXPOSE 9092 8092
HEALTHCHECK --interval=10s CMD ["wget", "-q", "-O", "/dev/null", "http://127.0.0.1:8092/readyz"]
ENTRYPOINT ["odraz"]
CMD ["serve", "--listen", "0.0.0.0:9092", "--http", "0.0.0.0:8092"]
