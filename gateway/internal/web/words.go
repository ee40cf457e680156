package web

import (
	"fmt"
	"strconv"
	"time"
)

// inWords gives a duration in its largest unit, and the next one if that is not zero.
func inWords(d time.Duration) string {
	switch {
	case d == time.Second:
		return "1 second"
	case d < time.Minute:
		return strconv.FormatFloat(float64(d.Milliseconds())/1000, 'f', -1, 64) + " seconds"
	case d < time.Hour:
		return twoUnits(d, time.Minute, "minute", time.Second, "second")
	case d < 24*time.Hour:
		return twoUnits(d, time.Hour, "hour", time.Minute, "minute")
	}
	return twoUnits(d, 24*time.Hour, "day", time.Hour, "hour")
}

func twoUnits(d, large time.Duration, largeName string, small time.Duration, smallName string) string {
	words := plural(int64(d/large), largeName)
	if rest := d % large / small; rest > 0 {
		words += " " + plural(int64(rest), smallName)
	}
	return words
}

func plural(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprint(n, " ", noun, "s")
}
