package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/selector"
	"example.com/rollcall/internal/wire"
)

type maintenanceCmd struct {
	Add  maintenanceAddCmd  `cmd:"" help:"Plan work on some devices. Meanwhile they notify nobody, and their time down is planned."`
	List maintenanceListCmd `cmd:"" help:"List the windows that are not over."`
	End  maintenanceEndCmd  `cmd:"" help:"End a window now, or call it off if it has not begun."`
}

type maintenanceAddCmd struct {
	apiFlags
	selectorFlags
	From string        `placeholder:"TIME" help:"When it begins, such as '2026-12-25 10:00' in local time. It may be past. Default: now."`
	To   string        `placeholder:"TIME" xor:"end" required:"" help:"When it ends. A date includes that day."`
	For  time.Duration `placeholder:"DURATION" xor:"end" required:"" help:"How long it lasts, such as 2h."`
	Note string        `help:"What the work is."`
}

func (c *maintenanceAddCmd) window() (w report.Window, err error) {
	if !c.given() {
		return w, errors.New("pass --match or --label; --match '*' covers every device")
	}
	devices, err := selector.Parse(c.Match, c.Label)
	if err != nil {
		return w, fmt.Errorf("--label %w", err)
	}
	w.Match, w.Note = c.Match, c.Note
	w.Labels, err = wire.NewLabels(devices.Labels...)
	if err != nil {
		return w, fmt.Errorf("--label: %w", err)
	}
	w.From, w.To, err = localPeriod(c.From, c.To)
	if c.To == "" {
		// Without --from, the gateway's clock says when the window begins.
		w.To = cmp.Or(w.From, time.Now()).Add(c.For)
	}
	return w, err
}

func (c *maintenanceAddCmd) Run(ctx context.Context, con console) error {
	w, err := c.window()
	if err != nil {
		return err
	}
	a, err := c.api(ctx, con)
	if err != nil {
		return err
	}
	w, err = sendJSON[report.Window](a, http.MethodPost, "maintenance", w)
	if err != nil {
		return err
	}
	return show(con, c.jsonFlag, w, func(t *table) {
		t.row(fmt.Sprintf("Window %d covers %v from %s to %s.", w.ID, selector.New(w.Labels, w.Match...), clock(w.From), clock(w.To)))
	})
}

type maintenanceListCmd struct {
	apiFlags
	selectorFlags
	From string `placeholder:"TIME" help:"List those that last past this time, such as 2026-12-01. Default: now."`
	To   string `placeholder:"TIME" help:"List those that begin before this time. Default: all one-off windows, and a week of recurring ones."`
}

func (c *maintenanceListCmd) Run(ctx context.Context, con console) error {
	q, err := periodQuery(c.From, c.To)
	if err != nil {
		return err
	}
	a, err := c.api(ctx, con)
	if err != nil {
		return err
	}
	list, err := call[report.Windows](a, http.MethodGet, "maintenance", c.addTo(q))
	if err != nil {
		return err
	}
	return show(con, c.jsonFlag, list, func(t *table) {
		if len(list.Windows) == 0 {
			t.row("No maintenance windows.")
			return
		}
		t.row("ID", "FROM", "TO", "DEVICES", "NOTE")
		for _, w := range list.Windows {
			id := "recurring"
			if w.ID != 0 {
				id = fmt.Sprint(w.ID)
			}
			t.row(id, clock(w.From), clock(w.To), selector.New(w.Labels, w.Match...).String(), w.Note)
		}
		if list.Truncated {
			t.row("There are more; pass a later --from.")
		}
	})
}

type maintenanceEndCmd struct {
	apiFlags
	ID    uint64 `arg:"" help:"The id of a window."`
	Erase bool   `help:"Also delete the part that has passed, so that none of it counts as planned."`
}

func (c *maintenanceEndCmd) Run(ctx context.Context, con console) error {
	a, err := c.api(ctx, con)
	if err != nil {
		return err
	}
	body, err := a.open(http.MethodDelete, fmt.Sprint("maintenance/", c.ID), query("erase", strconv.FormatBool(c.Erase)))
	if err != nil {
		return err
	}
	defer body.Close()
	result := struct {
		ID uint64 `json:"id"`
	}{c.ID}
	done := "has ended"
	if c.Erase {
		done = "is erased"
	}
	return show(con, c.jsonFlag, result, func(t *table) { t.row(fmt.Sprintf("Window %d %s.", c.ID, done)) })
}

// localPeriod reads the flags --from and --to. One that is empty gives the zero time.
func localPeriod(fromFlag, toFlag string) (from, to time.Time, err error) {
	from, fromErr := localTime("--from", fromFlag, 0)
	to, toErr := localTime("--to", toFlag, 1)
	return from, to, errors.Join(fromErr, toErr)
}

// localTime reads a time, which is local unless it says otherwise. A date stands for
// the midnight that comes some days after its start.
func localTime(flag, text string, days int) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if day, err := time.ParseInLocation(time.DateOnly, text, time.Local); err == nil {
		return day.AddDate(0, 0, days), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if t, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%s must be like 2026-12-25, '2026-12-25 10:00' or 2026-12-25T10:00:00Z, not %q", flag, text)
}

// periodQuery turns the flags --from and --to into a query.
func periodQuery(fromFlag, toFlag string) (url.Values, error) {
	from, to, err := localPeriod(fromFlag, toFlag)
	q := url.Values{}
	for name, t := range map[string]time.Time{"from": from, "to": to} {
		if !t.IsZero() {
			q.Set(name, t.UTC().Format(time.RFC3339Nano))
		}
	}
	return q, err
}
