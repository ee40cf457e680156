package accounts

import (
	"strings"
	"testing"
)

const mosquittoACL = `
topic read public/#
pattern readwrite home/%u/#
pattern write status/%c
pattern read %c/inbox
pattern read news
pattern deny plant/secret
pattern deny home/+/locked
user ops
topic plant/#
topic deny plant/payroll
topic deny home/ops/old
topic $SYS/#
topic $share/#
topic presence/#
user a+b
topic read own
user scada
topic write devices/50%/x
`

func TestMosquittoRulesGiveMosquittosAnswers(t *testing.T) {
	withACL, without := must(Load(Mosquitto, "", write(t, mosquittoACL), plantRules())), must(Load(Mosquitto, "", "", plantRules()))
	for name, tt := range map[string]struct {
		policy         *Policy
		user, clientID string
		want           rights
	}{
		"a role grants nothing":       {withACL, "hub-1", "d2", rights{"devices/d2/x": "", "devices/hub-1/x": "", "devices/pump-1/bind": "", "presence/d2": ""}},
		"nor does that of an admin":   {withACL, "ops", "pump-1", rights{"other": "", "public/x": ""}},
		"an observer may publish":     {withACL, "scada", "c", rights{"devices/50%/x": "w", "devices/50%25/x": ""}},
		"a user's lines come first":   {withACL, "ops", "c", rights{"plant/secret": "rw", "plant/payroll": "", "home/ops/old": "", "home/ops/locked": "", "home/ops": "rw"}},
		"reserved topics":             {withACL, "ops", "c", rights{"presence/x": "r", "$SYS/x": "r", "$SYS/broker/connection/c/state": "rw", "$share/g/x": ""}},
		"an anonymous client":         {withACL, "", "c", rights{"public/x": "r", "status/c": "w", "home//x": "", "news": "r"}},
		"a slash in a name":           {withACL, "u", "a/b", rights{"status/a/b": "w", "status/a%2Fb": "", "a/b/inbox": "r"}},
		"a wildcard in a user name":   {withACL, "a+b", "c", rights{"own": "r", "news": "", "status/c": ""}},
		"a wildcard in a client id":   {withACL, "u", "#", rights{"status/x": "", "home/u/x": ""}},
		"everything without a file":   {without, "scada", "pump-1", rights{"x": "rw", "devices/pump-2/bind": "rw", "$other": "rw"}},
		"but for the reserved topics": {without, "d1", "d2", rights{"presence/d3": "r", "presence": "r", "$SYS/x": "r"}},
	} {
		g := must(tt.policy.Grant(tt.user, tt.clientID, false))
		for topic, want := range tt.want {
			if read, publish := g.MayRead(topic), g.MayPublish(topic); read != strings.Contains(want, "r") || publish != strings.Contains(want, "w") {
				t.Errorf("%s: %q may be read: %v, and published: %v; want %q", name, topic, read, publish, want)
			}
			if !g.MaySubscribe(topic) {
				t.Errorf("%s: a subscription to %q is refused", name, topic)
			}
		}
	}
}

func TestAnUnprovenNameCountsOnlyUnderMosquittoRulesAndGivesNoRole(t *testing.T) {
	acl := write(t, mosquittoACL)
	for ruleSet, believed := range map[RuleSet]bool{Roles: false, Mosquitto: true} {
		g := must(must(Load(ruleSet, "", acl, plantRules())).UnprovenGrant("ops", "c", false))
		if g.MayRead("plant/x") != believed || g.MayRead("public/x") == believed || g.Role() != "" {
			t.Errorf("%s: reads the user's topic: %v, and the anonymous one: %v, with the role %q", ruleSet, g.MayRead("plant/x"), g.MayRead("public/x"), g.Role())
		}
	}
	if _, err := must(Load(Mosquitto, write(t, entry("ops", "x")), acl, nil)).UnprovenGrant("ops", "c", false); err == nil {
		t.Error("a name was believed although there is a password file")
	}
}

func TestRolesGovernHTTPUnderMosquittoRules(t *testing.T) {
	g := must(Load(Mosquitto, "", write(t, "user scada\ntopic deny presence/hidden\n"), plantRules())).HTTPGrant("scada")
	if !g.MayRead("presence/d1") || g.MayRead("presence/hidden") {
		t.Errorf("an observer sees a device: %v, and one that is denied: %v", g.MayRead("presence/d1"), g.MayRead("presence/hidden"))
	}
}

func TestMosquittoRulesRefuseALineThatMosquittoReadsOtherwise(t *testing.T) {
	acl := write(t, "user a\ntopic read\tplant/x\n")
	if _, err := Load(Mosquitto, "", acl, nil); err == nil || !strings.Contains(err.Error(), "line 2: Mosquitto reads a tab") {
		t.Errorf("got %v", err)
	}
	must(Load(Roles, "", acl, nil))
}

func TestMosquittoRulesReadWithoutAllocating(t *testing.T) {
	g := must(must(Load(Mosquitto, "", write(t, mosquittoACL), nil)).Grant("ops", "c", false))
	if n := testing.AllocsPerRun(10, func() { g.MayRead("c/inbox") }); n != 0 {
		t.Errorf("MayRead allocates %v times", n)
	}
}
