package report

import "time"

// Time returns t as every answer gives it: in UTC, to the millisecond.
func Time(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }
