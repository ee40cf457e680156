package mosquittoconf

import "strings"

// A setting is what is known of one of Mosquitto's keys.
type setting struct {
	scope scope
	kind  kind
	// problem says why a line with this key is lost, if nothing else takes it.
	problem string
	// restricts is set if clients could do more without the line.
	restricts bool
	// fallback is the value, if any, with which the line asks for what rollcall does anyway.
	fallback string
}

// A scope is what a setting applies to.
type scope int

const (
	ofBroker   scope = iota
	ofListener       // the last listener above it in the same file
	ofSecurity       // as ofListener with per_listener_settings, and otherwise as ofBroker
)

// A kind is the syntax of a setting's value.
type kind int

const (
	text     kind = iota // the rest of the line
	word                 // only the first word counts
	boolean              // true, false, 1 or 0
	integer              // a whole number
	filePath             // text that names a file or a folder
)

const (
	noEquivalent = "has no equivalent"
	noBridges    = "belongs to a bridge, and rollcall makes none; let the other broker connect, or use [uplink]"
	noPlugins    = "has no equivalent, since rollcall loads no plugins"
	noPSK        = "has no equivalent, since rollcall has no TLS-PSK"
)

// settings has the keys of Mosquitto 2.0, but for those that lookUp knows by their prefix.
var settings = byKey(map[string]setting{
	"include_dir persistence_location":      {kind: filePath, problem: "is ignored in an included file, by Mosquitto too"},
	"per_listener_settings":                 {kind: boolean},
	"log_type persistent_client_expiration": {kind: word},
	"max_keepalive max_packet_size max_queued_messages memory_limit message_size_limit": {kind: integer},

	"listener bind_address":                        {scope: ofListener},
	"port max_connections max_topic_alias":         {scope: ofListener, kind: integer},
	"protocol socket_domain":                       {scope: ofListener, kind: word},
	"certfile keyfile cafile":                      {scope: ofListener, kind: filePath, problem: "has no effect on this listener"},
	"require_certificate use_identity_as_username": {scope: ofListener, kind: boolean, fallback: "false", problem: "has no effect without TLS"},
	"allow_anonymous":                              {scope: ofSecurity, kind: boolean},
	"password_file acl_file":                       {scope: ofSecurity, kind: filePath},

	"clientid_prefixes":  {restricts: true, problem: noEquivalent},
	"plugin auth_plugin": {scope: ofSecurity, restricts: true, problem: noPlugins},
	"psk_file":           {scope: ofSecurity, problem: noPSK},
	"psk_hint":           {scope: ofListener, restricts: true, problem: noPSK},
	"mount_point":        {scope: ofListener, restricts: true, problem: noEquivalent},
	"bind_interface":     {scope: ofListener, restricts: true, problem: "has no equivalent; put the interface's address in the listener's address"},
	"crlfile":            {scope: ofListener, restricts: true, problem: "has no equivalent, so a revoked certificate would log in"},
	"use_subject_as_username use_username_as_clientid": {scope: ofListener, kind: boolean, fallback: "false", restricts: true, problem: noEquivalent},
	// Only Mosquitto 2.1 has this one.
	"enable_proxy_protocol": {scope: ofListener, restricts: true, problem: "needs the proxy's addresses; list them in the listener's proxy_protocol"},

	"allow_zero_length_clientid":     {scope: ofSecurity, kind: boolean, fallback: "true", problem: "has no equivalent: any client may leave its id empty"},
	"auto_id_prefix":                 {scope: ofSecurity, problem: "has no equivalent: an assigned id is random"},
	"auth_plugin_deny_special_chars": {problem: noPlugins},
	"check_retain_source":            {kind: boolean, fallback: "false", problem: "has no equivalent: a retained message is still sent after its publisher has lost the right to it"},
	"capath":                         {scope: ofListener, problem: "has no equivalent; put the authorities in one file, the listener's client_ca_file"},
	"tls_version":                    {scope: ofListener, kind: word, fallback: "tlsv1.2", problem: "has no equivalent: rollcall accepts TLS 1.2 and 1.3"},
	"ciphers ciphers_tls1.3":         {scope: ofListener, problem: "has no equivalent: rollcall has Go's ciphers, and legacy_ciphers adds RSA key exchange"},
	"max_qos maximum_qos":            {scope: ofListener, kind: integer, fallback: "2", problem: noEquivalent},
	"dhparamfile http_dir tls_engine tls_engine_kpass_sha1 tls_keyform": {scope: ofListener, problem: noEquivalent},

	"persistence retained_persistence":                                  {kind: boolean, fallback: "true", problem: "cannot be off: rollcall always stores retained messages and sessions"},
	"persistence_file":                                                  {problem: "names a database that rollcall cannot read"},
	"autosave_interval autosave_on_changes":                             {problem: "is not needed, since rollcall saves as it goes"},
	"retain_available set_tcp_nodelay":                                  {kind: boolean, fallback: "true", problem: "cannot be off"},
	"allow_duplicate_messages queue_qos0_messages upgrade_outgoing_qos": {kind: boolean, fallback: "false", problem: noEquivalent},
	"max_queued_bytes":                                                  {kind: integer, problem: "is for each client, and limits.max_queued_bytes for all together, so its default is kept"},
	"sys_interval":                                                      {kind: integer, fallback: "0", problem: "has no equivalent: rollcall has metrics in place of $SYS"},
	"log_dest":                                                          {kind: word, fallback: "stderr", problem: "has no equivalent: the log goes to standard error"},
	"pid_file user":                                                     {problem: "is left to the service manager"},
	"connection_messages log_facility log_timestamp log_timestamp_format max_inflight_bytes max_inflight_messages " +
		"retry_interval websockets_headers_size websockets_log_level": {problem: noEquivalent},
	"connection address addresses cleansession clientid idle_timeout keepalive_interval local_cleansession local_clientid " +
		"local_password local_username notification_topic notifications notifications_local_only password remote_clientid " +
		"remote_password remote_username restart_timeout round_robin start_type threshold topic try_private username": {problem: noBridges},
})

// byKey gives each key of a group its own entry.
func byKey(groups map[string]setting) map[string]setting {
	all := map[string]setting{}
	for keys, s := range groups {
		for key := range strings.FieldsSeq(keys) {
			all[key] = s
		}
	}
	return all
}

func lookUp(key string) (s setting, known bool) {
	switch {
	case strings.HasPrefix(key, "bridge_"):
		return setting{problem: noBridges}, true
	case strings.HasPrefix(key, "plugin_opt_"), strings.HasPrefix(key, "auth_opt_"):
		return setting{problem: noPlugins}, true
	}
	s, known = settings[key]
	return s, known
}
