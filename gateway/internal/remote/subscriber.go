package remote

import (
	"context"
	"errors"
	"slices"
	"time"

	"example.com/rollcall/gateway/internal/mqttclient"
	"example.com/rollcall/internal/backoff"
	"example.com/rollcall/internal/topic"
)

const (
	// longReplay is the least number of retained messages at which a broker may have cut a replay short. Mosquitto
	// drops what fits neither its socket nor a queue that by default has this length.
	longReplay = 1000

	// shortPause is the least silence that ends a short replay. The time that the broker took to
	// answer the subscription is added, since a busy broker also pauses for longer.
	shortPause = 25 * time.Millisecond

	// maxRounds caps how often a long replay is asked for again. TCP enlarges the
	// connection's buffers during each round, so that more of the next one fits.
	maxRounds = 6

	// maxCounted caps the replays whose messages are counted at a time.
	maxCounted = 32
)

// A subscriber makes a connection's subscriptions, one at a time, and sees that their replays are whole. They
// are all at QoS 0: without a stored session QoS 1 would bring nothing more, and brokers cut its replays shorter.
type subscriber struct {
	*session

	// patient makes even a short replay end only after [mqttclient.ReplayTime] of silence. It is set
	// if the broker left a request of an earlier connection unanswered.
	patient bool

	// asked has each filter that has been asked for, and says whether its retained messages are wanted.
	asked map[string]bool
	// granted holds the filters that are subscribed to.
	granted []string

	// replays holds the latest, newest first. The session's lock guards it, and what it points to.
	replays []*replay
}

// A replay counts the retained messages for one subscription.
type replay struct {
	filter string
	count  int
	// first is the topic of the first message. It is asked for by name at the end of a later
	// round, so that round is whole if the topic comes twice.
	first      string
	firstCount int
}

// countLocked counts a retained message.
func (s *subscriber) countLocked(name string) {
	i := slices.IndexFunc(s.replays, func(r *replay) bool { return topic.Match(r.filter, name) })
	if i < 0 {
		return
	}
	r := s.replays[i]
	r.count++
	if r.first == "" {
		r.first = name
	}
	// The MQTT 3.1.1 library may put the named topic before the filter. The topic then comes twice
	// at the very start, which does not show that the replay is whole.
	if name == r.first && (r.firstCount == 0 || r.count > 2) {
		r.firstCount++
	}
}

// subscribe asks for the filters that are new, and returns once the replays of those in retained are over.
func (s *subscriber) subscribe(retained, live []string) error {
	askedBefore := len(s.asked)
	// Short replays are checked together at the end, so that they share one wait for silence.
	var short []*replay
	for _, filter := range retained {
		if _, known := s.asked[filter]; known || s.isCovered(filter) {
			continue
		}
		s.asked[filter] = true
		r := &replay{filter: filter}
		granted, err := s.ask(filter, func() error { return s.readRound(r) })
		switch {
		case granted && s.countOf(r) >= longReplay:
			err = s.complete(r)
		case granted:
			short = append(short, r)
		}
		if err != nil {
			return err
		}
	}
	for _, filter := range live {
		if _, known := s.asked[filter]; known || s.isCovered(filter) {
			continue
		}
		s.asked[filter] = false
		if _, err := s.ask(filter, func() error { return s.subscribeLive(filter) }); err != nil {
			return err
		}
	}
	if len(s.asked) == askedBefore {
		return nil
	}
	if slices.ContainsFunc(short, func(r *replay) bool { return !s.isWhole(r) }) {
		s.conn.AwaitSilence(mqttclient.ReplayTime, nil)
	}
	for _, r := range short {
		if err := s.complete(r); err != nil {
			return err
		}
	}
	return s.dropCovered()
}

func (s *subscriber) isCovered(filter string) bool {
	return slices.ContainsFunc(s.granted, func(other string) bool { return other != filter && topic.Covers(other, filter) })
}

// dropCovered ends the subscriptions that a wider one has taken over from, since a broker may send a message once for each.
func (s *subscriber) dropCovered() error {
	var covered []string
	for _, filter := range s.granted {
		if s.isCovered(filter) {
			covered = append(covered, filter)
		}
	}
	if len(covered) == 0 {
		return context.Cause(s.conn.Context())
	}
	s.granted = slices.DeleteFunc(s.granted, func(filter string) bool { return slices.Contains(covered, filter) })
	return s.conn.Unsubscribe(covered...)
}

