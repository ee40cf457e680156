package main

import (
	"net/url"

	"example.com/rollcall/internal/selector"
)

// selectorFlags choose devices. A comma is an ordinary character in an id and in a label.
type selectorFlags struct {
	Match []string `sep:"none" placeholder:"GLOB" help:"Only the devices whose id fits, such as 'pump-*'. Repeat it for those that fit any."`
	Label []string `sep:"none" placeholder:"KEY=GLOB" help:"Only the devices with this label, such as customer=acme. Repeat it for those that have all."`
}

func (f selectorFlags) given() bool { return len(f.Match)+len(f.Label) > 0 }

// addTo returns q with the selector added.
func (f selectorFlags) addTo(q url.Values) url.Values {
	q["match"], q["label"] = f.Match, f.Label
	return q
}

func (f selectorFlags) String() string {
	s, _ := selector.Parse(f.Match, f.Label) // The gateway has accepted it.
	return s.String()
}
