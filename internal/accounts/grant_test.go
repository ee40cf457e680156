package accounts

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"example.com/rollcall/internal/textfile"
	"example.com/rollcall/internal/topic"
	"example.com/rollcall/internal/wire"
)

func plantRules() []Rule {
	return []Rule{
		{Match: "hub-*", Role: Hub, Devices: []string{"pump-*", "line/?%"}, Clients: []string{"hub-*"}},
		{Match: "ops", Role: Admin},
		{Match: "valve-admin", Role: Admin},
		{Match: "scada", Role: Observer},
		{Match: "kiosk", Role: Observer, Clients: []string{"kiosk-*"}},
		{Match: "valve-*"},
		{Match: "fleet", Clients: []string{"*"}},
	}
}

// plant returns a policy with the ACL text, or with no ACL file for "".
func plant(t testing.TB, text string) *Policy {
	t.Helper()
	p := must(Load(Roles, "", "", plantRules()))
	if text != "" {
		parser := newACLParser(Roles)
		if err := textfile.Parse("acl", text, parser.add); err != nil {
			t.Fatal(err)
		}
		p.acl = parser.acl
	}
	return p
}

// rights gives, for each topic, "r", "w", "rw", "" or "denied".
type rights map[string]string

func (want rights) check(t *testing.T, p *Policy, user, clientID string) {
	t.Helper()
	g := must(p.Grant(user, clientID, strings.HasPrefix(clientID, "auto-")))
	for name, want := range want {
		got := ""
		if g.MayRead(name) {
			got += "r"
		}
		if g.MayPublish(name) {
			got += "w"
		}
		if g.Denies(name) {
			got += "denied"
		}
		if got != want {
			t.Errorf("user %q, client %q, topic %q: got %q; want %q", user, clientID, name, got, want)
		}
	}
}

func TestRoles(t *testing.T) {
	p := plant(t, "")
	rights{"devices/d1/bind": "rw", "devices/d1/a/b": "rw", "presence/d1": "r", "presence/d1/x": "", "devices/d1": "",
		"devices/d10/bind": "", "devices/d/bind": "", "presence/d2": "", "d1": ""}.check(t, p, "d1", "d1")
	rights{"devices/fleet/x": "rw", "devices/d7/x": "rw", "devices/d8/x": ""}.check(t, p, "fleet", "d7")
	rights{"devices/d1/x": "rw", "devices/auto-1/x": "", "presence/auto-1": ""}.check(t, p, "d1", "auto-1")
	rights{"devices/hub-1/x": "rw", "devices/hub-2/x": "rw", "devices/hub-3/x": "", "devices/pump-9/bind": "rw", "presence/pump-9": "r",
		"devices/pump-a%2Fb/x": "rw", "devices/valve-1/bind": "", "devices/line/1%/x": ""}.check(t, p, "hub-1", "hub-2")
	rights{"x": "r", "$SYS/x": "r", "devices/scada/bind": "r", "presence/d1": "r"}.check(t, p, "scada", "c")
	for _, user := range []string{"ops", ""} {
		rights{"x": "rw", "$SYS/x": "rw", "devices/d1/bind": "rw", "presence/d1": "r", "presences": "rw"}.check(t, p, user, "c")
	}
	for user, want := range map[string]Role{"": "", "d1": Device, "valve-1": Device, "valve-admin": Admin, "hub-1": Hub, "scada": Observer} {
		if got := must(p.Grant(user, "auto-1", true)).Role(); got != want || p.Role(user) != want {
			t.Errorf("%q is %q; want %q", user, got, want)
		}
	}
	hub := must(p.Grant("hub-1", "hub-1", false))
	if !hub.MayBind("line/é%") || hub.MayBind("line%2F1%") || hub.MayBind("") || hub.MayBind("pump-"+strings.Repeat("x", wire.MaxID)) {
		t.Error("MayBind does not follow the hub's devices")
	}
}

