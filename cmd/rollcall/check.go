package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/accounts"
)

type checkCmd struct {
	configFlag
	File string `arg:"" optional:"" help:"Config file; the same as --config."`
}

func (c *checkCmd) Validate() error {
	if c.File != "" && c.Config != "" {
		return errors.New("give FILE or --config, not both")
	}
	return nil
}

func (c *checkCmd) Run(con console) error {
	c.Config = cmp.Or(c.Config, c.File)
	cfg, file, err := c.load()
	if err != nil {
		return err
	}
	if err := cfg.CheckFiles(); err != nil {
		return err
	}
	if file == "" {
		fmt.Fprintf(con.out, "There is no %s here, so the built-in defaults apply.\n", defaultConfigFile)
	} else {
		fmt.Fprintf(con.out, "%s is valid.\n", file)
	}
	for _, l := range cfg.Listeners {
		fmt.Fprintf(con.out, "  listener: %s\n", l.Address)
	}
	for _, r := range cfg.Remotes {
		fmt.Fprintf(con.out, "  remote:   %s\n", r.Name)
	}
	fmt.Fprintf(con.out, "  storage:  %s\n  rules:    %d\n", cfg.Storage.Path, len(cfg.Devices))
	for _, warning := range rightsWarnings(cfg.Auth) {
		fmt.Fprintln(con.err, "rollcall: warning:", warning)
	}
	return nil
}

// rightsWarnings names the settings that are valid, but allow more than they seem to.
func rightsWarnings(auth gateway.AuthConfig) (warnings []string) {
	mosquitto := accounts.RuleSet(auth.Rules) == accounts.Mosquitto
	for i, u := range auth.Users {
		warn := func(text string) {
			warnings = append(warnings, fmt.Sprintf("[[auth.users]] entry %d (match = %q): %s", i+1, u.Match, text))
		}
		role := cmp.Or(accounts.Role(u.Role), accounts.Device)
		ownsTopics := role == accounts.Device || role == accounts.Hub
		// One login that a fleet shares may well have any id. An ACL file, or an entry for
		// everyone, suggests that the operator expects Mosquitto's rights instead.
		if !mosquitto && ownsTopics && slices.Contains(u.Clients, "*") && (auth.ACLFile != "" || u.Match == "*") {
			warn(`with clients = ["*"] a user can pick any client id, and then read and write devices/<that id>/# although no ACL line grants it. ` +
				`For the rights that Mosquitto gives, set auth.rules = "mosquitto" and remove clients`)
		}
		if mosquitto && role == accounts.Observer && (u.Labels != "" || len(u.Devices) > 0) {
			warn(`with auth.rules = "mosquitto", labels and devices confine an observer only over HTTP; over MQTT the ACL file alone decides`)
		} else if mosquitto && len(u.Clients)+len(u.Devices) > 0 {
			warn(`clients and devices have no effect with auth.rules = "mosquitto", since the ACL file alone decides`)
		}
		if mosquitto && role == accounts.Observer && auth.ACLFile == "" {
			warn(`with auth.rules = "mosquitto" and no acl_file, an observer may publish like any other user`)
		}
	}
	return warnings
}
