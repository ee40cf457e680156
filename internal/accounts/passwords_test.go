package accounts

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"example.com/rollcall/internal/textfile"
)

// fixtureUsers are in every testdata/*.passwords.
func fixtureUsers() map[string]string {
	return map[string]string{"pump-1": "secret", "Jürgen M": "pä ss:$1"}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func write(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t testing.TB, path string) string {
	t.Helper()
	raw, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(raw)
}

func entry(user, password string) string {
	return user + ":" + must(encodeNew([]byte(password))) + "\n"
}

func checkLogins(t *testing.T, path string, users map[string]string) {
	t.Helper()
	p, c := must(Load(Roles, path, "", nil)), NewChecker()
	for user, password := range users {
		if l, err := c.Verify(t.Context(), p, user, []byte(password), "h"); err != nil || l.User != user {
			t.Errorf("%s: got %q, %v", user, l.User, err)
		}
		for _, wrong := range []string{"", password + "x"} {
			if _, err := c.Verify(t.Context(), p, user, []byte(wrong), "h"); !errors.Is(err, ErrBadLogin) {
				t.Errorf("%s with %q: got %v", user, wrong, err)
			}
		}
	}
}

func fixtures(t testing.TB) []string {
	paths, _ := filepath.Glob("testdata/*.passwords")
	if len(paths) == 0 {
		t.Fatal("no fixtures")
	}
	return paths
}

func TestEachKindOfHash(t *testing.T) {
	for _, path := range fixtures(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			if testing.Short() && strings.Contains(path, "2.0.20") {
				t.Skip("hashes of 210,000 iterations take more than a second")
			}
			checkLogins(t, path, fixtureUsers())
		})
	}
}

