package notify

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// A webhookSender posts the notification itself, as Standard Webhooks has it.
type webhookSender struct{ *channel }

func (s webhookSender) send(ctx context.Context, m message) (string, error) {
	body, err := json.Marshal(m.entry.Notification)
	if err != nil {
		return "", &failure{text: err.Error(), refused: true}
	}
	// The timestamp is that of the attempt, since receivers refuse an old one.
	now, header := time.Now(), make(http.Header)
	header.Set(standardwebhooks.HeaderWebhookID, m.id)
	header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	header.Set("Rollcall-Site", m.place.site)
	if s.signer != nil {
		signature, err := s.signer.Sign(m.id, now, body)
		if err != nil {
			return "", err
		}
		header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	}
	r, err := s.do(ctx, http.MethodPost, s.url, header, body)
	return r.text, err
}

// An mqttSender publishes the body of a webhook on the gateway's own broker.
type mqttSender struct {
	topic   string
	publish func(topic string, payload []byte) error
}

func (s mqttSender) send(_ context.Context, m message) (string, error) {
	body, err := json.Marshal(m.entry.Notification)
	if err != nil {
		return "", &failure{text: err.Error(), refused: true}
	}
	return "published on " + s.topic, s.publish(s.topic, body)
}
