package web

import (
	"errors"
	"fmt"

	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/gateway/internal/web/httpapi"
)

// The methods in this file are those by which an admin acts on a device.

func (b backend) Forget(id string) error { return engineError(b.cfg.Engine.Forget(id)) }

// Kick ends the bindings first, so that the record has no grace.
func (b backend) Kick(id string) error {
	wasBound, err := b.cfg.Engine.Kick(id)
	closed := b.cfg.Clients.Kick(id)
	switch {
	case closed || wasBound:
		return nil
	case err != nil:
		return engineError(err)
	}
	return httpapi.ErrNotBound
}

// Block blocks first, so that the device cannot come back after its connection is closed.
func (b backend) Block(id string, blocked bool) error {
	if err := b.cfg.Engine.Block(id, blocked); err != nil {
		return engineError(err)
	}
	if blocked {
		b.cfg.Clients.Kick(id)
	}
	return nil
}

// engineError turns an error of the engine into one that the API has a status for.
func engineError(err error) error {
	switch _, isLimit := errors.AsType[*presence.LimitError](err); {
	case err == nil:
		return nil
	case errors.Is(err, presence.ErrUnknownDevice):
		return httpapi.ErrUnknownDevice
	case errors.Is(err, presence.ErrBound):
		return httpapi.ErrBound
	case errors.Is(err, presence.ErrListed):
		return httpapi.ErrListed
	case isLimit:
		return fmt.Errorf("%w: %w", httpapi.ErrNoRoom, err)
	}
	return fmt.Errorf("%w: %w", httpapi.ErrUnavailable, err)
}
