# Prometheus alert rules for rollcall, scraped as the job "rollcall".
#
# The label "fault" says where to look: gateway, hub, device, strategy (the service
# behind an http rule), subscriber or uplink. Hubs and devices are blamed only by a
# gateway that is sound.
groups:
  - name: rollcall
    rules:
      # Present while records can be believed: commits work, the pool is not
      # rejecting, and devices have had five minutes to return since the start.
      - record: instance:rollcall_sound:bool
        expr: |
          rollcall_healthy == 1
          and rollcall_pool_rejecting == 0
          and time() - rollcall_start_time_seconds > 300

      - alert: RollcallUnreachable
        expr: up{job="rollcall"} == 0
        for: 2m
        labels: { severity: critical, fault: gateway }
        annotations:
          summary: The gateway cannot be scraped, so nothing is known of its devices.

      - alert: RollcallCannotStore
        expr: rollcall_healthy == 0
        for: 1m
        labels: { severity: critical, fault: gateway }
        annotations:
          summary: Writes fail, so presence is held back or queued messages are only in memory. /healthz has the cause.

      - alert: RollcallOverloaded
        expr: |
          sum without (limit) (increase(rollcall_pool_rejections_total[5m])) > 0
          or sum without (reason) (rollcall_devices_not_reporting{reason="overloaded"}) > 0
        for: 1m
        labels: { severity: critical, fault: gateway }
        annotations:
          summary: The pool rejects evaluations, so healthy devices read as not reporting.

      - alert: RollcallPoolNearlyFull
        expr: |
          rollcall_pool_blocked_tasks > 0.8 * rollcall_pool_max_blocked
          or (rollcall_pool_ready_tasks > 0.8 * rollcall_pool_max_queued and rollcall_pool_workers >= rollcall_pool_max_workers)
        for: 2m
        labels: { severity: warning, fault: gateway }
        annotations:
          summary: The pool is close to rejecting. Look for a slow strategy, or raise its limits.

      - alert: RollcallSlowCommits
        expr: histogram_quantile(0.9, rate(rollcall_commit_duration_seconds_bucket[5m])) > 1
        for: 10m
        labels: { severity: warning, fault: gateway }
        annotations:
          summary: Commits take over a second, which delays presence. Check the disk.

      - alert: RollcallRestarting
        expr: changes(rollcall_start_time_seconds[30m]) >= 3
        labels: { severity: warning, fault: gateway }
        annotations:
          summary: The gateway has restarted three times or more in 30 minutes.

      - alert: RollcallNearlyFull
        expr: |
          sum without (state) (rollcall_devices) > 0.9 * (rollcall_max_devices > 0)
          or rollcall_connections > 0.9 * (rollcall_max_connections > 0)
        for: 10m
        labels: { severity: warning, fault: gateway }
        annotations:
          summary: The gateway is close to max_devices or max_connections.

      - alert: RollcallLimitReached
        expr: increase(rollcall_refusals_total{kind=~"max_(devices|attribute_bytes|connections|sessions|retained_.*)"}[10m]) > 0
        labels: { severity: warning, fault: gateway }
        annotations:
          summary: The gateway refuses clients or messages because {{ $labels.kind }} is reached.

      - alert: RollcallHubLost
        expr: rollcall_hubs_lost > 0 and instance:rollcall_sound:bool
        for: 2m
        labels: { severity: critical, fault: hub }
        annotations:
          summary: A hub has gone and taken its devices with it. "rollcall status" names it.

      - alert: RollcallDevicesDown
        expr: |
          sum without (reason) (rollcall_devices_not_reporting{reason=~"connection_lost|keepalive_timeout|lease_expired|silent|strategy"})
            > 0.1 * sum without (state) (rollcall_devices)
          and instance:rollcall_sound:bool
        for: 10m
        labels: { severity: warning, fault: device }
        annotations:
          summary: Over a tenth of the devices have stopped reporting without saying goodbye.

      - alert: RollcallDevicesNotBack
        expr: |
          sum without (reason) (rollcall_devices_not_reporting{reason=~"shutdown|restart"})
            > 0.1 * sum without (state) (rollcall_devices)
          and instance:rollcall_sound:bool
        for: 10m
        labels: { severity: warning, fault: device }
        annotations:
          summary: Over a tenth of the devices have not reconnected since the gateway started.

      - alert: RollcallDevicesFlapping
        expr: rollcall_devices_flapping > 0 and instance:rollcall_sound:bool
        for: 15m
        labels: { severity: warning, fault: device }
        annotations:
          summary: Some devices keep coming and going.

      - alert: RollcallDuplicateID
        expr: increase(rollcall_duplicate_ids_total[15m]) > 0
        labels: { severity: warning, fault: device }
        annotations:
          summary: Two clients use one id. "rollcall status" has their addresses.

      - alert: RollcallStrategyFailing
        expr: sum without (reason) (rollcall_devices_not_reporting{reason="strategy_error"}) > 0
        for: 5m
        labels: { severity: critical, fault: strategy }
        annotations:
          summary: The service behind an http rule fails, so its devices read as not reporting.

      - alert: RollcallSubscriberBehind
        expr: rollcall_subscriber_lag > 10000 or rate(rollcall_messages_dropped_total[5m]) > 0
        for: 10m
        labels: { severity: warning, fault: subscriber }
        annotations:
          summary: A subscriber reads too slowly, and misses changes or messages.

      - alert: RollcallChannelStuck
        expr: rollcall_notify_behind_seconds > 300
        for: 1m
        labels: { severity: critical, fault: channel }
        annotations:
          summary: Notifications do not get through to a channel. "rollcall status" says why.

      - alert: RollcallNotificationsLost
        expr: increase(rollcall_notify_refused_total[10m]) > 0 or increase(rollcall_notify_dropped_total[10m]) > 0
        labels: { severity: critical, fault: channel }
        annotations:
          summary: Notifications are lost, because a channel refuses them or has failed for too long.

      - alert: RollcallUplinkBehind
        expr: rollcall_uplink_connected == 0 or rollcall_uplink_lag > 10000
        for: 10m
        labels: { severity: warning, fault: uplink }
        annotations:
          summary: The uplink is down or far behind, so the centre's picture of this site is old.

      - alert: RollcallUplinkLosingMessages
        expr: increase(rollcall_uplink_dropped_total[10m]) > 0 or increase(rollcall_uplink_refused_total[10m]) > 0
        labels: { severity: critical, fault: uplink }
        annotations:
          summary: Messages for the centre are lost, because the spool is full or the centre refuses them.
