FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/cachesync ./cmd/cachesync \
 && GOOS=$TARGETOS GOARCH=$TARGETARCH packaging/notices > /out/copyright \
 && mkdir /out/data

# It has certificate authorities and time zones, and no shell.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/cachesync /usr/bin/cachesync
COPY --from=build /out/copyright /usr/share/doc/cachesync/copyright
COPY --from=build --chown=65532:65532 /out/data /var/lib/cachesync
USER 65532:65532
ENV CACHESYNC_CONFIG=/etc/cachesync/cachesync.yaml
VOLUME /var/lib/cachesync
EXPOSE 7480 7379
ENTRYPOINT ["/usr/bin/cachesync"]
CMD ["run"]
