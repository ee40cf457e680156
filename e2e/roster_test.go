package e2e

import (
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

// startWithCustomer confines the user viewer to the label customer=acme.
func startWithCustomer(t *testing.T) *site {
	return startWithLogins(t, func(cfg *gateway.Config) {
		acme, err := gateway.NewLabels(map[string]string{"customer": "acme"})
		noError(t, err)
		cfg.Auth.Users = slices.Insert(slices.DeleteFunc(cfg.Auth.Users, func(u gateway.User) bool { return u.Match == "viewer" }),
			0, gateway.User{Match: "viewer", Role: "observer", Labels: acme})
	})
}

func TestRosterThroughTheAPI(t *testing.T) {
	t.Parallel()
	s := startWithCustomer(t)
	admin := s.api().as("root")
	s.Connect("stranger")
	s.expect("stranger", online(""))
	const file = "id,name,customer,retired\npump-1,Feed pump,acme,\npump-2,,acme,yes\nvalve/1,,beta,\n"
	s.api().as("auditor").sending(file).expect(403, "POST /api/v1/roster")
	admin.sending(file).expect(200, "POST /api/v1/roster?dry_run")
	mqtttest.Equal(t, "after a dry run", admin.listed(""), "stranger")
	admin.sending(file+"pump-1\n").expect(400, "POST /api/v1/roster")
	admin.sending(file).expect(200, "POST /api/v1/roster")
	s.log.ExpectText(t, `msg="admin action" user=root`)

	for query, want := range map[string]string{
		"":                                   "pump-1 stranger valve/1",
		"match=pump-*&match=valve*":          "pump-1 valve/1",
		"label=customer=acme&retired=any":    "pump-1 pump-2",
		"label=customer=*&label=Customer=b*": "valve/1",
		"retired=true":                       "pump-2",
		"listed=false":                       "stranger",
		"reason=never_seen":                  "pump-1 valve/1",
	} {
		mqtttest.Equal(t, query, admin.listed(query), want)
	}
	admin.expect(409, "DELETE /api/v1/devices/pump-1")
	admin.sending(`{"label":{}}`).expect(400, "PUT /api/v1/roster/stranger")
	admin.sending(`{"labels":{"name":"x"}}`).expect(400, "PUT /api/v1/roster/stranger")
	admin.sending(`{"name":"Known now","parent":"pump-1"}`).expect(200, "PUT /api/v1/roster/stranger")
	mqtttest.Equal(t, "name", s.expect("stranger", online("")).Name, "Known now")
	mqtttest.Equal(t, "parent", fetch[report.Device](admin, "devices/stranger").Roster.Parent, "pump-1")
	admin.expect(204, "DELETE /api/v1/roster/valve%2F1")
	admin.expect(404, "DELETE /api/v1/roster/valve%2F1")
	admin.expect(409, "POST /api/v1/devices/pump-1/kick")
	admin.expect(204, "PUT /api/v1/devices/stranger/block")
	s.live.Expect("stranger", offline(wire.Blocked, ""))
}

func TestChangeOfLabelAppliesToOpenStreams(t *testing.T) {
	t.Parallel()
	s := startWithCustomer(t)
	admin := s.api().as("root")
	streams := []eventStream{s.api().as("viewer").follow(""), admin.follow("label=customer=acme")}
	for _, stream := range streams {
		stream.expect("ready")
	}
	for _, rows := range []string{"a,acme\nb,beta\n", "a,beta\n", "a,gamma\nb,acme\n"} {
		admin.sending("id,customer\n"+rows).expect(200, "POST /api/v1/roster")
	}
	admin.expect(204, "DELETE /api/v1/roster/b")
	for _, stream := range streams {
		last := stream.expect("presence a", "forgotten a", "presence b", "forgotten b")
		s.api().as("viewer").follow("after="+last).expect("reset", "ready")
	}
}

// varying matches what differs between any two gateways: times, lengths of time, ports and counters' values.
var varying = regexp.MustCompile(`"samples":\[.*\]|\d{4}-\d\d-\d\dT[\d:.]+Z|127\.0\.0\.1:\d+|"storeId":"\w+"|id: \w+:\d+|` +
	`"(seq|id|up|down|unknown|planned|seconds|longest|percent)":([\d.]+|null)`)

// Two gateways have the same devices of one customer, and only one has other devices too. The
// customer must not be able to tell them apart, on any route that there is.
func TestCustomerLearnsNothingOfOthersOnAnyRoute(t *testing.T) {
	t.Parallel()
	answers := func(withOthers bool) map[string]string {
		s := startWithCustomer(t)
		admin := s.api().as("root")
		if withOthers {
			admin.sending("id,name,customer,parent\nother,Secret,beta,\nother-new,Secret,beta,own\nother-hub,,beta,\nown,,beta,\n").expect(200, "POST /api/v1/roster")
			hub := s.Connect("other-hub")
			hub.Bind("other", `{"attributes":{"secret":1}}`)
			hub.Reset()
			s.live.Await("other", offline(wire.HubLost, "other-hub").With(`{"secret":1}`))
			s.Connect("other-unlisted")
			s.listener(1).ExpectRefused(mqtttest.Options{ID: "other-new"}, 0x87)
			admin.expect(204, "PUT /api/v1/devices/other-blocked/block")
		}
		admin.sending("id,name,customer\nown,Pump,acme\nown-new,,acme\n").expect(200, "POST /api/v1/roster")
		s.Connect("own")
		s.live.Await("own", online(""))
		s.awaitRecords()
		return askEveryRoute(s.api().as("viewer"))
	}
	alone, beside := answers(false), answers(true)
	for _, line := range slices.Sorted(maps.Keys(alone)) {
		mqtttest.Equal(t, line, beside[line], alone[line])
	}
	if own := beside["GET /api/v1/devices"]; !strings.Contains(own, `"own-new"`) || len(beside) < 30 {
		t.Errorf("%d routes were asked, and the list is %s", len(beside), own)
	}
}

// askEveryRoute goes through the OpenAPI file, which another test holds to the server's routes.
func askEveryRoute(c apiClient) map[string]string {
	answers := map[string]string{}
	for path, item := range c.contract.Doc.Paths.Map() {
		for method, op := range item.Operations() {
			targets := []string{path}
			for _, p := range op.Parameters {
				if name := p.Value.Name; name == "device" || name == "hub" || name == "match" {
					targets = append(targets, path+"?"+name+"=other", path+"?"+name+"=other-hub")
				} else if name == "listed" {
					targets = append(targets, path+"?listed=false")
				}
			}
			for _, target := range targets {
				for _, id := range []string{"own", "other", "other-new", "1"} {
					line := method + " " + regexp.MustCompile(`\{\w+\}`).ReplaceAllString(target, id)
					if answers[line] == "" {
						answers[line] = varying.ReplaceAllString(readAnswer(c, line), "_")
					}
				}
			}
		}
	}
	return answers
}

// readAnswer returns the status and the body or, of a stream, the events until it has caught up.
func readAnswer(c apiClient, line string) string {
	a := c.open(line)
	defer a.Body.Close()
	var text []byte
	for buf := make([]byte, 4096); !strings.Contains(string(text), "event: ready\nid") || !strings.HasSuffix(string(text), "\n\n"); {
		n, err := a.Body.Read(buf)
		text = append(text, buf[:n]...)
		if err == io.EOF {
			break
		}
		noError(c.t, err)
	}
	return a.Status + " " + string(text)
}

func TestCustomerIsNotToldTheAddressOfAnAdminsTool(t *testing.T) {
	t.Parallel()
	s := startWithCustomer(t)
	admin, customer := s.api().as("root"), s.api().as("viewer")
	admin.sending("id,customer\nbound,acme\nconnected,acme\n").expect(200, "POST /api/v1/roster")
	s.listener(1).ConnectWith(mqtttest.As("root")).Bind("bound", "")
	s.Connect("connected")
	s.live.Await("bound", online(""))
	s.live.Await("connected", online(""))

	hasAddress := func(c apiClient, id string) bool { return fetch[report.Device](c, "devices/"+id).Address != "" }
	mqtttest.Equal(t, "an admin is told the tool's address", hasAddress(admin, "bound"), true)
	mqtttest.Equal(t, "a customer is told the tool's address", hasAddress(customer, "bound"), false)
	mqtttest.Equal(t, "a customer is told its device's address", hasAddress(customer, "connected"), true)
}
