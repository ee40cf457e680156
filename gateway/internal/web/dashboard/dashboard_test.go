package dashboard

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"
)

func ask(h http.Handler, method, target, etag string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, target, nil)
	r.Header.Set("If-None-Match", etag)
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func build(t *testing.T, script string) *bundle {
	t.Helper()
	s, err := load(fstest.MapFS{
		"site/index.html":     {Data: []byte(`"assets/main.js"`)},
		"site/assets/main.js": {Data: []byte(script)},
	})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestUpgradeLeavesNoOldScriptInUse(t *testing.T) {
	before, after := build(t, "old"), build(t, "new")
	scriptOf := func(page *httptest.ResponseRecorder) string { return "/" + strings.Trim(page.Body.String(), `"`) }

	cached := ask(before, http.MethodGet, "/", "")
	if got := cached.Header().Get("Cache-Control"); got != "no-cache" {
		t.Errorf("the page has Cache-Control %q", got)
	}
	etag := cached.Header().Get("ETag")
	if w := ask(before, http.MethodGet, "/", etag); w.Code != http.StatusNotModified {
		t.Errorf("the unchanged page: got status %d", w.Code)
	}
	fresh := ask(after, http.MethodGet, "/", etag)
	if w := ask(after, http.MethodGet, scriptOf(fresh), ""); w.Body.String() != "new" {
		t.Errorf("the new page's script is %q", w.Body)
	}
	if w := ask(after, http.MethodHead, scriptOf(cached), ""); w.Code != http.StatusNotFound {
		t.Errorf("the old page's script: got status %d", w.Code)
	}
}

func TestOnlyFilesAreServedAndOnlyForReading(t *testing.T) {
	s := build(t, "")
	for _, target := range []string{"/assets/", "/assets/" + s.build + "/", "/assets/main.js", "/site/index.html"} {
		if w := ask(s, http.MethodGet, target, ""); w.Code != http.StatusNotFound {
			t.Errorf("GET %s: got status %d", target, w.Code)
		}
	}
	if w := ask(s, http.MethodPost, "/", ""); w.Code != http.StatusMethodNotAllowed {
		t.Errorf("POST /: got status %d", w.Code)
	}
}

func TestEveryFileIsLoadedByARelativeURL(t *testing.T) {
	reference := regexp.MustCompile(`(?:src|href)="([^#"]+)"|(?:from |import\()'([^']+)'`)
	s := Handler().(*bundle)
	unused := map[string]bool{}
	for name := range s.files {
		unused[name] = name != "/"
	}
	for name, f := range s.files {
		if f.contentType == "" {
			t.Errorf("%s has no content type", name)
		}
		for _, match := range reference.FindAllStringSubmatch(string(f.body), -1) {
			ref := match[1] + match[2]
			target := path.Join(path.Dir(name), ref)
			if _, ok := s.files[target]; !ok || path.IsAbs(ref) {
				t.Errorf("%s refers to %s", name, ref)
			}
			unused[target] = false
		}
	}
	for name, is := range unused {
		if is {
			t.Errorf("nothing loads %s", name)
		}
	}
}

func TestNoScriptBuildsMarkupFromAString(t *testing.T) {
	parser := regexp.MustCompile(`[a-z]HTML|document\.write|DOMParser|createContextualFragment|srcdoc`)
	err := fs.WalkDir(embedded, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".js" {
			return err
		}
		script, err := embedded.ReadFile(name)
		if found := parser.Find(script); found != nil {
			t.Errorf("%s uses %s", name, found)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
