# Read by scripts/package, which sets the variables.
name: rollcall
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: net
maintainer: The rollcall project <rollcall@example.com>
description: |-
  MQTT edge gateway that knows which devices are there
  An MQTT broker that keeps a presence record for each device on disk, and
  publishes it as a retained message.
depends: [adduser, procps] # procps for the kill of a reload
recommends: [ca-certificates]
umask: 0o022
contents:
  - {src: "${BINARY}", dst: /usr/bin/rollcall, expand: true, file_info: {mode: 0o755}}
  - {src: packaging/rollcall.service, dst: /lib/systemd/system/rollcall.service}
  - {src: packaging/gateway.toml, dst: /etc/rollcall/gateway.toml, type: config|noreplace}
  - {src: README.md, dst: /usr/share/doc/rollcall/README.md}
  - {src: gateway.toml, dst: /usr/share/doc/rollcall/gateway.toml}
  - {src: packaging/alerts.yml, dst: /usr/share/doc/rollcall/packaging/alerts.yml}
  - {src: gateway/internal/web/httpapi/openapi.yaml, dst: /usr/share/doc/rollcall/gateway/internal/web/httpapi/openapi.yaml}
  - {src: docs/*, dst: /usr/share/doc/rollcall/docs/}
scripts:
  postinstall: packaging/deb/postinst
  preremove: packaging/deb/prerm
  postremove: packaging/deb/postrm