func TestClientIDs(t *testing.T) {
	p := must(Load(Roles, write(t, entry("d1", "x")+entry("fleet", "x")+entry("ops", "x")), "", plantRules()))
	for _, c := range []struct{ user, id, refusal string }{
		{"d1", "d1", ""}, {"d1", "d2", "set clients"}, {"d*", "d*", ""}, {"d*", "d2", "set clients"},
		{"hub-1", "hub-2", ""}, {"hub-1", "d1", `match = "hub-*"`}, {"fleet", "anything", ""},
		{"ops", "laptop", ""}, {"ops", "d1", "password_file"}, {"", "d1", "password_file"},
		{"scada", "hub-7", "in clients"}, {"", "valve-3", "in match"}, {"valve-admin", "valve-admin", ""},
		{"scada", "fleet", ""}, {"scada", "ops", ""}, {"kiosk", "kiosk-1", ""}, {"kiosk", "laptop", "add it to clients"},
	} {
		_, err := p.Grant(c.user, c.id, false)
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%+v: got %v", c, err)
		}
		if _, err := p.Grant(c.user, c.id, true); err != nil {
			t.Errorf("%+v, assigned: %v", c, err)
		}
	}
}

func TestBadRulesAreRefused(t *testing.T) {
	for want, r := range map[string]Rule{
		"match must be given": {Role: Hub},
		`role must be "device", "hub", "observer" or "admin", not "root"`: {Match: "a", Role: "root"},
		`role = "hub"`: {Match: "a", Devices: []string{"*"}},
	} {
		if _, err := Load(Roles, "", "", []Rule{{Match: "ok"}, r}); err == nil || !strings.Contains(err.Error(), "entry 2") || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}

func TestACLFile(t *testing.T) {
	p := must(Load(Roles, "", "testdata/plant.acl", nil))
	rights{"public": "r", "public/a/b": "r", "x": "", "devices/c/bind": "rw", "presence/c": "r", "presence/d": "",
		"inbox/c/1": "r", "sensors//data": "", "devices//x": "", "devices/c/secret": "denied"}.check(t, p, "", "c")
	rights{"hall 1/lights/3": "rw", "hall 1/lights/exit": "denied", "notes": "rw", "public/a": "",
		"sensors/Jürgen M/data": "w", "alarms/a": ""}.check(t, p, "Jürgen M", "Jürgen M")
	rights{"alarms/a": "w", "alarms/": "w", "alarms": "", "alarms/a/b": "", "$SYS/broker/uptime": "r"}.check(t, p, "pump-1", "pump-1")

	p = plant(t, "user a\ntopic\tread\t#\nuser b\ntopic x/%c\nuser a\ntopic write y\npattern z/dev-%u.%c")
	rights{"x": "r", "y": "rw", "$SYS/x": ""}.check(t, p, "a", "a")
	rights{"x/%c": "rw", "x/b": "", "z/dev-b.b": "rw", "z/dev-b.bb": ""}.check(t, p, "b", "b")
}

func TestBadACLLinesAreRefused(t *testing.T) {
	for line, want := range map[string]string{
		"user": "name is missing", "topic": "topic is missing", "topic deny": "topic is missing",
		"topic hall 1": "access must be", "topic Read a": "access must be", "pattern read a/#/b": "whole last level",
		"topic deny hall\u00a01": "no-break space",
		"Topic a":                "starts with", "user bob # night shift": "line of its own", "topic deny a\t# why": "line of its own",
	} {
		path := write(t, "\n"+line)
		if _, err := Load(Roles, "", path, nil); err == nil || !strings.HasPrefix(err.Error(), path+": line 2: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v; want %q", line, err, want)
		}
	}
}

func TestDenyBeatsEveryGrant(t *testing.T) {
	p := plant(t, "pattern deny devices/+/key\npattern #\nuser d1\ntopic devices/d1/key")
	for _, user := range []string{"", "d1", "hub-1", "ops", "scada"} {
		rights{"devices/d1/key": "denied", "devices/pump-1/key": "denied"}.check(t, p, user, "auto-1")
	}
}

