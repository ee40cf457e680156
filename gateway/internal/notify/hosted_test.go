package notify

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

func TestWebhookIsSignedAfreshForEachAttempt(t *testing.T) {
	key := []byte("a key of twenty-four bytes or more")
	secret, channels := "whsec_"+base64.StdEncoding.EncodeToString(key), channelOf(Webhook)
	channels[0].SecretFile = secretFile(t, secret)
	inBubble(t, channels, func(t *testing.T, g *rig, r *receiver) {
		r.answer(503)
		g.tell("opened 1")
		r.after(time.Hour)
		verifier, err := standardwebhooks.NewWebhook(secret)
		must(t, err)
		r.handle(func(w http.ResponseWriter, in request) {
			if verifier.Verify([]byte(in.body), in.Header) != nil {
				w.WriteHeader(http.StatusUnauthorized)
			}
		})
		got := r.after(2 * maxBackoff)
		equal(t, "sent", taken(got), "opened 1")

		h, mac := got[0].Header, hmac.New(sha256.New, key)
		fmt.Fprintf(mac, "%s.%s.%s", h.Get("webhook-id"), h.Get("webhook-timestamp"), got[0].body)
		equal(t, "signature", h.Get("webhook-signature"), "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
		equal(t, "headers", h.Get("Content-Type")+" "+h.Get("Rollcall-Site"), "application/json plant-1")
		contains(t, got[0].body, `{"type":"incident.opened","timestamp":"2026-07-05T02:17:00Z","data":{"id":1,`)
	})
}

// slackStandIn keeps the rules of Slack's incoming webhooks: one message a second, and the limits of blocks.
func slackStandIn(t *testing.T) func(http.ResponseWriter, request) {
	var last time.Time
	return func(w http.ResponseWriter, in request) {
		if time.Since(last) < time.Second {
			w.Header().Set("Retry-After", "30")
			http.Error(w, "rate_limited", http.StatusTooManyRequests)
			return
		}
		last = time.Now()
		post := decode[struct {
			Text   string
			Blocks []struct {
				Type string
				Text struct {
					Type, Text string
					Emoji      *bool
				}
			}
		}](t, in.body)
		valid := post.Text != "" && len(post.Text) <= 40_000 && len(post.Blocks) <= 50
		for _, b := range post.Blocks {
			length, limit := utf8.RuneCountInString(b.Text.Text), map[string]int{"header": 150, "section": 3000}[b.Type]
			valid = valid && 0 < length && length <= limit && (b.Text.Type == "plain_text" || b.Type == "section" && b.Text.Type == "mrkdwn")
			valid = valid && (b.Text.Emoji == nil || b.Text.Type == "plain_text")
			if b.Text.Type == "plain_text" && (b.Text.Emoji == nil || *b.Text.Emoji) {
				t.Errorf("the :ab: of a MAC address may be shown as an emoji in a %s", b.Type)
			}
			if b.Text.Type == "mrkdwn" && !strings.HasPrefix(b.Text.Text, "<https://gw.example/#/incidents") {
				t.Errorf("this is read as markup: %s", b.Text.Text)
			}
		}
		if strings.ContainsAny(post.Text, "<>") {
			t.Errorf("this may mention someone: %s", post.Text)
		}
		if !valid {
			http.Error(w, "invalid_payload", http.StatusBadRequest)
		}
	}
}

func TestSlackTakesEveryMessage(t *testing.T) {
	inBubble(t, channelOf(Slack), func(t *testing.T, g *rig, r *receiver) {
		r.handle(slackStandIn(t))
		for _, count := range []int{5, 200} {
			for i, event := range numbered("opened", count) {
				g.Enqueue("oncall", fmt.Sprint(count, i), awkward(event))
			}
			r.after(time.Minute)
		}
		s := g.state()
		equal(t, "failures", s.Failures, 0)
		equal(t, "told", s.Sent+s.Summarized, 205)

		r.handle(func(w http.ResponseWriter, _ request) { http.Error(w, "channel_is_archived", http.StatusGone) })
		test, err := g.Test(t.Context(), "oncall")
		equal(t, "test", fmt.Sprint(test, err), "{oncall false 410 Gone: channel_is_archived} <nil>")
	})
}

const routingKey = "0123456789abcdef0123456789abcdef"

// A pagerDutyStandIn keeps the rules of the Events API v2, and the state of each alert.
type pagerDutyStandIn struct {
	t      *testing.T
	alerts map[string]string
}

func (p pagerDutyStandIn) serve(w http.ResponseWriter, in request) {
	e := decode[struct {
		RoutingKey string `json:"routing_key"`
		Action     string `json:"event_action"`
		Key        string `json:"dedup_key"`
		Payload    struct {
			Summary, Source, Severity string
			Timestamp                 time.Time
		}
	}](p.t, in.body)
	valid := len(in.body) <= 512<<10 && e.RoutingKey == routingKey && e.Key != "" && len(e.Key) <= 255
	switch e.Action {
	case "trigger":
		valid = valid && e.Payload.Summary != "" && utf8.RuneCountInString(e.Payload.Summary) <= 1024 && e.Payload.Source != "" &&
			slices.Contains([]string{"critical", "error", "warning", "info"}, e.Payload.Severity)
	case "acknowledge", "resolve":
	default:
		valid = false
	}
	if !valid {
		http.Error(w, `{"status":"invalid event"}`, http.StatusBadRequest)
		return
	}
	// Only a trigger makes an alert, and it does not undo an acknowledgement.
	if state := p.alerts[e.Key]; (e.Action == "trigger") == (state == "" || state == "resolve") {
		p.alerts[e.Key] = e.Action
	}
	w.WriteHeader(http.StatusAccepted)
}

func withPagerDuty(t *testing.T, test func(*testing.T, *rig, *receiver, pagerDutyStandIn)) {
	channels := channelOf(PagerDuty)
	channels[0].SecretFile = secretFile(t, routingKey)
	inBubble(t, channels, func(t *testing.T, g *rig, r *receiver) {
		p := pagerDutyStandIn{t, make(map[string]string)}
		r.handle(p.serve)
		test(t, g, r, p)
	})
}

func TestPagerDutyFollowsTheIncident(t *testing.T) {
	withPagerDuty(t, func(t *testing.T, g *rig, r *receiver, p pagerDutyStandIn) {
		for _, step := range [][2]string{{"opened", "trigger"}, {"repeated", "trigger"}, {"acknowledged", "acknowledge"}, {"resolved", "resolve"}} {
			g.Enqueue("oncall", step[0], awkward(step[0]+" 7"))
			r.after(time.Second)
			equal(t, "alerts", fmt.Sprint(p.alerts), "map[rollcall-store-7:"+step[1]+"]")
			g.cfg.StoreID += "-restored"
			g.restart()
		}
	})
}

func TestPagerDutyThatIsFarBehindLosesNoResolve(t *testing.T) {
	withPagerDuty(t, func(t *testing.T, g *rig, r *receiver, p pagerDutyStandIn) {
		g.tell("opened 1")
		r.after(time.Second)
		r.answer(503)
		g.tell("resolved 1")
		r.after(3 * giveUpAfter)
		g.tell(slices.Concat(numbered("opened", 30)[1:], numbered("resolved", 29)[1:], []string{"acknowledged 30"})...)
		r.after(time.Hour)
		r.handle(p.serve)
		r.after(time.Hour)
		// Nobody is paged for the incidents that began and ended meanwhile.
		if want := map[string]string{"rollcall-store-1": "resolve", "rollcall-store-30": "acknowledge"}; !maps.Equal(p.alerts, want) {
			t.Errorf("the alerts are %v, want %v", p.alerts, want)
		}
	})
}

func TestAlertmanagerIsRefreshedWhileOpenAlsoAfterARestart(t *testing.T) {
	inBubble(t, channelOf(Alertmanager), func(t *testing.T, g *rig, r *receiver) {
		firing := func(d time.Duration) (posts []string) {
			for _, in := range r.after(d) {
				equal(t, "path", in.URL.Path, "/hook/token-in-path/api/v2/alerts")
				var ids string
				for _, a := range decode[[]alert](t, in.body) {
					if a.EndsAt.IsZero() {
						ids += a.Labels["incident"]
					}
				}
				posts = append(posts, ids)
			}
			return posts
		}
		g.tell("opened 1", "opened 2", "opened 3", "acknowledged 2", "resolved 3")
		r.after(time.Second)
		equal(t, "refreshes", fmt.Sprint(firing(2*refreshEvery)), "[12 12]")
		g.restart()
		equal(t, "refreshes after a restart", fmt.Sprint(firing(refreshEvery)), "[12 12]")
		g.tell("resolved 1", "resolved 2")
		r.after(time.Second)
		equal(t, "refreshes once all is resolved", len(firing(time.Hour)), 0)
	})
}

func TestAlertmanagerIsResolvedByItsOwnClock(t *testing.T) {
	inBubble(t, channelOf(Alertmanager), func(t *testing.T, g *rig, r *receiver) {
		theirs := time.Now().Add(-time.Hour).UTC()
		r.handle(func(w http.ResponseWriter, _ request) { w.Header().Set("Date", theirs.Format(http.TimeFormat)) })
		g.tell("opened 1", "resolved 1")
		got := r.after(0)
		equal(t, "end", decode[[]alert](t, got[len(got)-1].body)[0].EndsAt, theirs)
	})
}
