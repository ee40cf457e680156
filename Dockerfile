FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags='-s -w' -o /out/rollcall ./cmd/rollcall && mkdir /out/empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/rollcall /usr/bin/rollcall
COPY --from=build --chown=65532:65532 /out/empty /data
# A backup is put together here if the volume has no room for it.
COPY --from=build --chown=65532:65532 /out/empty /tmp
COPY packaging/container.toml /etc/rollcall/gateway.toml
USER 65532:65532
# Every command finds gateway.toml in the working directory.
WORKDIR /etc/rollcall
VOLUME /data
EXPOSE 1883 8383
ENTRYPOINT ["/usr/bin/rollcall"]
CMD ["serve"]