// ask makes a request for a filter, and keeps track of whether the broker refuses it.
func (s *subscriber) ask(filter string, request func() error) (granted bool, err error) {
	err = request()
	wasRefused := slices.Contains(s.refusedFilters(), filter)
	switch {
	case errors.Is(err, mqttclient.ErrRefused) && !wasRefused:
		s.log.Warn("remote refuses a subscription, so devices may be missing; trying again", "filter", filter, "error", err)
		s.update(func() { s.refused = append(s.refused, filter) })
		return false, nil
	case errors.Is(err, mqttclient.ErrRefused):
		return false, nil
	case err != nil:
		return false, err
	case wasRefused:
		s.log.Info("remote has granted a subscription", "filter", filter)
		s.update(func() { s.refused = slices.DeleteFunc(s.refused, func(f string) bool { return f == filter }) })
	}
	s.granted = append(s.granted, filter)
	return true, nil
}

func (s *subscriber) refusedFilters() (filters []string) {
	s.update(func() { filters = slices.Clone(s.refused) })
	return filters
}

// retryRefused asks again for the filters that were refused. An operator may have mended an ACL.
func (s *subscriber) retryRefused() error {
	var retained, live []string
	for _, filter := range s.refusedFilters() {
		if s.asked[filter] {
			retained = append(retained, filter)
		} else {
			live = append(live, filter)
		}
		delete(s.asked, filter)
	}
	return s.subscribe(retained, live)
}

func (s *subscriber) subscribeLive(filter string) error {
	if s.cfg.Client.Protocol == mqttclient.MQTT311 {
		return s.readRound(&replay{filter: filter}) // MQTT 3.1.1 cannot turn the replay off.
	}
	return s.conn.SubscribeLive(filter)
}

// readRound subscribes, and waits for the replay. Mosquitto would drop its answer to a request that came meanwhile.
func (s *subscriber) readRound(r *replay) error {
	filters := []string{r.filter}
	s.locked(func() {
		if r.first != "" {
			filters = append(filters, r.first)
		}
		r.count, r.firstCount = 0, 0
		s.replays = slices.Insert(s.replays[:min(len(s.replays), maxCounted-1)], 0, r)
	})
	began := time.Now()
	if err := s.conn.Subscribe(0, filters...); err != nil {
		return err
	}
	answered := time.Now()
	pause := min(shortPause+answered.Sub(began), mqttclient.ReplayTime)
	for backoff.Sleep(s.conn.Context(), shortPause) && !s.isWhole(r) {
		if s.patient || len(filters) > 1 || s.countOf(r) >= longReplay {
			pause = mqttclient.ReplayTime
		}
		if min(time.Since(answered), s.conn.Silence()) >= pause {
			break
		}
	}
	return context.Cause(s.conn.Context())
}

func (s *subscriber) countOf(r *replay) (count int) {
	s.locked(func() { count = r.count })
	return count
}

// isWhole reports whether a replay is known to have lost nothing.
func (s *subscriber) isWhole(r *replay) (whole bool) {
	s.locked(func() { whole = r.firstCount >= 2 })
	return whole || s.sites != nil && s.sites.HasAll(r.filter)
}

// complete asks for a long replay again until it is whole. If it never is, a second client gets what it can.
func (s *subscriber) complete(r *replay) error {
	if s.countOf(r) < longReplay {
		return nil
	}
	for round := 0; round < maxRounds && !s.isWhole(r); round++ {
		if err := s.readAgain(r); err != nil {
			return err
		}
	}
	if s.isWhole(r) {
		return nil
	}
	o := s.options()
	o.ClientID += "-replay"
	s.locked(func() { s.replays = nil }) // A message that is sent again would pass for the end of a round.
	err := mqttclient.ReadResuming(s.conn.Context(), s.address, o, r.filter)
	if !s.isWhole(r) && s.conn.Context().Err() == nil {
		s.log.Warn("remote cuts its retained messages short, so devices may be missing; on Mosquitto, raise max_queued_messages above their number",
			"filter", r.filter, "error", err)
		s.update(func() { s.cutShort = append(s.cutShort, r.filter) })
	}
	return context.Cause(s.conn.Context())
}

func (s *subscriber) readAgain(r *replay) error {
	var first string
	s.locked(func() { first = r.first })
	if err := s.readRound(r); err != nil && !errors.Is(err, mqttclient.ErrRefused) {
		return err
	}
	s.locked(func() {
		if r.firstCount == 0 {
			r.first = "" // The topic has been cleared, so the next round chooses another.
		}
	})
	if first == "" {
		return nil
	}
	return s.conn.Unsubscribe(first)
}
