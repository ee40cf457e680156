package remote

import (
	"bytes"
	"context"
	"sync"
	"time"

	"example.com/rollcall/gateway/internal/ingest"
	"example.com/rollcall/gateway/internal/mqttclient"
	"example.com/rollcall/gateway/internal/sources"
)

// maxSurveyTime caps how long a survey reads.
const maxSurveyTime = 10 * time.Second

// Findings are what a broker retains that no source reads.
type Findings struct {
	// Retained counts all the retained messages that were seen.
	Retained int
	// Sites counts the statuses of uplinks among them.
	Sites int
	// Suggestions are for those that look like status topics, the most common first.
	Suggestions []sources.Suggestion
}

// Survey connects as a second client, and looks through all that the broker retains for status topics.
// It is the only thing that subscribes to #.
func (r *Remote) Survey(ctx context.Context) (Findings, error) {
	var (
		mu     sync.Mutex
		found  Findings
		survey sources.Survey
	)
	o := r.cfg.Client
	o.ClientID += "-survey"
	o.Received = func(m mqttclient.Message) {
		if !m.Retain {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		found.Retained++
		switch signal := r.cfg.Sources.Read(m.Topic, m.Payload); {
		case ingest.IsSiteStatus(m.Topic) && bytes.Contains(m.Payload, []byte(`"storeId"`)):
			found.Sites++
		case !signal.Status || signal.State == sources.None:
			survey.Add(m.Topic, m.Payload)
		}
	}
	conn := mqttclient.NewConn(ctx)
	defer conn.Close()
	if err := conn.Connect(ctx, r.current.Load(), o); err != nil {
		return Findings{}, err
	}
	if err := conn.Subscribe(0, "#"); err != nil {
		return Findings{}, err
	}
	reading, cancel := context.WithTimeout(ctx, maxSurveyTime)
	defer cancel()
	conn.AwaitSilence(mqttclient.ReplayTime, reading.Done())
	conn.Disconnect()

	mu.Lock()
	defer mu.Unlock()
	found.Suggestions = survey.Suggestions()
	return found, nil
}
