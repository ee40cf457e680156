package accounts

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestEditsKeepOtherLines(t *testing.T) {
	newHash := regexp.MustCompile(`\$7\$10000\$\S{16}\$\S{88}`)
	for before, want := range map[string]string{
		"":                            "u:NEW\n",
		"# u:old\n\nuu:plain":         "# u:old\n\nuu:plain\nu:NEW\n",
		"a:1\r\n u :old\r\n# end\r\n": "a:1\r\nu:NEW\r\n# end\r\n",
		"u:1\nb:2\nu:3\n":             "u:NEW\nb:2\n",
		"\uFEFFu:1\n# J\xfcrgen\n":    "u:NEW\n# J\xfcrgen\n",
		"\xff\xfea\x00:\x001\x00":     "a:1\nu:NEW\n",
	} {
		path := write(t, before)
		must(SetPassword(path, "u", []byte("pw")))
		if got := newHash.ReplaceAllString(read(t, path), "NEW"); got != want {
			t.Errorf("%q became %q; want %q", before, got, want)
		}
		want = regexp.MustCompile(`u:NEW\r?\n`).ReplaceAllString(want, "")
		if err := DeleteUser(path, "u"); err != nil || read(t, path) != want {
			t.Errorf("%q became %q, %v; want %q", before, read(t, path), err, want)
		}
	}
}

func TestRefusedEditsLeaveNothingBehind(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "passwords")
	for user, password := range map[string]string{
		"": "pw", "a:b": "pw", "a\nb": "pw", "#a": "pw", " a": "pw", "\xff": "pw",
		"empty": "", "zero": "a\x00b", "long": strings.Repeat("x", MaxCredential+1),
	} {
		if _, err := SetPassword(path, user, []byte(password)); err == nil {
			t.Errorf("user %q was accepted", user)
		}
	}
	if DeleteUser(path, "nobody") == nil {
		t.Error("an unknown user was removed")
	}
	for _, other := range []string{dir, write(t, "a\x00:\x00")} {
		if _, err := SetPassword(other, "u", []byte("pw")); err == nil {
			t.Errorf("%s was taken for a password file", other)
		}
	}
	if left := must(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}
