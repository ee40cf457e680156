// Package dashboard is the operator's web page: ES modules and CSS, embedded
// and served as they are written.
//
// # Guarantees
//
//   - A browser never runs the files of one build against the page of another.
//   - The page loads nothing from elsewhere, and works under any path prefix.
//   - What devices send is shown as text: no script builds markup from a string.
//   - The browser is sent only what it shows: the gateway searches, sorts and counts.
//
// In site/assets, core holds the data and the link to the gateway, pages has a
// module for each page, and parts has what they are made of.
// scripts/lint-dashboard checks them by the rules in biome.json.
package dashboard

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"time"
)

//go:embed site
var embedded embed.FS

// Handler serves the page and what it loads.
func Handler() http.Handler {
	s, err := load(embedded)
	if err != nil {
		panic(err) // embedded files can always be read
	}
	return s
}

// A bundle serves its assets under a hash of all its files, so they can be cached for good,
// and only the page that names them is asked for again.
type bundle struct {
	build string
	files map[string]file // by URL path
}

type file struct {
	body                      []byte
	contentType, cacheControl string
}

func load(fsys fs.FS) (*bundle, error) {
	bodies, sum := map[string][]byte{}, sha256.New()
	err := fs.WalkDir(fsys, "site", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		bodies[name], err = fs.ReadFile(fsys, name)
		fmt.Fprintf(sum, "%s %d\n%s", name, len(bodies[name]), bodies[name])
		return err
	})
	if err != nil {
		return nil, err
	}

	s := &bundle{build: fmt.Sprintf("%.6x", sum.Sum(nil)), files: map[string]file{}}
	assets := "assets/" + s.build + "/"
	for name, body := range bodies {
		if rest, ok := strings.CutPrefix(name, "site/assets/"); ok {
			s.files["/"+assets+rest] = file{body, contentType(name), "private, max-age=31536000, immutable"}
		}
	}
	const index = "site/index.html"
	page := bytes.ReplaceAll(bodies[index], []byte(`"assets/`), []byte(`"`+assets))
	s.files["/"] = file{page, contentType(index), "no-cache"}
	return s, nil
}

// contentType does not ask package mime, whose answers the host can change:
// browsers refuse a module of the wrong type.
func contentType(name string) string {
	return map[string]string{
		".html": "text/html; charset=utf-8",
		".css":  "text/css; charset=utf-8",
		".js":   "text/javascript; charset=utf-8",
		".svg":  "image/svg+xml",
	}[path.Ext(name)]
}

func (s *bundle) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f, ok := s.files[r.URL.Path]
	switch {
	case !ok:
		// A page that gets this answer for one of its own scripts knows that the gateway was
		// upgraded.
		http.NotFound(w, r)
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "method not allowed", http.StatusMethodNotAllowed)
	default:
		w.Header().Set("Content-Type", f.contentType)
		w.Header().Set("Cache-Control", f.cacheControl)
		w.Header().Set("ETag", `"`+s.build+`"`)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(f.body))
	}
}
