package config

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"example.com/rollcall/gateway/internal/tomlfile"
	"example.com/rollcall/internal/wire"
)

// A validator collects the mistakes in one table of a config.
type validator struct {
	// prefix names the file, if there is one.
	prefix string
	at     tomlfile.Key
	// errs is shared by the validators of all tables.
	errs *[]error
}

func (v validator) table(name string) validator {
	v.at = v.at.Child(name)
	return v
}

func (v validator) entry(list string, i int) validator {
	v.at = v.at.Child(list).Entry(i)
	return v
}

// require records a mistake unless ok. The message continues the key's name.
func (v validator) require(ok bool, key, format string, args ...any) {
	if !ok {
		*v.errs = append(*v.errs, fmt.Errorf("%s%s %s", v.prefix, v.at.Child(key), fmt.Sprintf(format, args...)))
	}
}

func (v validator) address(address, example string) (port uint64, ok bool) {
	_, service, _ := net.SplitHostPort(address)
	port, err := strconv.ParseUint(service, 10, 16)
	v.require(err == nil, "address", "must be a host and a port, such as %q, not %q", example, address)
	return port, err == nil
}

func (v validator) topicPrefix(key, prefix string) {
	root, _, _ := strings.Cut(prefix, "/")
	ok := root != "" && root != wire.PresenceRoot && !strings.ContainsAny(prefix, "+#$\x00")
	v.require(ok, key, "must be a topic without + # or $, outside %s/, not %q", wire.PresenceRoot, prefix)
}

func (v validator) lease(key string, ttl time.Duration) {
	v.require(wire.MinTTL <= ttl && ttl <= wire.MaxTTL, key, "must be from %v to %.0fh, not %v", wire.MinTTL, wire.MaxTTL.Hours(), ttl)
}

func atLeast[T int | int64 | time.Duration](v validator, key string, got, least T) {
	v.require(got >= least, key, "must be at least %v, not %v", least, got)
}
