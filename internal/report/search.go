package report

import "example.com/rollcall/internal/wire"

// Found is one page of a search.
type Found struct {
	Devices []wire.Record `json:"devices"`
	Total   int           `json:"total"` // Total counts the devices on all pages.
}

// MaxLabelValues caps the values that a [LabelKey] lists.
const MaxLabelValues = 200

// LabelKeys lists the labels that are in use, by key.
type LabelKeys struct {
	Labels []LabelKey `json:"labels"`
}

// A LabelKey is a key with its values, in order.
type LabelKey struct {
	Key    string       `json:"key"`
	Values []LabelValue `json:"values"`
	More   bool         `json:"more"` // More is set if some values are left out.
}

// A LabelValue counts the devices that have one value of a label.
type LabelValue struct {
	Value   string `json:"value"`
	Devices int    `json:"devices"`
}
