package httpapi

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"example.com/rollcall/gateway/internal/quietlog"
	"example.com/rollcall/internal/selector"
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
	// customers is set if the route keeps a confined viewer to its own devices. Without it such
	// a viewer is refused, so a new route cannot leak by oversight.
	customers bool
	// needsAll says why the route refuses a viewer from whom the ACL hides a device. It is empty if it does not.
	needsAll string
	records  bool   // The route is refused while the records are withheld.
	slots    *slots // A request holds one of these while it is served.
	serve    func(http.ResponseWriter, *request) error
}

// A request is one that has been let in.
type request struct {
	*http.Request
	backend  Backend
	viewer   Viewer
	query    query
	selector selector.Selector // This is what the query's match and label choose.
	id       string            // This is the path's {id} or {name}.
}

func (s *Server) routeTable() []route {
	const get, put, post, del = http.MethodGet, http.MethodPut, http.MethodPost, http.MethodDelete
	const anyWindow = "a window can cover any device"
	params := strings.Fields
	return []route{
		{method: get, path: devicesPath, params: params(filterParams + " limit after"), customers: true, records: true, serve: s.list},
		{method: del, path: devicesPath, params: params(filterParams), admin: true, records: true, serve: s.forgetMatching},
		{method: get, path: devicesPath + "/{id}", params: params("id"), customers: true, records: true, serve: s.device},
		{method: del, path: devicesPath + "/{id}", params: params("id"), admin: true, records: true, serve: s.forget},
		{method: get, path: devicesPath + "/{id}/history", params: params("id limit"), customers: true, records: true, serve: s.history},
		{method: post, path: devicesPath + "/{id}/kick", params: params("id"), admin: true, serve: s.kick},
		{method: put, path: devicesPath + "/{id}/block", params: params("id"), admin: true, serve: s.block},
		{method: del, path: devicesPath + "/{id}/block", params: params("id"), admin: true, serve: s.block},

		{method: get, path: "/api/v1/search", params: params(filterParams + " sort offset limit"), customers: true, slots: &s.searches, records: true, serve: s.search},
		{method: get, path: "/api/v1/labels", customers: true, slots: &s.searches, records: true, serve: s.labels},

		{method: get, path: sessionPath, customers: true, serve: s.whoAmI},
		{method: post, path: sessionPath, customers: true, serve: s.logIn},
		{method: del, path: sessionPath, customers: true, serve: s.logOut},

		{method: get, path: rosterPath, params: params("match label listed format"), customers: true, slots: &s.exports, records: true, serve: s.exportRoster},
		{method: post, path: rosterPath, params: params("replace dry_run"), admin: true, needsAll: "an import can change any device", slots: &s.imports, records: true, serve: s.importRoster},
		{method: put, path: rosterPath + "/{id}", params: params("id"), admin: true, records: true, serve: s.setEntry},
		{method: del, path: rosterPath + "/{id}", params: params("id"), admin: true, records: true, serve: s.removeEntry},

		{method: get, path: "/api/v1/uptime", params: params("from to month tz match label device by group below detail sort limit format"), customers: true, slots: &s.uptimes, records: true, serve: s.uptime},
		{method: get, path: "/api/v1/outages", params: params("from to month tz match label device limit after format"), customers: true, slots: &s.outageLists, records: true, serve: s.outages},

		{method: get, path: "/api/v1/refusals", params: params("match label"), customers: true, serve: s.refusals},
		{method: get, path: incidentsPath, params: params("state match label from to limit before"), customers: true, serve: s.listIncidents},
		{method: get, path: incidentsPath + "/{id}", customers: true, serve: s.incident},
		{method: post, path: incidentsPath + "/{id}/ack", admin: true, serve: s.acknowledge},
		{method: get, path: maintenancePath, params: params("match label from to"), customers: true, serve: s.listWindows},
		{method: post, path: maintenancePath, admin: true, needsAll: anyWindow, serve: s.addWindow},
		{method: del, path: maintenancePath + "/{id}", params: params("erase"), admin: true, needsAll: anyWindow, serve: s.endWindow},

		{method: get, path: "/api/v1/sites", params: params("match label"), customers: true, records: true, serve: s.sites},
		{method: get, path: "/api/v1/status", customers: true, serve: s.status},
		{method: get, path: "/api/v1/trend", params: params("window match label"), customers: true, serve: s.trend},
		{method: get, path: "/api/v1/events", params: params("after match label"), customers: true, slots: &s.streams, serve: s.events},
		{method: get, path: "/api/v1/backup", admin: true, needsAll: "a backup holds every device", slots: &s.backups, records: true, serve: s.backup},
		{method: post, path: "/api/v1/notify/{name}/test", admin: true, serve: s.testChannel},
		{method: get, path: "/api/v1/openapi.yaml", customers: true, serve: openAPI},
		{method: get, path: healthPath, customers: true, serve: s.health},
		{method: get, path: "/metrics", serve: delegate(s.cfg.Metrics)},
	}
}

