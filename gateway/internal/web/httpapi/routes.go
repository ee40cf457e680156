package httpapi

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
)

const (
	apiRoot     = "/api/"
	devicesPath = "/api/v1/devices"
	healthPath  = "/healthz"
)

// A route is an operation of openapi.yaml.
type route struct {
	method, path string
	params       []string // The query may have these parameters, and no others.
	admin        bool
	records      bool   // The route is refused while the records are withheld.
	slots        *slots // A request holds one of these while it is served.
	serve        func(http.ResponseWriter, *request) error
}

// A request is one that has been let in.
type request struct {
	*http.Request
	viewer Viewer
	query  query
	id     string // This is the path's {id}.
}

func (s *Server) routeTable() []route {
	const get, del = http.MethodGet, http.MethodDelete
	params := strings.Fields
	return []route{
		{method: get, path: devicesPath, params: params("state reason hub match limit after"), records: true, serve: s.list},
		{method: del, path: devicesPath, params: params("match"), admin: true, records: true, serve: s.forgetMatching},
		{method: get, path: devicesPath + "/{id}", params: params("id"), records: true, serve: s.device},
		{method: del, path: devicesPath + "/{id}", params: params("id"), admin: true, records: true, serve: s.forget},
		{method: get, path: devicesPath + "/{id}/history", params: params("id limit"), records: true, serve: s.history},
		{method: get, path: "/api/v1/uptime", params: params("from to month match device by format"), slots: &s.uptimes, records: true, serve: s.uptime},
		{method: get, path: "/api/v1/status", serve: s.status},
		{method: get, path: "/api/v1/trend", params: params("window"), serve: s.trend},
		{method: get, path: "/api/v1/events", params: params("after match"), slots: &s.streams, serve: s.events},
		{method: get, path: "/api/v1/backup", admin: true, slots: &s.backups, records: true, serve: s.backup},
		{method: get, path: "/api/v1/openapi.yaml", serve: openAPI},
		{method: get, path: healthPath, serve: s.health},
		{method: get, path: "/metrics", serve: delegate(s.cfg.Metrics)},
	}
}

func (s *Server) answer(plain http.ResponseWriter, r *http.Request) {
	w := &pacedWriter{ResponseWriter: plain}
	protect(w.Header())
	err := s.dispatch(w, &request{Request: r})
	if err != nil && w.begun {
		if r.Context().Err() == nil { // A client that has left is no fault to be logged.
			s.cfg.Log.Warn("HTTP answer broken off", "path", r.URL.Path, "error", err)
		}
		// Break the connection, or what was sent would pass for the whole answer.
		panic(http.ErrAbortHandler)
	}
	if err != nil {
		s.fail(w, r, err)
	}
}

func (s *Server) dispatch(w http.ResponseWriter, r *request) (err error) {
	path, id := splitID(r.URL)
	r.viewer, err = s.admit(r.Request, path == healthPath)
	if err != nil {
		return err
	}
	if path != healthPath {
		if err := s.requests.take(r.Context()); err != nil {
			return err
		}
		defer s.requests.release()
		defer s.conns.keep(r.Request)()
	}
	r.id = id

	var allowed []string
	for _, rt := range s.routes {
		if rt.path != path {
			continue
		}
		// HEAD is not worth the work of a route that has slots.
		if rt.method == r.Method || rt.method == http.MethodGet && r.Method == http.MethodHead && rt.slots == nil {
			if rt.records && s.cfg.Backend.Withheld() {
				return refuse(http.StatusServiceUnavailable, "no records are served until the database can be written: %v", s.cfg.Backend.Health())
			}
			return rt.run(w, r)
		}
		allowed = append(allowed, rt.method)
	}
	switch {
	case allowed != nil:
		w.Header().Set("Allow", strings.Join(allowed, ", "))
		return refuse(http.StatusMethodNotAllowed, "%s takes only %s", path, strings.Join(allowed, " and "))
	case strings.HasPrefix(path, apiRoot):
		return errNoPath
	}
	return delegate(s.cfg.Dashboard)(w, r)
}

func (rt route) run(w http.ResponseWriter, r *request) (err error) {
	if rt.admin && !r.viewer.Admin() {
		return refuse(http.StatusForbidden, "only admins may do this")
	}
	r.query, err = parseQuery(r.URL.RawQuery, rt.params)
	if err != nil {
		return err
	}
	if rt.slots != nil {
		if err := rt.slots.take(r.Context()); err != nil {
			return err
		}
		defer rt.slots.release()
	}
	w.Header().Set("Cache-Control", "no-store")
	return rt.serve(w, r)
}

// splitID returns a URL's path with {id} in the place of a device's id.
// [http.ServeMux] cannot route the ids ".", ".." and "/".
func splitID(u *url.URL) (path, id string) {
	path = cmp.Or(u.RawPath, u.EscapedPath())
	rest, ok := strings.CutPrefix(path, devicesPath+"/")
	if !ok {
		return path, ""
	}
	escaped, _, _ := strings.Cut(rest, "/")
	id, _ = url.PathUnescape(escaped) // net/http has already refused bad escapes.
	return devicesPath + "/{id}" + rest[len(escaped):], id
}

func delegate(h http.Handler) func(http.ResponseWriter, *request) error {
	return func(w http.ResponseWriter, r *request) error {
		if h == nil {
			return errNoPath
		}
		h.ServeHTTP(w, r.Request)
		return nil
	}
}
