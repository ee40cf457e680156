version: "2"

run:
  build-tags: [profile]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    # These rules hold the column "Knows nothing of" in docs/architecture.md.
    depguard:
      rules:
        # Only the codec imports mochi, and only its packets.
        mochi:
          list-mode: lax
          files: ["$all", "!**/broker/internal/codec/*.go"]
          deny:
            - pkg: github.com/mochi-mqtt
        # The codec knows no sockets and no sessions.
        codec:
          list-mode: lax
          files: ["**/broker/internal/codec/*.go", "!$test"]
          allow: [github.com/mochi-mqtt/server/v2/packets$]
          deny:
            - pkg: github.com/mochi-mqtt
            - pkg: net$
            - pkg: example.com/rollcall/broker$
            - pkg: example.com/rollcall/internal/transport
        # No bbolt type leaves storage. The benchmark times a bare commit.
        bbolt:
          list-mode: lax
          files: ["$all", "!**/storage/*.go", "!**/scripts/bench/*.go", "!$test"]
          deny:
            - pkg: go.etcd.io/bbolt
        # The pool and the store know nothing of MQTT or presence.
        libraries:
          list-mode: lax
          files: ["**/ordering/*.go", "**/storage/*.go", "!$test"]
          deny:
            - pkg: example.com/rollcall/internal/topic
            - pkg: example.com/rollcall/broker
            - pkg: example.com/rollcall/gateway
            - pkg: example.com/rollcall/internal/wire
            - pkg: github.com/eclipse
        # The pool knows nothing of the disk either, and needs only the standard library.
        ordering:
          list-mode: lax
          files: ["**/ordering/*.go", "!$test"]
          deny:
            - pkg: example.com/rollcall
            - pkg: os
            - pkg: io/fs
        # The broker knows nothing of presence or the disk.
        broker:
          list-mode: lax
          files: ["${config-path}/broker/**", "!$test"]
          deny:
            - pkg: io/fs
            - pkg: path/filepath
            - pkg: example.com/rollcall/gateway
            - pkg: example.com/rollcall/storage
            - pkg: example.com/rollcall/internal/wire
            - pkg: example.com/rollcall/internal/eventlog
            - pkg: example.com/rollcall/internal/durable
        # The shared leaves know nothing of the folders that use them.
        leaves:
          list-mode: lax
          files: ["${config-path}/internal/**", "!$test"]
          deny:
            - pkg: example.com/rollcall/broker
            - pkg: example.com/rollcall/cmd
            - pkg: example.com/rollcall/gateway
            - pkg: example.com/rollcall/ordering
            - pkg: example.com/rollcall/storage
        # The engine knows no MQTT, HTTP, disk or topics, nor any other part. Nor do its tests.
        presence:
          list-mode: lax
          files: ["**/gateway/internal/presence/*.go"]
          allow: [example.com/rollcall/gateway/internal/presence$]
          deny:
            - pkg: example.com/rollcall/internal/durable
            - pkg: example.com/rollcall/internal/transport
            - pkg: example.com/rollcall/broker
            - pkg: example.com/rollcall/storage
            - pkg: example.com/rollcall/gateway/internal
            - pkg: example.com/rollcall/internal/topic
            - pkg: example.com/rollcall/internal/eventlog
            - pkg: github.com/eclipse
            - pkg: net
            - pkg: os
        # Ingest knows no sockets.
        ingest:
          list-mode: lax
          files: ["**/gateway/internal/ingest/*.go", "**/gateway/internal/sources/*.go", "!$test"]
          deny:
            - pkg: net
            - pkg: example.com/rollcall/broker
            - pkg: example.com/rollcall/internal/transport
            - pkg: github.com/eclipse
            - pkg: example.com/rollcall/gateway/internal/embedded
            - pkg: example.com/rollcall/gateway/internal/remote
        # The two front ends know nothing of each other.
        embedded:
          list-mode: lax
          files: ["**/gateway/internal/embedded/*.go"]
          deny:
            - pkg: example.com/rollcall/gateway/internal/remote
        remote:
          list-mode: lax
          files: ["**/gateway/internal/remote/*.go", "!$test"]
          deny:
            - pkg: example.com/rollcall/broker
            - pkg: example.com/rollcall/gateway/internal/embedded
            - pkg: github.com/eclipse
        # The records, and what is derived from them, know no MQTT.
        records:
          list-mode: lax
          files: ["**/gateway/internal/records/*.go", "**/gateway/internal/roster/*.go", "**/gateway/internal/outages/*.go", "**/gateway/internal/uptime/*.go", "**/gateway/internal/retention/*.go", "!$test"]
          deny:
            - pkg: example.com/rollcall/internal/topic
            - pkg: example.com/rollcall/broker
            - pkg: github.com/eclipse
            - pkg: example.com/rollcall/gateway/internal/embedded
            - pkg: example.com/rollcall/gateway/internal/ingest
        # The MQTT client knows nothing of those who use it, nor of our own broker.
        mqttclient:
          list-mode: lax
          files: ["**/gateway/internal/mqttclient/*.go", "!$test"]
          deny:
            - pkg: example.com/rollcall/broker
            - pkg: example.com/rollcall/gateway
            - pkg: example.com/rollcall/storage
            - pkg: example.com/rollcall/internal/wire
        # The refusals know the broker's reports, and nothing of devices or accounts.
        refusals:
          list-mode: strict
          files: ["**/gateway/internal/refusals/*.go", "!$test"]
          allow: [$gostd, example.com/rollcall/broker, example.com/rollcall/internal/report, example.com/rollcall/internal/transport, example.com/rollcall/internal/wire]
        # Incidents follow the records, and know no MQTT, no engine and no channel.
        incidents:
          list-mode: lax
          files: ["**/gateway/internal/incidents/*.go", "**/gateway/internal/maintenance/*.go", "**/gateway/internal/serial/*.go", "!$test"]
          allow:
            - example.com/rollcall/gateway/internal/maintenance
            - example.com/rollcall/gateway/internal/records
            - example.com/rollcall/gateway/internal/serial
          deny:
            - pkg: example.com/rollcall/gateway
            - pkg: example.com/rollcall/broker
            - pkg: example.com/rollcall/internal/topic
            - pkg: net
        # The notifier is handed its notifications, and knows no other part.
        notify:
          list-mode: lax
          files: ["**/gateway/internal/notify/*.go"]
          deny:
            - pkg: example.com/rollcall/broker
            - pkg: example.com/rollcall/storage
            - pkg: example.com/rollcall/gateway
        # Followers read the records, and never the engine.
        followers:
          list-mode: lax
          files: ["**/gateway/internal/statustopics/*.go", "**/gateway/internal/roster/*.go", "**/gateway/internal/hass/*.go", "**/gateway/internal/uplink/*.go", "**/gateway/internal/outages/*.go", "**/gateway/internal/uptime/*.go", "**/gateway/internal/retention/*.go", "!$test"]
          deny:
            - pkg: example.com/rollcall/gateway/internal/presence
            - pkg: example.com/rollcall/gateway/internal/ingest
            - pkg: example.com/rollcall/gateway/internal/embedded
    misspell:
      ignore-rules: [mosquitto]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling # Close, Flush, printing and the like

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
