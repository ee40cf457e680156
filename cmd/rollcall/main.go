// Rollcall is an MQTT gateway that knows which devices are there.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

type commands struct {
	Serve       serveCmd       `cmd:"" help:"Run the gateway."`
	Attach      attachCmd      `cmd:"" help:"Watch the devices on a broker that you already run."`
	Check       checkCmd       `cmd:"" help:"Validate a config file."`
	Import      importCmd      `cmd:"" help:"Print the gateway.toml for a mosquitto.conf."`
	Passwd      passwdCmd      `cmd:"" help:"Add, change or remove a user in the password file."`
	Status      statusCmd      `cmd:"" help:"Sum up the fleet and the gateway."`
	Devices     devicesCmd     `cmd:"" help:"List devices."`
	Show        showCmd        `cmd:"" help:"Explain one device's state, with its history."`
	Sites       sitesCmd       `cmd:"" help:"List the sites whose uplinks the gateway reads."`
	Uptime      uptimeCmd      `cmd:"" help:"Report uptime over a range of days."`
	Outages     outagesCmd     `cmd:"" help:"List when devices were down, and why."`
	Incidents   incidentsCmd   `cmd:"" help:"List incidents, or explain one."`
	Ack         ackCmd         `cmd:"" help:"Acknowledge an incident, which stops its repeats."`
	Maintenance maintenanceCmd `cmd:"" help:"Plan work, during which devices notify nobody."`
	Forget      forgetCmd      `cmd:"" help:"Delete the records of devices that are gone."`
	Roster      rosterCmd      `cmd:"" help:"Keep the list of the devices that should be there."`
	Kick        kickCmd        `cmd:"" help:"Close a device's connection, and end its bindings."`
	Block       blockCmd       `cmd:"" help:"Keep a device out."`
	Unblock     unblockCmd     `cmd:"" help:"Let a blocked device in again."`
	Notify      notifyCmd      `cmd:"" help:"Try the channels that notifications go to."`
	Refusals    refusalsCmd    `cmd:"" help:"List what clients were refused, why, and what to change."`
	Backup      backupCmd      `cmd:"" help:"Save a running gateway's data to a file."`
	Restore     restoreCmd     `cmd:"" help:"Replace a stopped gateway's data by a backup."`
	Watch       watchCmd       `cmd:"" help:"Print the current records, then each change."`
	Simulate    simulateCmd    `cmd:"" help:"Connect a fleet of made-up devices to a running gateway."`
	Version     versionCmd     `cmd:"" help:"Print the version."`
}

// A console is where a command writes: results to out, all else to err.
type console struct{ out, err io.Writer }

func main() {
	ctx, stop := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		stop()
		<-signals
		fmt.Fprintln(os.Stderr, "rollcall: second signal; exiting at once")
		os.Exit(exitFailure)
	}()
	os.Exit(run(ctx, os.Args[1:], console{os.Stdout, os.Stderr}))
}

// run runs a command until it is done or ctx ends, and returns the exit status.
func run(ctx context.Context, args []string, con console) int {
	parser := kong.Must(&commands{},
		kong.Name("rollcall"),
		kong.Description("An MQTT gateway that knows which devices are there."),
		kong.Writers(con.out, con.err),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(con),
	)
	command, err := parser.Parse(args)
	if err != nil {
		fmt.Fprintf(con.err, "rollcall: %v\nRun \"rollcall --help\" for usage.\n", err)
		return exitUsage
	}
	if err := command.Run(); err != nil {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			fmt.Fprintln(con.err, "rollcall:", line)
		}
		return exitFailure
	}
	return 0
}
