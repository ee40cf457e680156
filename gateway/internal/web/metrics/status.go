package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

type statusCollector func() report.Status

// Describe announces nothing: which series exist depends on the status, and
// that cannot be asked for while the gateway is starting.
func (statusCollector) Describe(chan<- *prometheus.Desc) {}

func (status statusCollector) Collect(ch chan<- prometheus.Metric) {
	st, s := status(), scrape(ch)
	s.family("build_info", "Always 1; the label has the version.", prometheus.GaugeValue, "version")(st.Version, 1)
	s.gauge("start_time_seconds", "When the gateway started, in Unix time.", float64(st.Started.Unix()))
	s.gauge("healthy", "1, or 0 while commits or writes to the queue log fail.", bit(st.Problem == ""))
	s.devices(st.Devices)
	s.outages(st.Outages)
	s.pool(st.Pool)
	s.broker(st.Broker)
	s.storage(st.Storage)
	if a := st.OutageArchive; a != nil {
		s.gauge("outage_archive_bytes", "Size of the files of outages.", float64(a.Bytes))
		s.gauge("outage_archive_failing", "1 while the files of outages cannot be written.", bit(a.Problem != ""))
	}
	s.incidents(st.Incidents)
	s.notify(st)
	s.remotes(st)
	if st.Uplink != nil {
		s.uplink(*st.Uplink)
	}
}

// A scrape receives the series of one answer to Prometheus.
type scrape chan<- prometheus.Metric

func (s scrape) devices(c report.Census) {
	state := s.family("devices", "Devices that have a record, by state.", prometheus.GaugeValue, "state")
	state("reporting", float64(c.Reporting))
	state("not_reporting", float64(c.NotReporting))
	s.gauge("max_devices", "The setting presence.max_devices.", float64(c.Max))
	s.gauge("devices_listed", "Devices that are on the roster, and not retired.", float64(c.Listed))
	s.gauge("devices_retired", "Retired devices, which no other series counts.", float64(c.Retired))
	s.gauge("devices_flapping", "Devices marked as flapping, in either state.", float64(c.Flapping))

	reason := s.family("devices_not_reporting", "Devices that are not reporting, by reason.", prometheus.GaugeValue, "reason")
	for r := range wire.Reason(wire.Reasons) {
		if r != wire.Bound {
			reason(r.String(), float64(c.Reasons[r]))
		}
	}
}

func (s scrape) outages(outages []report.Outage) {
	hubs := 0
	for _, o := range outages {
		if o.Hub != "" {
			hubs++
		}
	}
	s.gauge("hubs_lost", "Hubs that are away and have devices reading hub_lost, up to 100.", float64(hubs))
}

func (s scrape) pool(p report.Pool) {
	s.gauge("pool_workers", "Workers in the pool.", float64(p.Workers))
	s.gauge("pool_min_workers", "The setting pool.min_workers.", float64(p.MinWorkers))
	s.gauge("pool_max_workers", "The setting pool.max_workers.", float64(p.MaxWorkers))
	s.gauge("pool_running_tasks", "Evaluations that are running.", float64(p.Running))
	s.gauge("pool_ready_tasks", "Evaluations that wait only for a worker.", float64(p.Ready))
	s.gauge("pool_max_queued", "The setting pool.max_queued, which limits ready tasks.", float64(p.MaxQueued))
	s.gauge("pool_blocked_tasks", "Evaluations that wait for an earlier one of their device.", float64(p.Blocked))
	s.gauge("pool_max_blocked", "The setting pool.max_blocked.", float64(p.MaxBlocked))
	s.gauge("pool_max_blocked_per_device", "The setting pool.max_blocked_per_device.", float64(p.MaxBlockedPerDevice))
	s.gauge("pool_rejecting", "1 if the pool has rejected and has not had room since.", bit(p.Rejecting))
	s.counter("pool_completed_tasks_total", "Evaluations that have run.", p.Completed)

	limit := s.family("pool_rejections_total", "Rejected evaluations, by the limit that they met.", prometheus.CounterValue, "limit")
	limit("max_queued", float64(p.Rejected.MaxQueued))
	limit("max_blocked", float64(p.Rejected.MaxBlocked))
	limit("max_blocked_per_device", float64(p.Rejected.MaxBlockedPerDevice))
	limit("max_attribute_bytes", float64(p.Rejected.MaxAttributeBytes))
}

