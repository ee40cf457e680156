package report

import "time"

// Refusals lists what the gateway has refused its MQTT clients, newest first.
type Refusals struct {
	Refusals []Refused `json:"refusals"`
}

// A Refused is one thing that a client was refused, however often.
type Refused struct {
	Client  string `json:"client,omitempty"` // left out if the client sent no id
	Device  string `json:"device,omitempty"` // the device that a refused client's will names, if that is not Client
	User    string `json:"user,omitempty"`   // only one that the password file or a certificate vouches for
	Address string `json:"address"`          // the host, and the port of the latest time

	What  string `json:"what"` // "handshake", "connection", "will", "publish", "subscription" or "closed"
	Topic string `json:"topic,omitempty"`
	Cause string `json:"cause"` // a word for programs, such as "wrong_password", or the setting of a limit
	Why   string `json:"why"`
	Fix   string `json:"fix"`

	Count uint64    `json:"count"`
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
}
