package main

import (
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
)

// These scenarios have many subscribers that each want one device of a large fleet. They
// report the server's CPU time, which should not depend on the size of the fleet.
const selectiveSubscribers = 2000

// eachSubscriber runs work for each subscriber, and reports the CPU time that took.
func (s *server) eachSubscriber(figure string, work func(device int, id string) *client) {
	const dialers = 20
	clients, before := make([]*client, selectiveSubscribers), s.cpu()
	together(dialers, func(dialer int) {
		for i := dialer; i < len(clients); i += dialers {
			clients[i] = work(i, string(appendID(nil, i)))
		}
	})
	s.clients = append(s.clients, clients...)
	if figure != "" {
		s.report(figure, (s.cpu() - before).Seconds(), "CPU s")
	}
}

// expectDevice reads one message, which must be a device's record.
func (c *client) expectDevice(device int) *client {
	if topic, _ := c.receive(); deviceOf(topic) != device {
		check(fmt.Errorf("got %s, want the record of device %d", topic, device))
	}
	c.flush()
	return c
}

func wildcards(s *server) {
	s.connect("").pipeline(fleet, func(m *message, i int) {
		m.qos, m.retain, m.payload = 1, true, append(m.payload[:0], "Online"...)
		m.topic = append(appendID(append(m.topic[:0], []string{"tele/", "stat/"}[i%2]...), i), "/state"...)
	})
	s.eachSubscriber("2,000 subscribe to +/<id>/# among 100,000 retained", func(_ int, id string) *client {
		c := dial(s.address, "", nil).subscribe("+/"+id+"/#", 1)
		c.receive()
		return c
	})
}

func resume(s *server) {
	s.bindAll(fleet)
	s.eachSubscriber("", func(device int, id string) *client {
		return dialWith(s.address, login{id: "mosq-" + id, persistent: true}).subscribe("presence/"+id, 1).expectDevice(device)
	})
	s.kill()
	s.start()
	s.eachSubscriber("2,000 sessions on presence/<id> resume after a crash", func(device int, id string) *client {
		return dialWith(s.address, login{id: "mosq-" + id, persistent: true}).expectDevice(device)
	})
}

func deviceUsers(s *server) {
	// The hash is Mosquitto's cheapest, so that logging in is not what is measured.
	const salt, password = "twelve bytes", "secret"
	sum, text := sha512.Sum512([]byte(password+salt)), base64.StdEncoding.EncodeToString
	var lines []byte
	for i := range selectiveSubscribers {
		lines = fmt.Appendf(appendID(lines, i), ":$6$%s$%s\n", text([]byte(salt)), text(sum[:]))
	}
	check(os.WriteFile(filepath.Join(s.dir, "passwords"), lines, 0o600))
	config := filepath.Join(s.dir, "gateway.toml")
	check(os.WriteFile(config, append(must(os.ReadFile(config)), "allow_anonymous = true\n[auth]\npassword_file = 'passwords'\n"...), 0o600))
	s.kill()
	s.start()

	s.bindAll(fleet)
	s.eachSubscriber("2,000 device users subscribe to presence/#", func(device int, id string) *client {
		return dialWith(s.address, login{id: id, user: id, password: password}).subscribe("presence/#", 1).expectDevice(device)
	})
}