func TestFileFromInstalledMosquittoPasswd(t *testing.T) {
	if _, err := exec.LookPath("mosquitto_passwd"); err != nil {
		t.Skip("mosquitto_passwd is not installed; it comes with the package mosquitto")
	}
	path := write(t, "")
	for _, args := range [][]string{{"-b", path, "a", "one"}, {"-H", "sha512", "-b", path, "b c", "twö :"}} {
		if out, err := exec.Command("mosquitto_passwd", args...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	checkLogins(t, path, map[string]string{"a": "one", "b c": "twö :"})
}

func TestErrorsNameTheLineAndHoldNoSecret(t *testing.T) {
	salt, key := strings.Repeat("Salt", 4), strings.Repeat("Key0", 21)+"AA=="
	tail := "$" + salt + "$" + key
	for line, want := range map[string]string{
		"u:hunter2":                                 "plain text",
		"u:$hunter2":                                "plain text",
		"u:$hunter2$x":                              "unknown kind",
		"hunter2":                                   "user:hash",
		":hunter2":                                  "user:hash",
		"u:":                                        "no password",
		"first:$7$101" + tail:                       "line 2 has the same user",
		"u:$7$0" + tail:                             "1 to 1000000",
		"u:$7$1000001" + tail:                       "1 to 1000000",
		"u:$7$99999999999999999999" + tail:          "1 to 1000000",
		"u:$7$-1" + tail:                            "damaged",
		"u:$7$101" + tail[:60]:                      "damaged",
		"u:$7$101$$" + key:                          "damaged",
		"u:$7" + tail:                               "damaged",
		"u:$6$Salt.Salt$" + key:                     "crypt(3)",
		"u:$2y$10" + tail:                           "unknown kind",
		"u:$argon2id$v=16$m=64,t=1,p=1" + tail:      "version 19",
		"u:$argon2id$v=19$m=64,t=1" + tail:          "damaged",
		"u:$argon2id$v=19$m=64,t=0,p=1" + tail:      "(t) must be 1 to 10",
		"u:$argon2id$v=19$m=64,t=1,p=99" + tail:     "(p) must be 1 to 4",
		"u:$argon2id$v=19$m=4194304,t=1,p=1" + tail: "(m) must be 8 to 131072",
		"J\xfcrgen:$7$101" + tail:                   "UTF-8",
		"#\x00 \x00":                                "UTF-8",
	} {
		path := write(t, "# users\nfirst:$7$101"+tail+"\n"+line+"\n")
		_, passwordErr := Load(Roles, path, "", nil)
		if passwordErr == nil || !strings.HasPrefix(passwordErr.Error(), path+": line 3: ") || !strings.Contains(passwordErr.Error(), want) {
			t.Errorf("%q: got %v; want %q", line, passwordErr, want)
		}
		_, aclErr := Load(Roles, "", path, nil) // the two settings swapped
		said := errors.Join(passwordErr, aclErr).Error()
		for _, secret := range []string{"hunter2", "Salt", "Key0"} {
			if strings.Contains(said, secret) {
				t.Errorf("%q: the error holds a secret: %s", line, said)
			}
		}
	}
}

func TestMistakesAreCapped(t *testing.T) {
	_, err := Load(Roles, write(t, strings.Repeat("x\n", 1000)), "", nil)
	if got := strings.Count(err.Error(), "\n"); got != textfile.MaxMistakes {
		t.Errorf("got %d mistakes: %v", got, err)
	}
}

func TestMissingFileIsAnErrorAndEmptyFileAdmitsNobody(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	for _, files := range [][2]string{{missing, ""}, {"", missing}} {
		if _, err := Load(Roles, files[0], files[1], nil); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("%q: got %v", files, err)
		}
	}
	for _, path := range []string{"", write(t, "")} {
		p := must(Load(Roles, path, "", nil))
		if _, err := NewChecker().Verify(t.Context(), p, "u", nil, "h"); p.HasPasswords() != (path != "") || !errors.Is(err, ErrBadLogin) {
			t.Errorf("%q: got %v, %v", path, p.HasPasswords(), err)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const passwordFile, aclFile = "testdata/pbkdf2-2.0.11.passwords", "testdata/plant.acl"
	want := must(Load(Roles, passwordFile, aclFile, nil))
	ends := func(end string) func(string) string {
		return func(s string) string { return strings.ReplaceAll(s, "\n", end) }
	}
	utf16 := func(e unicode.Endianness) func(string) string {
		return func(s string) string {
			return must(unicode.UTF16(e, unicode.UseBOM).NewEncoder().String(ends("\r\n")(s)))
		}
	}
	for name, save := range map[string]func(string) string{
		"BOM":              func(s string) string { return "\uFEFF" + s },
		"joined with BOMs": ends("\n\uFEFF"),
		"CRLF":             ends("\r\n"),
		"CR":               ends("\r"),
		"spaces":           ends(" \t\n  "),
		"no final newline": strings.TrimSpace,
		"Latin-1 comment":  func(s string) string { return s + "# J\xfcrgen\n" },
		"UTF-16LE":         utf16(unicode.LittleEndian),
		"UTF-16BE":         utf16(unicode.BigEndian),
	} {
		got, err := Load(Roles, write(t, save(read(t, passwordFile))), write(t, save(read(t, aclFile))), nil)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: read differently (error: %v)", name, err)
		}
	}
}

func FuzzPasswordFile(f *testing.F) {
	for _, path := range fixtures(f) {
		f.Add([]byte(read(f, path)), "pump-1")
	}
	f.Add([]byte("\uFEFFa:$argon2id$v=19$m=8,t=1,p=1$c2FsdHNhbHQ$a2V5a2V5a2V5a2V5a2V5aw\r\n#b"), "b")
	encoded := must(encodeNew([]byte("x")))
	f.Fuzz(func(t *testing.T, raw []byte, user string) {
		text, err := textfile.Decode(raw)
		before := newPasswords()
		if err != nil || textfile.Parse("f", text, before.add) != nil {
			return
		}
		for _, a := range before.all {
			if a.hash.rounds > maxIterations || a.hash.memoryKiB > maxMemoryKiB {
				t.Fatalf("line %d costs too much", a.line)
			}
			if a.hash.rounds <= 200 && a.hash.memoryKiB <= 64 && a.hash.matches([]byte("never used")) {
				t.Fatalf("line %d takes a wrong password", a.line)
			}
		}
		if CheckUser(user) != nil {
			return
		}
		edited, _ := replaceEntry(text, user, user+":"+encoded)
		after := newPasswords()
		if err := textfile.Parse("f", must(textfile.Decode([]byte(edited))), after.add); err != nil || after.find(user) == nil {
			t.Fatalf("the edit broke the file: %v", err)
		}
		for name, a := range before.byUser {
			if b := after.find(name); b == nil || name != user && b.hash.id != a.hash.id {
				t.Fatalf("the edit changed %q", name)
			}
		}
	})
}

func BenchmarkHash(b *testing.B) {
	hashes := map[string]hash{"rollcall passwd": must(parseHash(must(encodeNew([]byte("secret")))))}
	for _, path := range fixtures(b) {
		hashes[filepath.Base(path)] = must(Load(Roles, path, "", nil)).passwords.all[0].hash
	}
	for name, h := range hashes {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				h.matches([]byte("secret"))
			}
		})
	}
}
