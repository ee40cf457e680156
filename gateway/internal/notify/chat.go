package notify

import (
	"context"
	"path"
	"strings"

	"example.com/rollcall/internal/report"
)

// A slackSender posts to an incoming webhook of Slack.
type slackSender struct{ *channel }

// maxSlackText is the most characters in the text of a section. A header takes 150, which no title reaches.
const maxSlackText = 3000

type slackMessage struct {
	// Text is what a phone's notification shows.
	Text        string       `json:"text"`
	Markdown    bool         `json:"mrkdwn"`
	UnfurlLinks bool         `json:"unfurl_links"`
	Blocks      []slackBlock `json:"blocks"`
}

type slackBlock struct {
	Type string    `json:"type"`
	Text slackText `json:"text"`
}

type slackText struct {
	Type string `json:"type"`
	Text string `json:"text"`

	// Emoji is false for plain_text, or Slack may show the ":ab:" of a MAC address as a
	// picture. It must be left out for mrkdwn.
	Emoji *bool `json:"emoji,omitempty"`
}

// slackEscape keeps a name such as "<!channel>" from being read as a mention or a link.
func slackEscape(s string) string {
	return strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(s)
}

func (s slackSender) send(ctx context.Context, m message) (string, error) {
	// Ids and names go only into plain_text, which has no markup.
	post := slackMessage{Text: slackEscape(m.title + "\n" + m.body()), Blocks: []slackBlock{
		{"header", slackText{"plain_text", m.title, new(false)}},
		{"section", slackText{"plain_text", clip(m.body(), maxSlackText), new(false)}},
	}}
	if m.link != "" {
		post.Blocks = append(post.Blocks, slackBlock{"section", slackText{"mrkdwn", "<" + slackEscape(m.link) + "|Open in rollcall>", nil}})
	}
	r, err := s.post(ctx, s.url, nil, post)
	return r.text, retryIfSays(err, "invalid_token", "user_not_found")
}

// An ntfySender publishes to a topic of ntfy. It uses JSON, so that no name goes into a header.
type ntfySender struct{ *channel }

// maxNtfyBytes keeps a message within ntfy's 4,096 bytes, and its JSON within twice that
// even if every character needs a backslash.
const maxNtfyBytes = 3500

type ntfyMessage struct {
	Topic    string   `json:"topic"`
	Title    string   `json:"title"`
	Message  string   `json:"message"`
	Priority int      `json:"priority"`
	Tags     []string `json:"tags"`
	Click    string   `json:"click,omitempty"`
}

func (s ntfySender) send(ctx context.Context, m message) (string, error) {
	prefix, topic := path.Split(s.url.Path)
	root := *s.url
	root.Path, root.RawPath = prefix, ""
	post := ntfyMessage{Topic: topic, Title: m.title, Message: clip(m.body(), maxNtfyBytes), Click: m.link}
	switch {
	case m.isOver:
		post.Priority, post.Tags = 3, []string{"white_check_mark"}
	case m.severity == report.Critical:
		post.Priority, post.Tags = 5, []string{"rotating_light"}
	case m.severity == report.Warning:
		post.Priority, post.Tags = 4, []string{"warning"}
	default:
		post.Priority, post.Tags = 3, []string{"information_source"}
	}
	r, err := s.post(ctx, &root, s.bearer(), post)
	// The body of a success repeats the topic, which is as good as a password.
	status, _, _ := strings.Cut(r.text, ":")
	return status, err
}
