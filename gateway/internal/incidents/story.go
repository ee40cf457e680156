package incidents

import (
	"fmt"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

// A story is what may be said of an incident, to be put into words.
type story struct {
	cause
	// name is what the subject is called. It is empty if the reader may not know of it.
	name   string
	reason wire.Reason
	// isBack is set if the subject is reporting now.
	isBack bool
	// renewalsStopped is set if the subject is a hub whose leases are running out.
	renewalsStopped bool
	// devices does not count a hub that is the subject.
	devices  int
	resolved bool
	outcome  outcome
}

// counted returns a phrase such as "1 device is" or "2 devices are".
func (s story) counted(singular, plural string) string {
	if s.devices == 1 {
		return "1 device " + singular
	}
	return fmt.Sprintf("%d devices %s", s.devices, plural)
}

func (s story) summary() string {
	if s.resolved {
		return s.ending()
	}
	switch what, _ := wordsFor(s.reason); {
	case s.Kind == report.KindDevice:
		return s.name + " " + what + "."
	case s.Kind == report.KindHub:
		return s.ofHub(what)
	case s.Kind == report.KindRemote, s.Kind == report.KindSite:
		return fmt.Sprintf("Contact with %s %s was lost. %s not been seen since.", s.Kind, s.Subject, s.counted("has", "have"))
	case s.cause == massCause:
		return s.counted("was lost along with others.", "were lost at about the same time.")
	case s.cause == restartCause:
		return s.counted("has", "have") + " not come back since the gateway was restarted."
	case s.cause == poolCause:
		return "The gateway is overloaded. " + s.counted("is", "are") + " in an unknown state."
	case s.cause == uplinkCause:
		return "The uplink is not connected, so the centre's picture of this site is old."
	case s.cause == outboxCause:
		return "The gateway cannot store notifications. They are still sent, but a restart may lose or repeat some."
	case s.devices > 0:
		return "The gateway cannot write to its disk, so its records stand still. " + s.counted("is", "are") + " in an unknown state."
	}
	return "The gateway cannot write to its disk, so its records stand still."
}

func (s story) ofHub(what string) string {
	switch {
	case s.name == "":
		return s.counted("was lost behind a hub.", "were lost behind the same hub.")
	case s.renewalsStopped:
		return "Hub " + s.name + " has stopped renewing its leases. " + s.counted("is", "are") + " behind it."
	case s.reason == wire.Bound:
		return s.counted("was", "were") + " lost behind hub " + s.name + "."
	case s.devices == 0:
		return "Hub " + s.name + " " + what + "."
	case s.isBack:
		return "Hub " + s.name + " " + what + ", and is back. " + s.counted("behind it has", "behind it have") + " yet to recover."
	}
	return "Hub " + s.name + " " + what + ". " + s.counted("is", "are") + " behind it."
}

func (s story) ending() string {
	over := "The cause is over."
	switch {
	case s.cause == storageCause:
		over = "The gateway can write to its disk again."
	case s.cause == outboxCause:
		over = "The gateway can store notifications again."
	case s.cause == uplinkCause:
		over = "The uplink is connected again."
	case s.cause == poolCause:
		over = "The gateway is no longer overloaded."
	case s.outcome == removed && s.Kind == report.KindDevice:
		return s.name + " is no longer watched: it was retired, blocked or forgotten, or its alerts are off."
	case s.outcome == removed:
		return "Its devices are back or no longer watched."
	case s.Kind == report.KindRemote, s.Kind == report.KindSite:
		over = fmt.Sprintf("Contact with %s %s is back.", s.Kind, s.Subject)
	case s.outcome == split && s.Kind == report.KindHub && s.name != "" && s.reason == wire.Bound:
		over = "Most devices are back behind hub " + s.name + "."
	case s.outcome == split && s.Kind == report.KindHub && s.name != "" && s.isBack:
		over = "Hub " + s.name + " is back."
	case s.outcome == split:
	case s.Kind == report.KindDevice:
		return s.name + " is back."
	case s.name == "":
		return s.counted("is", "are") + " back."
	case s.reason == wire.Bound:
		return s.counted("is", "are") + " back behind hub " + s.name + "."
	case s.devices == 0:
		return "Hub " + s.name + " is back."
	default:
		return "Hub " + s.name + " is back. " + s.counted("is", "are") + " back with it."
	}
	if s.outcome == split {
		over += " Devices that are still down get incidents of their own."
	}
	return over
}

func (s story) likelyCause() string {
	switch {
	case s.Kind == report.KindHub && (s.name == "" || s.reason == wire.Bound):
		return "The hub or router that they share, or the network behind it, has failed."
	case s.isAboutDevice():
		_, why := wordsFor(s.reason)
		return why
	case s.Kind == report.KindRemote:
		return "That broker or the way to it has failed, or it refuses the gateway. The devices may be fine."
	case s.Kind == report.KindSite:
		return "The site has lost its link or its power, or its gateway was stopped. The devices may be fine."
	case s.cause == massCause:
		return "Something that many devices share has failed, such as power, a switch or Wi-Fi."
	case s.cause == restartCause:
		return "They may be slow to reconnect, or whatever stopped the gateway may have hit them too."
	case s.cause == poolCause:
		return "Events come faster than the pool can evaluate them. The devices may be fine."
	}
	return ""
}

// wordsFor says what happened to a device that has a reason, and what that usually means.
func wordsFor(reason wire.Reason) (what, why string) {
	switch reason {
	case wire.Unbound:
		return "was declared gone", "It or its hub sent an unbind or an offline message."
	case wire.Disconnected:
		return "disconnected", "It closed its connection on purpose, as for a shutdown or an update."
	case wire.ConnectionLost:
		return "lost its connection", "It crashed or restarted, or something on the way closed the connection."
	case wire.KeepaliveTimeout:
		return "stopped answering", "It has lost its power or its network."
	case wire.Kicked:
		return "was disconnected by the gateway", "An admin kicked it, or it broke a rule or a limit. The gateway's log says which."
	case wire.HubLost:
		return "has not been bound again since its hub's connection ended", "Its hub no longer finds it."
	case wire.LeaseExpired:
		return "was not heard before its lease ran out", "It has lost its power or its link, or has stopped sending."
	case wire.Silent:
		return "has fallen silent", "It sent nothing within its heartbeat timeout. Its program may hang."
	case wire.Strategy:
		return "is not reporting", "Its rule's web service says so."
	case wire.StrategyError:
		return "cannot be checked", "Its rule's web service gives no usable answer. The device may be fine."
	case wire.RemoteLost, wire.SiteLost:
		return "has not been seen since contact with its broker or site was lost", "Most other devices have, so it may have gone meanwhile."
	case wire.Restart, wire.Shutdown:
		return "has not come back since the gateway was restarted", "Most other devices have, so it may not reconnect by itself."
	}
	return "is not reporting", ""
}
