package config

import (
	"reflect"
	"slices"
)

// Reloadable returns the running config, with the reloadable settings taken from wanted.
func Reloadable(running, wanted Config) Config {
	next := running
	next.Auth, next.Devices, next.Log = wanted.Auth, wanted.Devices, wanted.Log
	next.Pool, next.Presence = wanted.Pool, wanted.Presence
	next.Presence.Sources = running.Presence.Sources
	if wanted.HTTP.Address == running.HTTP.Address && (wanted.HTTP.CertFile == "") == (running.HTTP.CertFile == "") {
		next.HTTP = wanted.HTTP
	}
	next.Notify, next.Deadman, next.HTTP.PublicURL = wanted.Notify, wanted.Deadman, wanted.HTTP.PublicURL
	next.Uptime.Timezone = wanted.Uptime.Timezone
	next.Alerts, next.Incidents, next.Maintenance = wanted.Alerts, wanted.Incidents, wanted.Maintenance
	next.Listeners = slices.Clone(running.Listeners)
	unmatched := slices.Clone(wanted.Listeners)
	for i, l := range next.Listeners {
		j := slices.IndexFunc(unmatched, func(w Listener) bool { return w.Address == l.Address && w.kind() == l.kind() })
		if j >= 0 {
			next.Listeners[i] = unmatched[j]
			unmatched = slices.Delete(unmatched, j, j+1)
		}
	}
	return next
}

// Differing names the sections in which two configs differ.
func Differing(a, b Config) (sections []string) {
	for field, value := range reflect.ValueOf(a).Fields() {
		if !reflect.DeepEqual(value.Interface(), reflect.ValueOf(b).FieldByIndex(field.Index).Interface()) {
			sections = append(sections, field.Tag.Get("toml"))
		}
	}
	return sections
}

// Clone returns a copy of c that shares no list and no pointer with it.
func Clone(c Config) Config {
	unshare(reflect.ValueOf(&c).Elem())
	return c
}

// unshare replaces all that v refers to by copies. It goes by reflection so that
// no new setting can be missed.
func unshare(v reflect.Value) {
	switch {
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			unshare(field)
		}
	case v.Kind() == reflect.Slice && !v.IsNil():
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		for i := range v.Len() {
			unshare(v.Index(i))
		}
	case v.Kind() == reflect.Pointer && !v.IsNil():
		copied := reflect.New(v.Type().Elem())
		copied.Elem().Set(v.Elem())
		v.Set(copied)
		unshare(copied.Elem())
	}
}
