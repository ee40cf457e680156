package refusals

// A Cause is why something was refused, more exactly than the client is told. Each
// [broker.Refusal] is one too, so a limit's cause is its setting.
type Cause string

// The causes that only the broker's handler can tell.
const (
	WrongPassword  Cause = "wrong_password"
	UnknownUser    Cause = "unknown_user"
	NoLogin        Cause = "no_login"
	LoginWithdrawn Cause = "login_withdrawn"
	BadCertificate Cause = "bad_certificate"
	ForbiddenID    Cause = "client_id_not_allowed"
	TakenID        Cause = "client_id_taken"
	Blocked        Cause = "blocked"
	ACL            Cause = "acl"
	NotItsDevice   Cause = "device_not_allowed"
	WillDropped    Cause = "will_dropped"
)

const (
	// badCredentials stands for both WrongPassword and UnknownUser before a confined viewer.
	badCredentials       Cause = "bad_credentials"
	protocolError        Cause = "protocol_error"
	badConnect           Cause = "bad_connect"
	plainOnTLS           Cause = "plain_on_tls"
	noCertificate        Cause = "no_certificate"
	untrustedCertificate Cause = "untrusted_certificate"
	expiredCertificate   Cause = "expired_certificate"
	rejectedByClient     Cause = "rejected_by_client"
	badOrigin            Cause = "bad_origin"
	badHandshake         Cause = "bad_handshake"
)

// An advice is what an operator is told of a cause. It names no device, user or topic.
type advice struct {
	why, fix string
	// saysAll is set if the error's text is left out, since it adds nothing or may hold a user name.
	saysAll bool
}

func adviceFor(cause Cause) advice {
	if a, ok := advices[cause]; ok {
		return a
	}
	return advice{why: "A limit is reached", fix: "Raise " + string(cause) + "."}
}

