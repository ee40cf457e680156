# Run with: promtool test rules alerts_test.yml
# Each case lists every alert that fires, so it also shows which stay quiet.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: devices that said goodbye, and a full queue that can still add workers
    interval: 1m
    input_series:
      - { series: 'rollcall_healthy', values: 1x30 }
      - { series: 'rollcall_pool_rejecting', values: 0x30 }
      - { series: 'rollcall_start_time_seconds', values: 0x30 }
      - { series: 'rollcall_devices{state="reporting"}', values: 50x30 }
      - { series: 'rollcall_devices{state="not_reporting"}', values: 50x30 }
      - { series: 'rollcall_devices_not_reporting{reason="disconnected"}', values: 45x30 }
      - { series: 'rollcall_devices_not_reporting{reason="silent"}', values: 5x30 }
      - { series: 'rollcall_pool_ready_tasks', values: 90x30 }
      - { series: 'rollcall_pool_max_queued', values: 100x30 }
      - { series: 'rollcall_pool_workers', values: 4x30 }
      - { series: 'rollcall_pool_max_workers', values: 8x30 }
    promql_expr_test:
      - expr: count by (alertname, fault) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []

  - name: a sound gateway blames hubs and devices
    interval: 1m
    input_series:
      - { series: 'rollcall_healthy', values: 1x30 }
      - { series: 'rollcall_pool_rejecting', values: 0x30 }
      - { series: 'rollcall_start_time_seconds', values: 0x30 }
      - { series: 'rollcall_devices{state="reporting"}', values: 50x30 }
      - { series: 'rollcall_devices{state="not_reporting"}', values: 50x30 }
      - { series: 'rollcall_devices_not_reporting{reason="connection_lost"}', values: 20x30 }
      - { series: 'rollcall_hubs_lost', values: 1x30 }
      - { series: 'rollcall_devices_flapping', values: 1x30 }
    promql_expr_test:
      - expr: count by (alertname, fault) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="RollcallHubLost", fault="hub"}', value: 1 }
          - { labels: '{alertname="RollcallDevicesDown", fault="device"}', value: 1 }
          - { labels: '{alertname="RollcallDevicesFlapping", fault="device"}', value: 1 }

  - name: one that cannot store blames itself
    interval: 1m
    input_series:
      - { series: 'rollcall_healthy', values: 0x30 }
      - { series: 'rollcall_pool_rejecting', values: 0x30 }
      - { series: 'rollcall_start_time_seconds', values: 0x30 }
      - { series: 'rollcall_devices{state="reporting"}', values: 50x30 }
      - { series: 'rollcall_devices{state="not_reporting"}', values: 50x30 }
      - { series: 'rollcall_devices_not_reporting{reason="connection_lost"}', values: 20x30 }
      - { series: 'rollcall_hubs_lost', values: 1x30 }
      - { series: 'rollcall_devices_flapping', values: 1x30 }
    promql_expr_test:
      - expr: count by (alertname, fault) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="RollcallCannotStore", fault="gateway"}', value: 1 }

  - name: so does one that rejects
    interval: 1m
    input_series:
      - { series: 'rollcall_healthy', values: 1x30 }
      - { series: 'rollcall_pool_rejecting', values: 1x30 }
      - { series: 'rollcall_start_time_seconds', values: 0x30 }
      - { series: 'rollcall_devices{state="reporting"}', values: 50x30 }
      - { series: 'rollcall_devices{state="not_reporting"}', values: 50x30 }
      - { series: 'rollcall_devices_not_reporting{reason="connection_lost"}', values: 20x30 }
      - { series: 'rollcall_hubs_lost', values: 1x30 }
      - { series: 'rollcall_devices_flapping', values: 1x30 }
      - { series: 'rollcall_pool_rejections_total{limit="max_blocked"}', values: 0+5x30 }
    promql_expr_test:
      - expr: count by (alertname, fault) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="RollcallOverloaded", fault="gateway"}', value: 1 }

  - name: and one that keeps restarting
    interval: 1m
    input_series:
      - { series: 'rollcall_healthy', values: 1x30 }
      - { series: 'rollcall_pool_rejecting', values: 0x30 }
      - { series: 'rollcall_start_time_seconds', values: 0x9 600x9 1200x8 1740x1 }
      - { series: 'rollcall_devices{state="reporting"}', values: 50x30 }
      - { series: 'rollcall_devices{state="not_reporting"}', values: 50x30 }
      - { series: 'rollcall_devices_not_reporting{reason="connection_lost"}', values: 20x30 }
      - { series: 'rollcall_hubs_lost', values: 1x30 }
      - { series: 'rollcall_devices_flapping', values: 1x30 }
    promql_expr_test:
      - expr: count by (alertname, fault) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="RollcallRestarting", fault="gateway"}', value: 1 }

  - name: a lost hub is not many lost devices
    interval: 1m
    input_series:
      - { series: 'rollcall_healthy', values: 1x30 }
      - { series: 'rollcall_pool_rejecting', values: 0x30 }
      - { series: 'rollcall_start_time_seconds', values: 0x30 }
      - { series: 'rollcall_devices{state="reporting"}', values: 50x30 }
      - { series: 'rollcall_devices{state="not_reporting"}', values: 50x30 }
      - { series: 'rollcall_devices_not_reporting{reason="hub_lost"}', values: 50x30 }
      - { series: 'rollcall_hubs_lost', values: 1x30 }
    promql_expr_test:
      - expr: count by (alertname, fault) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="RollcallHubLost", fault="hub"}', value: 1 }

  - name: nor is a failing strategy
    interval: 1m
    input_series:
      - { series: 'rollcall_healthy', values: 1x30 }
      - { series: 'rollcall_pool_rejecting', values: 0x30 }
      - { series: 'rollcall_start_time_seconds', values: 0x30 }
      - { series: 'rollcall_devices{state="reporting"}', values: 50x30 }
      - { series: 'rollcall_devices{state="not_reporting"}', values: 50x30 }
      - { series: 'rollcall_devices_not_reporting{reason="strategy_error"}', values: 50x30 }
    promql_expr_test:
      - expr: count by (alertname, fault) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="RollcallStrategyFailing", fault="strategy"}', value: 1 }

  - name: nor are rejections that stand
    interval: 1m
    input_series:
      - { series: 'rollcall_healthy', values: 1x30 }
      - { series: 'rollcall_pool_rejecting', values: 0x30 }
      - { series: 'rollcall_start_time_seconds', values: 0x30 }
      - { series: 'rollcall_devices{state="reporting"}', values: 50x30 }
      - { series: 'rollcall_devices{state="not_reporting"}', values: 50x30 }
      - { series: 'rollcall_devices_not_reporting{reason="overloaded"}', values: 50x30 }
    promql_expr_test:
      - expr: count by (alertname, fault) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="RollcallOverloaded", fault="gateway"}', value: 1 }

  - name: devices that stay away, or share an id
    interval: 1m
    input_series:
      - { series: 'rollcall_healthy', values: 1x30 }
      - { series: 'rollcall_pool_rejecting', values: 0x30 }
      - { series: 'rollcall_start_time_seconds', values: 0x30 }
      - { series: 'rollcall_devices{state="reporting"}', values: 50x30 }
      - { series: 'rollcall_devices{state="not_reporting"}', values: 50x30 }
      - { series: 'rollcall_devices_not_reporting{reason="restart"}', values: 50x30 }
      - { series: 'rollcall_duplicate_ids_total', values: 0x25 1x4 }
    promql_expr_test:
      - expr: count by (alertname, fault) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="RollcallDevicesNotBack", fault="device"}', value: 1 }
          - { labels: '{alertname="RollcallDuplicateID", fault="device"}', value: 1 }

  - name: no answer
    interval: 1m
    input_series:
      - { series: 'up{job="rollcall"}', values: 0x30 }
    promql_expr_test:
      - expr: count by (alertname, fault) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="RollcallUnreachable", fault="gateway"}', value: 1 }

  - name: running out of room
    interval: 1m
    input_series:
      - { series: 'rollcall_devices{state="reporting"}', values: 50x30 }
      - { series: 'rollcall_devices{state="not_reporting"}', values: 50x30 }
      - { series: 'rollcall_max_devices', values: 105x30 }
      - { series: 'rollcall_pool_blocked_tasks', values: 90x30 }
      - { series: 'rollcall_pool_max_blocked', values: 100x30 }
      - { series: 'rollcall_refusals_total{kind="max_connections"}', values: 0+1x30 }
      - { series: 'rollcall_refusals_total{kind="bad_login"}', values: 0+1x30 }
    promql_expr_test:
      - expr: count by (alertname, fault) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="RollcallNearlyFull", fault="gateway"}', value: 1 }
          - { labels: '{alertname="RollcallPoolNearlyFull", fault="gateway"}', value: 1 }
          - { labels: '{alertname="RollcallLimitReached", fault="gateway"}', value: 1 }

  - name: a slow disk and a slow subscriber
    interval: 1m
    input_series:
      - { series: 'rollcall_commit_duration_seconds_bucket{le="1"}', values: 0+1x30 }
      - { series: 'rollcall_commit_duration_seconds_bucket{le="2.5"}', values: 0+9x30 }
      - { series: 'rollcall_commit_duration_seconds_bucket{le="+Inf"}', values: 0+9x30 }
      - { series: 'rollcall_subscriber_lag', values: 20000x30 }
    promql_expr_test:
      - expr: count by (alertname, fault) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="RollcallSlowCommits", fault="gateway"}', value: 1 }
          - { labels: '{alertname="RollcallSubscriberBehind", fault="subscriber"}', value: 1 }

  - name: a dead link with a full spool
    interval: 1m
    input_series:
      - { series: 'rollcall_uplink_connected', values: 0x30 }
      - { series: 'rollcall_uplink_dropped_total', values: 0+9x30 }
    promql_expr_test:
      - expr: count by (alertname, fault) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="RollcallUplinkBehind", fault="uplink"}', value: 1 }
          - { labels: '{alertname="RollcallUplinkLosingMessages", fault="uplink"}', value: 1 }

  - name: a channel is dead
    interval: 1m
    input_series:
      - { series: 'rollcall_notify_behind_seconds{channel="oncall"}', values: 0+60x30 }
      - { series: 'rollcall_notify_dropped_total{channel="oncall"}', values: 0+1x30 }
    promql_expr_test:
      - expr: count by (alertname, fault) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="RollcallChannelStuck", fault="channel"}', value: 1 }
          - { labels: '{alertname="RollcallNotificationsLost", fault="channel"}', value: 1 }
