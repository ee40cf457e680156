package httpapi

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	"example.com/rollcall/internal/apitest"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

func (r *rig) contract(options ...option) apitest.Contract {
	contract, err := apitest.Load([]byte(r.expect(200, "GET /api/v1/openapi.yaml", options...).text))
	if err != nil {
		r.t.Fatal(err)
	}
	return contract
}

func TestRoutesAndParametersAreThoseOfTheFile(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var served, described []string
		for _, rt := range r.server.routes {
			served = append(served, fmt.Sprintln(rt.method, rt.path, slices.Sorted(slices.Values(rt.params))))
		}
		doc := r.contract().Doc
		for path, item := range doc.Paths.Map() {
			for method, op := range item.Operations() {
				var names []string
				for _, p := range slices.Concat(item.Parameters, op.Parameters) {
					if p.Value.In == openapi3.ParameterInQuery {
						names = append(names, p.Value.Name)
						query := "?"
						if method == "DELETE" && path == devicesPath {
							query = "?match=none&"
						}
						r.checkValues(method+" "+strings.Replace(path, "{id}", "a", 1)+query+p.Value.Name+"=", p.Value.Schema.Value)
					}
				}
				slices.Sort(names)
				described = append(described, fmt.Sprintln(method, path, names))
			}
		}
		slices.Sort(served)
		slices.Sort(described)
		equal(t, "routes", strings.Join(served, ""), strings.Join(described, ""))
		equal(t, "reasons", fmt.Sprint(reasonNames()), fmt.Sprint(doc.Components.Schemas["Reason"].Value.Enum))
	})
}

// checkValues tries a parameter's choices and the ends of its range.
func (r *rig) checkValues(line string, s *openapi3.Schema) {
	r.put(up("a"))
	for _, choice := range s.Enum {
		r.expect(200, line+fmt.Sprint(choice))
	}
	if s.Max != nil {
		for value, status := range map[float64]int{*s.Min - 1: 400, *s.Min: 200, *s.Max: 200, *s.Max + 1: 400} {
			r.expect(status, line+fmt.Sprint(value))
		}
	}
}

func TestAnswersFitTheFile(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		c := r.contract()
		check := func(status int, line string) {
			a := r.expect(status, line)
			c.Check(t, a.Response, a.text)
		}
		r.put(up("a"), down("b"))
		r.detail.Rule.Strategy = "always_on"
		r.status = report.Status{
			Listeners: []report.Listener{}, Devices: report.Census{Reasons: map[wire.Reason]int{}},
			Broker: report.Broker{Refusals: []report.Refusal{}},
		}
		for _, target := range []string{
			"devices", "devices?match=z", "devices/a", "devices/a/history", "uptime", "uptime?by=day", "uptime?format=csv", "outages", "outages?format=csv",
			"status", "trend", "backup", "openapi.yaml",
		} {
			check(200, "GET /api/v1/"+target)
		}
		check(200, "GET /metrics")
		check(200, "GET /healthz")
		check(204, "DELETE /api/v1/devices/b")
		check(404, "DELETE /api/v1/devices/b")
		check(409, "DELETE /api/v1/devices/a")
		check(200, "DELETE /api/v1/devices?match=*")
		check(400, "DELETE /api/v1/devices")
		r.problem = errors.New("disk full")
		check(503, "GET /healthz")
	})
}

// With every field set and every property required, neither side can have one
// that the other lacks.
func TestFieldsAreThoseOfTheFile(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		c := r.contract()
		for name, s := range c.Doc.Components.Schemas {
			if more := s.Value.AdditionalProperties.Has; len(s.Value.Properties) > 0 && (more == nil || *more) {
				t.Errorf("schema %s allows unknown fields", name)
			}
			s.Value.Required = slices.Collect(maps.Keys(s.Value.Properties))
			for _, p := range s.Value.Properties {
				p.Value.Enum = nil // fill puts "x" in every string, which no enum allows.
			}
		}
		var rec wire.Record
		fill(reflect.ValueOf(&rec).Elem())
		fill(reflect.ValueOf(&r.status).Elem())
		fill(reflect.ValueOf(&r.detail).Elem())
		fill(reflect.ValueOf(&r.samples).Elem())
		rec.Attributes = `{"fw":1}`
		other := rec
		other.Device = "y"
		r.put(rec, other)
		for _, target := range []string{"devices?limit=1&retired=any", "devices/x", "devices/x/history", "uptime?limit=9&detail&group=x&tz=UTC", "outages?limit=1&month=last", "status", "trend"} {
			a := r.expect(200, "GET /api/v1/"+target)
			c.Check(t, a.Response, a.text)
		}
	})
}

// fill leaves nothing in v zero or empty.
func fill(v reflect.Value) {
	switch {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Now()))
	case v.Type() == reflect.TypeFor[wire.Labels]():
		v.SetString("x\x00x\x00")
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			fill(field)
		}
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case v.Kind() == reflect.Array:
		for i := range v.Len() {
			fill(v.Index(i))
		}
	case v.Kind() == reflect.Map:
		v.Set(reflect.ValueOf(map[wire.Reason]int{wire.Silent: 1}))
	case v.Kind() == reflect.String:
		v.SetString("x")
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(1).Convert(v.Type()))
	}
}
