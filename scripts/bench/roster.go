package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

// api returns the URL that the API's paths continue.
func (s *server) api() string {
	logged := regexp.MustCompile(`url=(http://\S+)`)
	for start := time.Now(); time.Since(start) < 10*time.Second; time.Sleep(10 * time.Millisecond) {
		if m := logged.FindSubmatch(must(os.ReadFile(filepath.Join(s.dir, "log")))); m != nil {
			return string(m[1]) + "/api/v1/"
		}
	}
	panic(failure{fmt.Errorf("%v serves no API", s.command)})
}

// roster imports a small file and a large one, each into an empty database, while a hub binds other devices.
func roster(s *server) {
	for _, rows := range []int{100_000, 1_000_000} {
		file := []byte("id,name,customer,line\n")
		for i := range rows {
			file = fmt.Appendf(file, "row-%07d,Feed pump %d,customer-%d,line-%d\n", scatter(i), i, i%50, i%7)
		}
		url, done := s.api()+"roster", make(chan struct{})
		var waits []float64
		took := together(2, func(role int) {
			if role == 0 {
				defer close(done)
				post(url, file)
			} else {
				waits = s.bindUntil(done)
			}
		})
		name := fmt.Sprintf("a roster of %s rows", map[int]string{100_000: "100,000", 1_000_000: "1,000,000"}[rows])
		s.report(name+" is imported", took.Seconds(), "s")
		s.report(name+": peak memory", s.peak(), "MB")
		s.report(name+": another's bind to its record, median", median(waits), "ms")
		s.report(name+": another's bind to its record, longest", slices.Max(waits), "ms")
		s.kill()
		check(os.RemoveAll(filepath.Dir(s.database())))
		s.start()
	}
}

func post(url string, file []byte) {
	resp := must(http.Post(url, "text/csv", bytes.NewReader(file))) //nolint:bodyclose // The next line closes it.
	defer resp.Body.Close()
	if answer := must(io.ReadAll(resp.Body)); resp.StatusCode != http.StatusOK {
		check(fmt.Errorf("%s: %s", resp.Status, answer))
	}
}

// bindUntil binds and unbinds one device, and returns how many milliseconds each record took.
func (s *server) bindUntil(done <-chan struct{}) (waits []float64) {
	hub, watcher := s.connect("hub-0"), s.connect("").subscribe(string(appendID([]byte("presence/"), 0)), 1)
	var m message
	for online := true; ; online = !online {
		start := time.Now()
		s.setChange(&m, 0, online)
		hub.publish(&m)
		hub.flush()
		watcher.receive()
		watcher.flush()
		waits = append(waits, time.Since(start).Seconds()*1e3)
		select {
		case <-done:
			return waits
		case <-time.After(15 * time.Millisecond):
		}
	}
}
