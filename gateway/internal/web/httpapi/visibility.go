package httpapi

import (
	"example.com/rollcall/internal/wire"
)

// The methods in this file decide which devices an answer may speak of.

// selects reports whether the query chooses a device, and the viewer may see it.
func (r *request) selects(id string, labels wire.Labels) bool {
	return r.selector.Matches(id, labels) && r.viewer.Sees(id, labels)
}

// seesID reports whether the viewer may see a device, going by the labels that it has now.
func (r *request) seesID(id string) bool { return r.viewer.Sees(id, r.backend.Labels(id)) }

// redactID returns the id of a hub or a parent, or nothing if a confined viewer may not see it.
func (r *request) redactID(id string) string {
	if id != "" && r.viewer.Confined() && !r.seesID(id) {
		return ""
	}
	return id
}

// redact leaves out the hub and the parent of a record if a confined viewer may not see them.
func (r *request) redact(rec wire.Record) wire.Record {
	rec.Via, rec.Parent = r.redactID(rec.Via), r.redactID(rec.Parent)
	return rec
}

// pathID returns the {id} of the path.
func (r *request) pathID() (string, error) {
	// Browsers cannot send "." or ".." in a path, however they are escaped.
	named := r.query.Get("id")
	switch {
	case named == "":
		return r.id, nil
	case r.id != "-":
		return "", badParam("id", `needs "-" as the id in the path`)
	}
	return named, nil
}

// deviceID returns the device that a path is about. One that the viewer may not
// see is as good as unknown.
func (r *request) deviceID() (string, error) {
	id, err := r.pathID()
	if err == nil && (wire.CheckID(id) != nil || !r.seesID(id)) {
		return "", ErrUnknownDevice
	}
	return id, err
}

// seesAll reports whether the viewer may see each device that there is now.
func (r *request) seesAll() bool {
	if r.viewer.Unlimited() {
		return true
	}
	for rec := range r.backend.Records("") {
		if !r.viewer.Sees(rec.Device, rec.Labels) {
			return false
		}
	}
	return true
}
