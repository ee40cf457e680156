package notify

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/internal/report"
)

func TestDeadChannelHoldsUpNoOther(t *testing.T) {
	channels := append([]Channel{{Name: "hung", Type: "webhook", URL: "http://127.0.0.1/hung"}}, channelOf(Webhook)...)
	inBubble(t, channels, func(t *testing.T, g *rig, r *receiver) {
		r.handle(func(_ http.ResponseWriter, in request) {
			if in.URL.Path == "/hung" {
				<-in.Context().Done()
			}
		})
		start := time.Now()
		g.tell(numbered("opened", 3)...)
		g.Enqueue("oncall", "key", notification("opened 1"))
		equal(t, "the other channel got", taken(r.after(0)), "opened 1")
		equal(t, "time taken", time.Since(start), 0)

		r.after(stuckAfter)
		s := g.state()
		equal(t, "state", fmt.Sprintln(s.Waiting, s.BehindSeconds, s.Stuck, s.Error), "3 300 true no answer in time\n")
	})
}

func TestNotificationIsStoredBeforeItIsSent(t *testing.T) {
	inBubble(t, channelOf(Webhook), func(t *testing.T, g *rig, r *receiver) {
		crashed := t.TempDir()
		r.handle(func(http.ResponseWriter, request) { must(t, os.CopyFS(crashed, os.DirFS(g.cfg.Dir))) })
		g.tell("opened 1")
		first := r.after(0)

		r.handle(nil)
		g.cfg.Dir = crashed
		g.restart()
		g.tell("opened 1") // The caller has not heard that it was stored.
		again := r.after(time.Minute)
		equal(t, "sent after the crash", taken(again), "opened 1")
		equal(t, "id", again[0].Header.Get("webhook-id"), first[0].Header.Get("webhook-id"))
		equal(t, "body", again[0].body, first[0].body)

		g.restart()
		g.tell("opened 1")
		equal(t, "sent after a stop", taken(r.after(time.Minute)), "")
	})
}

func TestFailingDiskDoesNotKeepANotificationBack(t *testing.T) {
	inBubble(t, channelOf(Webhook), func(t *testing.T, g *rig, r *receiver) {
		must(t, os.WriteFile(g.cfg.Dir, nil, 0o600)) // The folder cannot be made now.
		g.tell("opened 1", "resolved 1")
		equal(t, "sent", taken(r.after(storeTimeout)), "opened 1, resolved 1")
		r.answer(503)
		g.tell("opened 2")
		if g.Sync(t.Context()) == nil || g.problem() == nil {
			t.Error("the failing disk went unnoticed")
		}

		must(t, os.Remove(g.cfg.Dir))
		must(t, g.Sync(t.Context()))
		r.answer(200)
		g.restart()
		equal(t, "sent once the disk works", taken(r.after(0)), "opened 2")
	})
}

func TestNotificationIsRetriedForADayUnderOneID(t *testing.T) {
	inBubble(t, channelOf(Webhook), func(t *testing.T, g *rig, r *receiver) {
		r.answer(500)
		g.tell("opened 1")
		tries := r.after(25 * time.Hour)
		for i, try := range tries[1:] {
			equal(t, "id", try.Header.Get("webhook-id"), tries[0].Header.Get("webhook-id"))
			if gap, want := try.at.Sub(tries[i].at), min(minBackoff<<min(i, 20), maxBackoff); gap < want || gap > want+want/8 {
				t.Fatalf("retry %d came after %v, want %v", i+1, gap, want)
			}
		}
		if span := tries[len(tries)-1].at.Sub(tries[0].at); span < giveUpAfter-2*maxBackoff || span > giveUpAfter {
			t.Errorf("it was retried for %v", span)
		}
		equal(t, "waiting and dropped", fmt.Sprint(g.state().Waiting, g.state().Dropped), "0 1")
		equal(t, "warnings", strings.Count(g.logged.String(), "level=WARN"), 2)
	})
}

func TestIDDependsOnStoreChannelAndKey(t *testing.T) {
	ids := []string{notificationID("s", "ab", "c"), notificationID("s", "a", "bc"), notificationID("t", "a", "bc")}
	equal(t, "distinct ids", len(slices.Compact(slices.Sorted(slices.Values(ids)))), 3)
}

