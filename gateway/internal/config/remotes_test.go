package config

import (
	"fmt"
	"strings"
	"testing"
)

const validRemote = "[[remotes]]\nname = 'pi'\nurl = 'mqtt://broker'\n"

func TestRemoteMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"[[remotes]]\nurl = 'mqtt://broker'":                "letters, digits",
		"[[remotes]]\nname = 'pi'":                          "must be given",
		"[[remotes]]\nname = 'pi'\nurl = 'mqtt://a:b@host'": "must not hold a login",
		validRemote + validRemote:                           "is that of an earlier entry",
		validRemote + "sources = ['tasmot']":                `no preset "tasmot"`,
		validRemote + "match = 'north-*'":                   `needs "sites"`,
		validRemote + "protocol = '4'":                      `"5" or "3.1.1"`,
		validRemote + "password = 'x'":                      "must be given with a password",
		validRemote + "id_prefix = ' '":                     "without space around it",
		"listeners = []":                                    "must have an entry",
	} {
		if _, err := Load(writeConfigFile(t, text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("for\n%s\ngot %v, want %q", text, err, want)
		}
	}
}

func TestARemoteSubscribesOnlyToWhatItsSourcesNeed(t *testing.T) {
	path := writeConfigFile(t, "listeners = []\npresence.sources = ['tasmota', 'sites']\n[[sources]]\npreset = 'zigbee2mqtt'\n"+
		validRemote+strings.Replace(validRemote, "pi", "nas", 1)+"sources = ['zigbee2mqtt']\n")
	cfg, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	all, err := ForRemotes(cfg, "ABCDEFGHIJ")
	if err != nil {
		t.Fatal(err)
	}
	const z = "zigbee2mqtt/"
	for i, want := range []string{
		"rollcall-abcdefgh-pi true [" + z + "bridge/devices " + z + "bridge/groups tele/+/LWT " + z + "bridge/state " + z + "#] [tele/+/+ stat/+/+ " + z + "#]",
		"rollcall-abcdefgh-nas false [" + z + "bridge/devices " + z + "bridge/groups " + z + "bridge/state " + z + "#] [" + z + "#]",
	} {
		retained, live := all[i].Sources.Filters()
		if got := fmt.Sprint(all[i].Client.ClientID+" ", all[i].Sites, retained, live); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
