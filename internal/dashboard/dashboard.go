// Package dashboard is the operator's web page. Its files are embedded and
// served as they are written.
package dashboard

import (
	"embed"
	"io/fs"
	"net/http"
)

//go:embed site
var files embed.FS

// Handler serves the page and what it loads.
func Handler() http.Handler {
	site, _ := fs.Sub(files, "site") // a valid name
	return http.FileServerFS(site)
}