func TestRetryAfterIsHonoured(t *testing.T) {
	for _, header := range []http.Header{
		{"Retry-After": {"1800"}},
		// The receiver's clock is years from ours.
		{"Retry-After": {"Tue, 01 Jan 2030 10:30:00 GMT"}, "Date": {"Tue, 01 Jan 2030 10:00:00 GMT"}},
	} {
		inBubble(t, channelOf(Webhook), func(t *testing.T, g *rig, r *receiver) {
			r.handle(func(w http.ResponseWriter, _ request) {
				for key, values := range header {
					w.Header()[key] = values
				}
				w.WriteHeader(http.StatusTooManyRequests)
			})
			g.tell("opened 1")
			r.after(time.Minute)
			r.answer(200)
			g.tell("opened 2")
			equal(t, "requests after a new notification", len(r.after(time.Minute)), 0)
			g.reload(g.settings.Channels...)
			equal(t, "requests after a reload", len(r.after(28*time.Minute-time.Second)), 0)
			equal(t, "sent", taken(r.after(time.Second)), "opened 1, opened 2")
		})
	}
}

func TestNotificationsOfOneIncidentArriveInOrder(t *testing.T) {
	inBubble(t, channelOf(Webhook), func(t *testing.T, g *rig, r *receiver) {
		seed := rand.Uint64()
		t.Log("seed", seed)
		luck, steps := rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2))
		r.handle(func(w http.ResponseWriter, _ request) { w.WriteHeader([]int{200, 500, 503}[luck.IntN(3)]) })
		verbs, want := []string{"opened", "repeated", "acknowledged", "resolved"}, make([][]string, 12)
		for range 100 {
			id := steps.IntN(len(want))
			if told := len(want[id]); told < len(verbs) {
				want[id] = append(want[id], fmt.Sprint(verbs[told], " ", id))
				g.tell(want[id][told])
			}
			time.Sleep(time.Duration(steps.IntN(3)) * time.Second)
			if steps.IntN(20) == 0 {
				g.restart()
			}
		}
		got := make([][]string, len(want))
		for _, in := range r.after(20 * time.Hour) {
			if in.status == http.StatusOK {
				id := decode[report.Notification](t, in.body).Data.ID
				got[id] = append(got[id], in.event())
			}
		}
		equal(t, "events by incident", fmt.Sprint(got), fmt.Sprint(want))
	})
}

func TestUnwelcomeNotificationHoldsUpNoOtherIncident(t *testing.T) {
	for status, want := range map[int]string{
		400: "resolved 1, opened 2; 0 waiting, 1 refused",
		403: "opened 2; 2 waiting, 0 refused",
		500: "opened 2; 2 waiting, 0 refused",
	} {
		inBubble(t, channelOf(Webhook), func(t *testing.T, g *rig, r *receiver) {
			r.handle(func(w http.ResponseWriter, in request) {
				if in.event() == "opened 1" {
					w.WriteHeader(status)
				}
			})
			g.tell("opened 1", "resolved 1")
			time.Sleep(time.Hour)
			g.tell("opened 2")
			got := taken(r.after(freshBackoff))
			equal(t, fmt.Sprint(status), fmt.Sprintf("%s; %d waiting, %d refused", got, g.state().Waiting, g.state().Refused), want)
		})
	}
}

func TestRefusalIsFinalWhereTheServiceSaysSo(t *testing.T) {
	inBubble(t, channelOf(Slack), func(t *testing.T, g *rig, r *receiver) {
		r.handle(func(w http.ResponseWriter, _ request) { http.Error(w, "invalid_payload", http.StatusBadRequest) })
		g.tell("opened 1")
		equal(t, "attempts", len(r.after(time.Hour)), 1)
		r.handle(func(w http.ResponseWriter, _ request) { http.Error(w, "invalid_token", http.StatusBadRequest) })
		g.tell("opened 2")
		r.after(time.Hour)
		equal(t, "refused and waiting", fmt.Sprint(g.state().Refused, g.state().Waiting), "1 1")
	})
}

func TestWebhooksRefusalIsFinalOnceAnotherGoesThrough(t *testing.T) {
	inBubble(t, channelOf(Webhook), func(t *testing.T, g *rig, r *receiver) {
		r.answer(400) // This is how many receivers answer a wrong signature.
		g.tell(numbered("opened", 3)...)
		r.after(time.Hour)
		r.handle(func(w http.ResponseWriter, in request) {
			if in.event() == "opened 2" {
				w.WriteHeader(http.StatusBadRequest)
			}
		})
		r.after(time.Hour)
		s := g.state()
		equal(t, "sent, refused and waiting", fmt.Sprint(s.Sent, s.Refused, s.Waiting), "2 1 0")
	})
}