func (s *Server) answer(plain http.ResponseWriter, r *http.Request) {
	w := &pacedWriter{ResponseWriter: plain}
	protect(w.Header())
	err := s.dispatch(w, &request{Request: r, backend: s.cfg.Backend})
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
	path, id := s.splitID(r.URL)
	public := isPublic(r.Method, path)
	r.viewer, err = s.admit(r.Request, public)
	if err != nil {
		return err
	}
	// Whoever has not logged in must not be able to use up the room of those who have.
	if !public {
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
			err := rt.run(w, r)
			if rt.admin {
				s.logAction(r, err)
			}
			return err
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

// isPublic reports whether a request needs no login. The dashboard's files are the same for
// every gateway, and hold the login page.
func isPublic(method, path string) bool {
	return path == healthPath || path == "/" || strings.HasPrefix(path, "/assets/") || method == http.MethodPost && path == sessionPath
}

// check says why a route is closed to a viewer, or returns nil. It calls seesAll only
// if it has to, since that may go through all records.
func (rt route) check(viewer Viewer, seesAll func() bool) error {
	if rt.admin && !viewer.Admin() {
		return refuse(http.StatusForbidden, "only admins may do this")
	}
	if !rt.customers && viewer.Confined() {
		return refuse(http.StatusForbidden, "this answer concerns the whole gateway, and your login sees only some devices")
	}
	if rt.needsAll != "" && !seesAll() {
		return refuse(http.StatusForbidden, "%s, and the ACL hides some from you", rt.needsAll)
	}
	return nil
}

func (rt route) run(w http.ResponseWriter, r *request) (err error) {
	if err := rt.check(r.viewer, r.seesAll); err != nil {
		return err
	}
	r.query, err = parseQuery(r.URL.RawQuery, rt.params)
	if err != nil {
		return err
	}
	r.selector, err = r.query.selector()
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

// logAction logs a request to a route for admins. An admin's is never left out as a repeat.
func (s *Server) logAction(r *request, err error) {
	log := s.cfg.Log.With("user", r.viewer.User(), "address", r.RemoteAddr, "action", r.Method+" "+r.URL.RequestURI())
	switch {
	case !r.viewer.Admin():
		log.Warn("refused an action that only admins may take")
	case err != nil:
		log.WarnContext(quietlog.Unlimited(r.Context()), "admin action failed", "error", err)
	default:
		log.InfoContext(quietlog.Unlimited(r.Context()), "admin action")
	}
}

// splitID returns a URL's path with {id} or {name} in the place where a route has it.
// [http.ServeMux] cannot route the ids ".", ".." and "/".
func (s *Server) splitID(u *url.URL) (path, id string) {
	path = cmp.Or(u.RawPath, u.EscapedPath())
	for _, rt := range s.routes {
		prefix, after, hasID := strings.Cut(rt.path, "{")
		if rest, ok := strings.CutPrefix(path, prefix); ok && hasID {
			escaped, _, _ := strings.Cut(rest, "/")
			id, _ = url.PathUnescape(escaped) // net/http has already refused bad escapes.
			placeholder, _, _ := strings.Cut(after, "/")
			return prefix + "{" + placeholder + rest[len(escaped):], id
		}
	}
	return path, ""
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
