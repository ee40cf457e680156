package main

import (
	"fmt"
	"io"
	"net/http"
	"time"
)

const (
	siteConnections = 5000
	siteSeconds     = 15
	siteSenders     = 50 // siteSenders is how many goroutines share the connections.
)

// site is an ordinary large site: 100,000 devices, of which 5,000 are connected directly over one
// kind of listener. Each of those listens for commands and sends a reading every second, which two
// subscribers take. Meanwhile the hubs' devices come and go, a dashboard is open, and a report is made.
func site(kind string) func(*server) {
	return func(s *server) {
		const behindHubs, historians = fleet - siteConnections, 2
		port := s.listen(kind)
		devices := port.connectAll(siteConnections, func(i int) login { return login{id: fmt.Sprint("meter-", i)} },
			func(c *client, i int) { c.subscribe(fmt.Sprint("commands/meter-", i), 1) })
		set, _ := s.bindAll(behindHubs)
		api := s.api()
		events := get(api + "events")
		defer events.Close()
		go func() { _, _ = io.Copy(io.Discard, events) }()

		work := []func(){
			func() { eachSecond(devices, sendReading) },
			func() { everySecond(func() { fetch(api + "status"); fetch(api + "devices") }) },
			func() {
				for range 3 {
					time.Sleep(siteSeconds * time.Second / 4)
					set.flipMany()
				}
			},
			func() {
				time.Sleep(siteSeconds * time.Second / 2)
				fetch(api + "uptime?format=csv")
			},
		}
		for range historians {
			c := s.connect("").wide().subscribe("telemetry/#", 1)
			work = append(work, func() {
				for range siteConnections * siteSeconds {
					c.receive()
				}
			})
		}
		together(len(work), func(i int) { work[i]() })
		s.report("peak memory of an ordinary site over "+kind, s.peak(), "MB")
	}
}

func sendReading(c *client, i int) {
	c.publish(&message{topic: fmt.Append(nil, "telemetry/meter-", i), payload: make([]byte, 200), qos: 1})
	c.next(typePuback)
}

// chatter has each connection send and receive a message every second.
func chatter(s *server) {
	before := s.resident()
	clients := s.listen("tcp").connectAll(siteConnections, func(i int) login { return login{id: fmt.Sprint("meter-", i)} },
		func(c *client, i int) { c.subscribe(fmt.Sprint("echo/", i), 1) })
	eachSecond(clients, func(c *client, i int) {
		c.publish(&message{topic: fmt.Append(nil, "echo/", i), payload: make([]byte, 200)})
		c.receive()
		c.flush()
	})
	s.report("memory of a connection that sends and receives", (s.peak()-before)*1000/siteConnections, "KB")
}

// eachSecond calls do for every client once a second, or as often as the machine allows.
func eachSecond(clients []*client, do func(c *client, i int)) {
	together(siteSenders, func(sender int) {
		time.Sleep(time.Duration(sender) * time.Second / siteSenders)
		everySecond(func() {
			for i := sender; i < len(clients); i += siteSenders {
				do(clients[i], i)
			}
		})
	})
}

func everySecond(do func()) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for range siteSeconds {
		do()
		<-ticker.C
	}
}

func get(url string) io.ReadCloser {
	response := must(http.Get(url)) //nolint:bodyclose // The caller closes it.
	if response.StatusCode != http.StatusOK {
		check(fmt.Errorf("GET %s: %s", url, response.Status))
	}
	return response.Body
}

func fetch(url string) {
	body := get(url)
	defer body.Close()
	must(io.Copy(io.Discard, body))
}