func (s scrape) broker(b report.Broker) {
	s.gauge("connections", "Open MQTT connections.", float64(b.Connections))
	s.gauge("max_connections", "The setting max_connections.", float64(b.MaxConnections))
	s.gauge("sessions", "MQTT sessions.", float64(b.Sessions))
	s.gauge("subscriber_lag", "How far, in seq, the slowest connected subscriber to presence trails.", float64(b.SubscriberLag))
	s.counter("messages_received_total", "MQTT messages received.", b.Received)
	s.counter("messages_sent_total", "MQTT messages sent.", b.Sent)
	s.counter("messages_dropped_total", "MQTT messages that a subscriber had no room for.", b.Dropped)
	s.counter("messages_throttled_total", "MQTT messages that had to wait for max_publish_rate.", b.Throttled)
	s.counter("stale_unbinds_total", "Unbinds ignored because their sender did not hold the binding.", b.StaleUnbinds)
	s.counter("duplicate_ids_total", "Client ids found in use by two clients.", b.DuplicateIDs)
	s.counter("unknown_payloads_total", "Payloads on status topics that no source understood.", b.UnknownPayloads)

	kind := s.family("refusals_total", "What the broker refused, by limit or other cause.", prometheus.CounterValue, "kind")
	for _, r := range b.Refusals {
		kind(r.Kind, float64(r.Count))
	}
}

func (s scrape) storage(st report.Storage) {
	s.gauge("storage_seq", "The seq of the latest change on disk.", float64(st.Seq))
	s.gauge("storage_bytes", "Size of the database file.", float64(st.Bytes))
	s.gauge("storage_backlog", "Changes that wait for a commit.", float64(st.Backlog))
	s.counter("storage_commits_total", "Commits that succeeded.", st.Commits)
	s.counter("storage_failures_total", "Commits that failed.", st.Failures)
}

func (s scrape) uplink(u report.Uplink) {
	s.gauge("uplink_connected", "1 while the link to the centre is up.", bit(u.Connected))
	s.gauge("uplink_caught_up", "1 while the centre has this site's current records.", bit(u.CaughtUp))
	s.gauge("uplink_lag", "How far, in seq, the centre trails.", float64(u.Lag))
	s.gauge("uplink_spool_messages", "Messages that wait to be forwarded.", float64(u.SpoolMessages))
	s.gauge("uplink_spool_bytes", "Size of the spool.", float64(u.SpoolBytes))
	s.gauge("uplink_max_spool_bytes", "The size past which the spool drops its oldest messages.", float64(u.MaxSpoolBytes))
	s.counter("uplink_forwarded_total", "Messages that the centre has taken.", u.Forwarded)
	s.counter("uplink_received_total", "Messages that came from the centre.", u.Received)
	s.counter("uplink_dropped_total", "Messages dropped for want of room in the spool.", u.Dropped)
	s.counter("uplink_refused_total", "Messages that the centre refused.", u.Refused)
	s.counter("uplink_expired_total", "Messages whose expiry passed in the spool.", u.Expired)
}

func (s scrape) gauge(name, help string, v float64) {
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc(prefix+name, help, nil, nil), prometheus.GaugeValue, v)
}

func (s scrape) counter(name, help string, n uint64) {
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc(prefix+name, help, nil, nil), prometheus.CounterValue, float64(n))
}

// family returns a function that adds the series for one value of a label.
func (s scrape) family(name, help string, kind prometheus.ValueType, label string) func(string, float64) {
	desc := prometheus.NewDesc(prefix+name, help, []string{label}, nil)
	return func(value string, v float64) { s <- prometheus.MustNewConstMetric(desc, kind, v, value) }
}

func bit(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