func TestNobodyPublishesPresenceAndObserversNothing(t *testing.T) {
	p := plant(t, "pattern #\npattern presence/#")
	for _, user := range []string{"", "d1", "hub-1", "ops", "scada"} {
		rights{"presence": "r", "presence/d1": "r", "presence/a/b": "r"}.check(t, p, user, "auto-1")
	}
	rights{"x": "r"}.check(t, p, "scada", "c")
}

func TestBothSpellingsOfAnIDAgree(t *testing.T) {
	p := plant(t, "pattern deny devices/50%/a\npattern deny +/50%25/b\npattern deny devices/%c/c\npattern read presence/9%")
	for _, level := range []string{"50%", "50%25"} {
		d := "devices/" + level
		rights{d + "/x": "rw", "presence/" + level: "r", d + "/a": "denied", d + "/b": "denied", d + "/c": "denied"}.check(t, p, "50%", "50%")
	}
	rights{"presence/9%25": "r", "devices/line%2F1%/x": "rw", "devices/line%2F1%25/x": "rw"}.check(t, p, "hub-1", "hub-1")
	rights{"devices/a%252Fb/x": "rw", "devices/a%2Fb/x": ""}.check(t, p, "a%2Fb", "a%2Fb")
}

func TestNamesNeitherWidenPatternsNorDodgeDenies(t *testing.T) {
	p := plant(t, "pattern s/%c/#\npattern devices/%c/#\npattern %c/#")
	for _, id := range []string{"+", "#", "a/b", "a%2Fb", "devices", "presence", "$SYS"} {
		rights{"s/a/b": "", "s/a/b/c": "", "devices/a/b/c": "", "presence/a": "", "$SYS/a": ""}.check(t, p, "", id)
	}
	rights{"devices/a%2Fb/x": "", "s/a%2Fb/x": "rw"}.check(t, p, "", "a%2Fb")
	rights{"devices/a%2Fb/x": "rw", "s/a%2Fb/x": ""}.check(t, p, "", "a/b")

	p = plant(t, "pattern #\npattern deny s/%u/key\npattern deny devices/%c/key")
	rights{"s/a/b/key": "denied", "s/a%2Fb/key": "denied", "devices/a%2Fb/key": "denied", "devices/a/b/key": "denied", "s/a/key": "rw"}.check(t, p, "a/b", "a/b")
	rights{"s/%2B/key": "denied", "devices/%2B/key": "denied", "s/a/key": "rw"}.check(t, p, "+", "+")
	rights{"devices/d1/key": "denied"}.check(t, p, "d1", "auto-1")
}

func TestMaySubscribe(t *testing.T) {
	p := plant(t, "user d1\ntopic read a/#\ntopic deny a/b/#\ntopic write w\ntopic read $SYS/up\nuser scada\ntopic deny x\ntopic deny x/+/#")
	for user, filters := range map[string]map[string]bool{
		"d1": {"#": true, "presence/+": true, "devices/+/cmd": true, "a/+/c": true, "$share/g/a/#": true, "$SYS/#": true,
			"presence/d2": false, "devices/d2/#": false, "a/b/+": false, "w/#": false, "+/b/x/y": false, "$share/g/w": false, "": false, "a/#/b": false},
		"hub-1": {"devices/pump-1/#": true, "+/pump-1": true, "devices/valve-1/#": false, "a/#": false},
		"scada": {"#": true, "$SYS/#": true, "x/#": false},
	} {
		g := must(p.Grant(user, "auto-1", true))
		for filter, want := range filters {
			if got := g.MaySubscribe(filter); got != want {
				t.Errorf("%s, %q: got %v", user, filter, got)
			}
		}
	}
}

