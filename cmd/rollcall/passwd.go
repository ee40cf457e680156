package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"example.com/rollcall/internal/accounts"
)

type passwdCmd struct {
	configFlag
	User   string `arg:"" help:"User name. The password is asked for, or read as one line of standard input."`
	File   string `short:"f" placeholder:"FILE" help:"Password file. Default: auth.password_file of the config."`
	Delete bool   `help:"Remove the user."`
}

func (c *passwdCmd) Validate() error {
	if c.File != "" && c.Config != "" {
		return errors.New("give --file or --config, not both")
	}
	return nil
}

func (c *passwdCmd) Run(ctx context.Context, con console) error {
	file, err := c.passwordFile()
	if err != nil {
		return err
	}
	done, err := c.edit(ctx, con, file)
	if err != nil {
		return err
	}
	fmt.Fprintf(con.out, "%s %s.\nSend a running gateway SIGHUP to apply it.\n", done, file)
	return nil
}

func (c *passwdCmd) passwordFile() (string, error) {
	if c.File != "" {
		return c.File, nil
	}
	cfg, file, err := c.load()
	if err != nil {
		return "", err
	}
	if cfg.Auth.PasswordFile == "" {
		return "", fmt.Errorf("no password file: give --file, or set auth.password_file in %s", cmp.Or(file, defaultConfigFile))
	}
	return cfg.Auth.PasswordFile, nil
}

// edit changes file and says what it did.
func (c *passwdCmd) edit(ctx context.Context, con console, file string) (string, error) {
	if c.Delete {
		return fmt.Sprintf("Removed user %q from", c.User), accounts.DeleteUser(file, c.User)
	}
	// The name is checked before the prompt, so that nobody types a password in vain.
	if err := accounts.CheckUser(c.User); err != nil {
		return "", err
	}
	password, err := readPassword(ctx, os.Stdin, con.err)
	if err != nil {
		return "", fmt.Errorf("read the password: %w", err)
	}
	added, err := accounts.SetPassword(file, c.User, password)
	if added {
		return fmt.Sprintf("Added user %q to", c.User), err
	}
	return fmt.Sprintf("Changed the password of user %q in", c.User), err
}

func readPassword(ctx context.Context, in *os.File, prompts io.Writer) ([]byte, error) {
	fd := int(in.Fd())
	if !term.IsTerminal(fd) {
		return interruptible(ctx, func() ([]byte, error) { return firstLine(in) })
	}
	state, err := term.GetState(fd)
	if err != nil {
		return nil, err
	}
	// An interrupted read would leave the echo off.
	defer func() { _ = term.Restore(fd, state) }()

	var typed [2][]byte
	for i, prompt := range []string{"Password: ", "Again: "} {
		fmt.Fprint(prompts, prompt)
		typed[i], err = interruptible(ctx, func() ([]byte, error) { return term.ReadPassword(fd) })
		fmt.Fprintln(prompts)
		if err != nil {
			return nil, err
		}
	}
	if !bytes.Equal(typed[0], typed[1]) {
		return nil, errors.New("the two differ; nothing was changed")
	}
	return typed[0], nil
}

func firstLine(in io.Reader) ([]byte, error) {
	text := transform.NewReader(in, unicode.BOMOverride(transform.Nop))
	line, err := bufio.NewReader(io.LimitReader(text, int64(accounts.MaxCredential+len("\r\n")))).ReadBytes('\n')
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	line = bytes.TrimRight(line, "\r\n")
	if len(line) == 0 {
		return nil, errors.New("standard input has none on its first line")
	}
	return line, nil
}

// interruptible returns when read does or ctx ends. A read of standard input
// cannot be cancelled, so it is then left to end with the process.
func interruptible(ctx context.Context, read func() ([]byte, error)) ([]byte, error) {
	var (
		line []byte
		err  error
		done = make(chan struct{})
	)
	go func() {
		defer close(done)
		line, err = read()
	}()
	select {
	case <-done:
		return line, err
	case <-ctx.Done():
		return nil, errors.New("interrupted; nothing was changed")
	}
}