// advices is never written.
var advices = map[Cause]advice{
	WrongPassword: {"The password is wrong",
		`Correct the password in the client, or set a new one with "rollcall passwd" and reload.`, true},
	UnknownUser: {"The user name is not in the password file",
		`Check the client's user name for a typo, or for a password in its place. Add a new user with "rollcall passwd" and reload.`, true},
	badCredentials: {"The user name or the password is wrong",
		"Correct them in the client, or ask the gateway's operator for new ones.", true},
	NoLogin: {"The client did not log in, and this listener needs a login",
		"Give the client a user name and a password from auth.password_file, or set allow_anonymous = true on the listener.", true},
	LoginWithdrawn: {"A reload took away what it had connected with",
		"Have it connect again with its new password or role. If the change was a mistake, undo it and reload.", false},
	BadCertificate: {"The client certificate does not log anyone in",
		"Give the client a valid certificate from an authority in client_ca_file, with its user as the common name.", false},
	ForbiddenID: {"The user may not use this client id",
		"Change the client id (a device's is its user name), or allow it under clients in the user's [[auth.users]] entry and reload.", false},
	TakenID: {"The client id is another's",
		`Give each client an id of its own. If this client is the rightful one, close the other with "rollcall kick".`, false},
	Blocked: {"An admin has blocked the id",
		`Run "rollcall unblock" with the id to let it in again, or switch the device off.`, true},
	ACL: {"It has no right to this topic",
		`Correct the topic in the client, or add a "topic write" line for the user to auth.acl_file and reload. A "deny" line beats any other, and an observer may publish nothing.`, true},
	NotItsDevice: {"It spoke for a device that it may not bind",
		`Give the user role = "hub" with the device under devices in [[auth.users]] and reload, or correct the device's name in the client.`, false},
	WillDropped: {"Its will was dropped when it was due, since it has no right to the topic",
		`Remove the will from the client, or add a "topic write" line for the user to auth.acl_file and reload.`, true},

	plainOnTLS: {"The client sent plain MQTT to a TLS port",
		`Turn on TLS in the client, or point it at a listener of type "tcp".`, true},
	noCertificate: {"The client sent no certificate, and this listener needs one",
		"Give the client a certificate and key from an authority in client_ca_file. Many clients hold back one from any other authority.", true},
	untrustedCertificate: {"The client certificate is not trusted",
		"Issue the client a certificate for client authentication from an authority in client_ca_file, or add its authority to that file and reload.", false},
	expiredCertificate: {"The client certificate has expired, or is not valid yet",
		"Issue the client a new certificate. If the dates are right, set the gateway's clock.", false},
	rejectedByClient: {"The client broke off the TLS handshake, as it does when it does not trust the gateway's certificate",
		"Give the client the authority of cert_file, have it connect by a name that is in that certificate, and check its clock.", false},
	badOrigin: {"A web page from another origin opened a WebSocket",
		"If the page is yours, add its origin to the listener's origins and reload.", false},
	badHandshake: {"The TLS, WebSocket or PROXY handshake failed",
		"Set the client to the listener's type. TLS needs version 1.2 or later, and a proxy in proxy_protocol must send the header.", false},

	badConnect: {"What the client sent first is no valid CONNECT",
		`Check the client's port: TLS or WebSocket on a listener of type "tcp" looks like this. Otherwise set it to MQTT 3.1.1 or 5.`, false},
	protocolError: {"The client broke the MQTT protocol",
		"Update the client's firmware or MQTT library, or try another version of MQTT in it. No setting of the gateway allows this.", false},
	"bad_client_id": {"The client id is not valid",
		"Give the client an id of 1 to 256 bytes of text.", false},
	"bad_login": {"The gateway does not know this way to log in",
		"Have the client log in with a user name and a password, or with a certificate.", false},
	"not_authorized": {"It has no right to this",
		`For a subscription, add a "topic read" line for the user to auth.acl_file or make it an observer, and reload. Otherwise choose another topic or client id.`, false},
	"bad_topic": {"The topic is not valid",
		"Correct it in the client. Only a filter may have + or #, each as a whole level, and a device id has 1 to 256 bytes.", false},
	"bad_payload": {"The payload of the bind is not valid",
		`Send an empty payload, or JSON such as {"ttl":300,"attributes":{"fw":"1.2"}}, with at most 4 KiB of attributes.`, false},
	"unavailable": {"The gateway could not serve it just then",
		"Have the client try again. If this goes on, give it a longer timeout for connecting, and look for a flood of logins in this list.", false},

	"connect_timeout": {"It sent no CONNECT in time",
		"If this is a device on a slow network, raise limits.connect_timeout. Port scanners and health checks do this too.", true},
	"write_timeout": {"It stopped reading its socket",
		"Find out why the client hangs, have it subscribe to less, or raise limits.write_timeout.", true},
	"max_packet_size": {"It sent too large a packet",
		"Have the client send smaller messages, or raise limits.max_packet_size.", false},
	"max_connections": {"Too many clients are connected",
		"Raise limits.max_connections, or look for a client that opens connections and never closes them.", false},
	"max_pending_connections": {"Its socket was closed to make room, before it had sent CONNECT",
		"Look for a host that opens sockets and sends nothing, or raise limits.max_pending_connections.", true},
	"max_sessions": {"Too many sessions are kept",
		"Raise limits.max_sessions, lower limits.session_expiry, or have clients with changing ids ask for a clean session.", false},
	"max_subscriptions": {"It has too many subscriptions",
		"Have the client use wildcards in place of many filters, or raise limits.max_subscriptions.", false},
	"max_queued_bytes": {"The memory for waiting messages is used up, and it was slow to read",
		"Have the client read faster or subscribe to less, or raise limits.max_queued_bytes.", false},
	"max_retained_messages": {"Too many messages are retained",
		"Clear unused topics by retaining an empty payload on them, or raise limits.max_retained_messages.", false},
	"max_retained_bytes": {"The retained messages are too large in all",
		"Clear unused topics by retaining an empty payload on them, or raise limits.max_retained_bytes.", false},
	"max_devices": {"There is no room for another device",
		`Delete devices that are gone with "rollcall forget" or presence.forget_after, or raise presence.max_devices.`, false},
	"max_attribute_bytes": {"There is no room for more attributes",
		"Have devices send smaller attributes, or raise presence.max_attribute_bytes.", false},
}