// The model tries every topic made of the levels in play and one other.
func TestMaySubscribeAgreesWithTryingEveryTopic(t *testing.T) {
	words := []string{"devices", "presence", "d1", "pump-1", "$s"}
	var topics []string
	for shorter := []string{""}; strings.Count(shorter[0], "/") < 4; {
		var longer []string
		for _, prefix := range shorter {
			for _, word := range append(words, "other", "pump-other", "hub-1") {
				topics, longer = append(topics, prefix+word), append(longer, prefix+word+"/")
			}
		}
		shorter = longer
	}
	filter := func(t *rapid.T, extra ...string) string {
		levels := rapid.SliceOfN(rapid.SampledFrom(append(append(extra, "+", "+"), words...)), 0, 3).Draw(t, "levels")
		if len(levels) == 0 || len(levels) < 3 && rapid.Bool().Draw(t, "open") {
			levels = append(levels, "#")
		}
		return strings.Join(levels, "/")
	}
	rapid.Check(t, func(rt *rapid.T) {
		text := "#"
		for _, access := range rapid.SliceOfN(rapid.SampledFrom([]string{"read", "deny"}), 0, 5).Draw(rt, "lines") {
			text += "\npattern " + access + " " + filter(rt, "%u")
		}
		g := must(plant(t, text).Grant(rapid.SampledFrom([]string{"", "d1", "hub-1", "ops"}).Draw(rt, "user"), "auto-1", true))
		f, want := filter(rt), false
		for _, name := range topics {
			want = want || topic.Match(f, name) && g.MayRead(name)
		}
		if g.MaySubscribe(f) != want {
			rt.Fatalf("%q under %q: want %v", f, text, want)
		}
	})
}

func TestMayReadDoesNotAllocate(t *testing.T) {
	g := must(plant(t, read(t, "testdata/plant.acl")).Grant("hub-1", "hub-2", false))
	long := "presence/pump-%2F" + strings.Repeat("x", 200)
	if n := testing.AllocsPerRun(100, func() {
		g.MayRead(long)
		g.MayRead("inbox/hub-2/x")
		g.MayRead("devices/hub-2/secret")
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzACLFile(f *testing.F) {
	f.Add([]byte(read(f, "testdata/plant.acl")), "pump-1", "c", "devices/c/secret")
	f.Add([]byte("pattern +/%c%u/#\r\npattern deny devices/5%/+"), "a/b", "5%", "devices/5%25/x")
	f.Add([]byte("topic /+//#\npattern read presence/x%c"), "", "+", "presence/x%2B")
	f.Fuzz(func(t *testing.T, raw []byte, user, clientID, name string) {
		text, err := textfile.Decode(raw)
		parser := newACLParser(Roles)
		if err != nil || textfile.Parse("acl", text, parser.add) != nil || !textfile.IsText(user+" "+clientID+" "+name) {
			return
		}
		p := &Policy{acl: parser.acl, rules: []Rule{{Match: "*", Role: Hub, Clients: []string{"*"}, Devices: []string{"p?*%"}}}}
		g := must(p.Grant(user, clientID, false))
		g.MaySubscribe(name)
		if name == "" || topic.HasWildcard(name) {
			return
		}
		readable := g.MayRead(name)
		if g.Denies(name) && (readable || g.MayPublish(name)) {
			t.Fatal("a grant beat a deny")
		}
		if readable && !strings.HasPrefix(name, "$") && !g.MaySubscribe("#") {
			t.Fatal("# is refused, though it matches something readable")
		}
		if id, rest, ok := wire.SplitDeviceTopic(name); ok {
			if level := strings.Split(name, "/")[1]; id != "" && !spells(level, id) {
				t.Fatalf("%q does not spell %q", level, id)
			}
			if usual := wire.DeviceTopic(id, rest); g.MayRead(usual) != readable || g.MayPublish(usual) != g.MayPublish(name) {
				t.Fatalf("%q is treated differently", usual)
			}
		} else if !namesID(name) && topic.CheckFilter(text) == nil {
			if m := (matcher{topic: name}); m.matchesAny([]filter{compile(text, false)}) != topic.Match(text, name) {
				t.Fatal("a filter matches differently in an ACL and in a subscription")
			}
		}
	})
}

func BenchmarkMayRead(b *testing.B) {
	g := must(plant(b, read(b, "testdata/plant.acl")).Grant("hub-1", "hub-2", false))
	for b.Loop() {
		g.MayRead("presence/pump-1234")
	}
}