func TestWrongLoginLosesNothingOnceItIsMended(t *testing.T) {
	inBubble(t, channelOf(Webhook), func(t *testing.T, g *rig, r *receiver) {
		r.handle(func(w http.ResponseWriter, in request) {
			if _, password, _ := in.BasicAuth(); password != "right" {
				w.WriteHeader(http.StatusUnauthorized)
			}
		})
		g.tell("opened 1", "resolved 1")
		r.after(time.Hour)
		mended := g.settings.Channels[0]
		mended.Username, mended.PasswordFile = "gateway", secretFile(t, "right")
		g.reload(mended)
		equal(t, "sent", taken(r.after(0)), "opened 1, resolved 1")
		equal(t, "error", g.state().Error, "")
	})
}

func TestChannelThatIsFarBehindGetsASummary(t *testing.T) {
	inBubble(t, channelOf(Ntfy), func(t *testing.T, g *rig, r *receiver) {
		r.answer(503)
		urgent := notification("opened 99")
		urgent.Data.Severity = report.Critical
		g.tell(slices.Concat(numbered("opened", 30), numbered("resolved", 20))...)
		g.Enqueue("oncall", "urgent", urgent)
		r.after(time.Hour)
		r.answer(200)
		got := r.after(time.Hour)
		equal(t, "messages", len(got), 1)
		m := decode[ntfyMessage](t, got[0].body)
		equal(t, "title", m.Title, "[plant-1] Incidents: 11 open, 20 resolved")
		equal(t, "priority", m.Priority, 5)
		contains(t, m.Message, "51 notifications since Sun 5 Jul 02:17 UTC.\n- Down: pump-99, since", "- Resolved: pump-1,", "16 more")
		equal(t, "summarized", g.state().Summarized, 51)
	})
}

func TestWebhookThatIsFarBehindGetsTheLatestOfEachIncident(t *testing.T) {
	inBubble(t, channelOf(Webhook), func(t *testing.T, g *rig, r *receiver) {
		r.answer(503)
		g.tell("opened 1", "opened 2", "resolved 2")
		for i := range 200 {
			g.Enqueue("oncall", fmt.Sprint(i), notification("repeated 1"))
		}
		r.after(time.Hour)
		r.answer(200)
		got := strings.Split(taken(r.after(time.Hour)), ", ")
		equal(t, "sent", fmt.Sprint(slices.Sorted(slices.Values(got))), "[opened 1 repeated 1 resolved 2]")
	})
}

func TestQueueAndLogAreBounded(t *testing.T) {
	inBubble(t, channelOf(Webhook), func(t *testing.T, g *rig, r *receiver) {
		r.answer(503)
		g.tell(numbered("opened", maxWaiting+5)...)
		r.after(time.Second)
		equal(t, "waiting and dropped", fmt.Sprint(g.state().Waiting, g.state().Dropped), fmt.Sprint(maxWaiting, 5))

		g.Close()
		r.answer(200)
		g.open()
		got := strings.Split(taken(r.after(time.Second)), ", ")
		equal(t, "sent after a restart", fmt.Sprint(len(got), " from ", got[0]), fmt.Sprint(maxWaiting, " from opened 6"))
	})
}

func TestLogDoesNotGrowWithWhatWasSent(t *testing.T) {
	inBubble(t, channelOf(Webhook), func(t *testing.T, g *rig, r *receiver) {
		for i := range 100 {
			n := notification("opened 1")
			n.Data.Summary = strings.Repeat("x", 32<<10)
			g.Enqueue("oncall", fmt.Sprint(i), n)
			r.after(0)
		}
		if s := g.outbox.log.Stats(); s.Bytes > 2<<20 || s.Events > 40 {
			t.Errorf("the log holds %+v", s)
		}
	})
}

func TestRenamedChannelKeepsItsQueue(t *testing.T) {
	for name, apply := range map[string]func(*rig){
		"reload": func(g *rig) { g.reload(g.settings.Channels...) }, "restart": (*rig).restart,
	} {
		inBubble(t, channelOf(Webhook), func(t *testing.T, g *rig, r *receiver) {
			r.answer(503)
			g.tell("opened 1")
			r.after(0)
			g.settings.Channels[0].Name = "night"
			apply(g)
			g.Enqueue("oncall", "the end", notification("resolved 1"))
			g.restart()
			r.answer(200)
			equal(t, "sent after a "+name, taken(r.after(time.Minute)), "opened 1, resolved 1")
		})
	}
}

func TestRemovedChannelIsDroppedAloud(t *testing.T) {
	inBubble(t, channelOf(Webhook), func(t *testing.T, g *rig, r *receiver) {
		r.answer(503)
		g.tell("opened 1")
		g.reload(Channel{Name: "other", Type: "webhook", URL: "http://127.0.0.1/other"})
		g.Enqueue("oncall", "late", notification("opened 2"))
		contains(t, g.logged.String(), `removed channel" channel=oncall dropped=1`, `unknown channel" channel=oncall incident=2`)
		r.answer(200)
		g.settings.Channels = channelOf(Webhook)
		g.restart()
		equal(t, "sent", taken(r.after(time.Hour)), "")
	})
}

func TestGatewayWithoutChannelsWritesNothing(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, g *rig, _ *receiver) {
		must(t, g.Sync(t.Context()))
		g.restart()
		if _, err := os.Stat(g.cfg.Dir); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("the folder was made: %v", err)
		}
	})
}

func TestStopSendsWhatWaitsButNotForLong(t *testing.T) {
	inBubble(t, channelOf(Webhook), func(t *testing.T, g *rig, r *receiver) {
		r.handle(func(_ http.ResponseWriter, in request) {
			if in.event() == "opened 3" {
				<-in.Context().Done()
			}
		})
		start := time.Now()
		g.tell(numbered("opened", 3)...)
		g.Close()
		equal(t, "time taken", time.Since(start), drainTime)
		equal(t, "sent before the stop", taken(r.after(0)), "opened 1, opened 2")
		r.handle(nil)
		g.open()
		equal(t, "sent after it", taken(r.after(0)), "opened 3")
	})
}

func TestNoSecretIsShownAndNoRedirectFollowed(t *testing.T) {
	channel := Channel{Name: "oncall", Type: "ntfy", URL: "http://127.0.0.1/SECRET-topic?auth=SECRET-query", SecretFile: secretFile(t, "tk_SECRET")}
	inBubble(t, []Channel{channel}, func(t *testing.T, g *rig, r *receiver) {
		r.handle(func(w http.ResponseWriter, in request) {
			http.Error(w, fmt.Sprint("\x1b[2J", in.URL, in.Header["Authorization"], in.body), http.StatusForbidden)
		})
		g.tell("opened 1")
		r.after(0)
		test, _ := g.Test(t.Context(), "oncall")
		said := fmt.Sprint(g.logged.String(), g.state(), test)
		contains(t, said, "403 Forbidden", "[hidden]")
		if strings.Contains(said, "SECRET") || strings.Contains(said, "\x1b") {
			t.Errorf("it said: %s", said)
		}

		r.handle(func(w http.ResponseWriter, in request) {
			http.Redirect(w, in.Request, "/elsewhere", http.StatusTemporaryRedirect)
		})
		for _, in := range r.after(time.Minute) {
			equal(t, "path", in.URL.Path, "/")
		}
		equal(t, "error", g.state().Error, "307 Temporary Redirect: redirects are not followed")
		must(t, g.Sync(t.Context()))
		files, _ := filepath.Glob(filepath.Join(g.cfg.Dir, "*"))
		if stored, err := os.ReadFile(files[0]); err != nil || strings.Contains(string(stored), "SECRET") {
			t.Errorf("the log holds %q: %v", stored, err)
		}
	})
}

func TestDeadmanPingsOnlyWhileHealthy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := new(receiver)
		r.handle(func(w http.ResponseWriter, in request) {
			if in.Method != http.MethodGet {
				w.WriteHeader(http.StatusBadGateway)
			}
		})
		var diskFails atomic.Bool
		g := newRig(t, r, channelOf(Webhook)...)
		g.settings.Deadman = Deadman{URL: "http://127.0.0.1/ping", Every: time.Minute}
		g.cfg.Problem = func() error {
			if diskFails.Load() {
				return errors.New("disk full")
			}
			return nil
		}
		g.restart()
		expect := func(d time.Duration, pings int, problem string) {
			t.Helper()
			got := slices.DeleteFunc(r.after(d), func(in request) bool { return in.Method != http.MethodGet })
			equal(t, "pings", len(got), pings)
			equal(t, "error", g.deadman.status().Error, problem)
		}
		expect(150*time.Second, 3, "")
		diskFails.Store(true)
		expect(3*time.Minute, 0, "withheld: disk full")
		diskFails.Store(false)
		g.tell("opened 1")
		expect(stuckAfter, 5, "")
		expect(time.Hour, 0, `withheld: the channel "oncall" is stuck`)
		r.answer(200)
		r.after(2 * maxBackoff)
		expect(2*time.Minute, 2, "")
	})
}
