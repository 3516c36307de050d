package monitor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/logonce"
	"github.com/reckon-cd/reckon/engine/internal/netfault"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

const webhookTimeout = 30 * time.Second

var deliveryBackoff = backoff.Policy{First: time.Second, Longest: 5 * time.Minute}

// Outbox holds the changes that wait for each receiver.
type Outbox interface {
	Outbox(ctx context.Context, receiver string, limit int) ([]model.Change, error)
	Sent(id int64) error
}

// WebhookSender delivers one webhook's changes, in order and at least once.
type WebhookSender struct {
	api.Webhook
	// Receiver is the webhook's name in the outbox, since its URL may be a secret.
	Receiver string
	// Instance identifies this installation in each notification.
	Instance string
	Outbox   Outbox
	Log      *slog.Logger
	// Wake is signalled when the outbox may have more.
	Wake chan struct{}
}

// notification is the body of a request to a webhook.
type notification struct {
	model.Change
	Node     string `json:"node"`
	Instance string `json:"instance"`
	// Text is what a chat service shows.
	Text string `json:"text"`
}

// Receivers returns the names of some webhooks in the outbox.
func Receivers(key *secrets.Key, webhooks []api.Webhook) []string {
	var names []string
	for _, webhook := range webhooks {
		names = append(names, key.Hash([]byte(webhook.URL)))
	}
	return names
}

// Run delivers until ctx ends.
func (c WebhookSender) Run(ctx context.Context) { c.run(ctx, http.DefaultTransport) }

func (c WebhookSender) run(ctx context.Context, transport http.RoundTripper) {
	client := &http.Client{
		Transport:     &netfault.RetryAfterTransport{RoundTripper: transport},
		Timeout:       webhookTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	const message = "notifications are queued until they can be delivered"
	failureLog := logonce.New(c.Log.With("webhook", c.Host()), slog.LevelWarn, message)

	failures := 0
	for ctx.Err() == nil {
		delivered, err := c.deliverNext(ctx, client)
		failureLog.Report(ctx, err)
		if err != nil {
			failures++
			_ = backoff.Sleep(ctx, backoff.Jitter(deliveryBackoff.After(failures))) // If ctx ends, so does the loop.
			continue
		}

		failures = 0
		if !delivered {
			select {
			case <-ctx.Done():
			case <-c.Wake:
			}
		}
	}
}

// deliverNext posts the oldest change in the outbox. It returns false if there is none.
func (c WebhookSender) deliverNext(ctx context.Context, client *http.Client) (bool, error) {
	changes, err := c.Outbox.Outbox(ctx, c.Receiver, 1)
	if err != nil || len(changes) == 0 {
		return false, err
	}
	if err := c.post(ctx, client, changes[0]); err != nil {
		return false, err
	}
	return true, c.Outbox.Sent(changes[0].ID)
}

func (c WebhookSender) post(ctx context.Context, client *http.Client, change model.Change) error {
	req, err := c.newRequest(ctx, change)
	if err != nil {
		return err
	}
	response, err := client.Do(req)
	if err != nil {
		return errors.New(netfault.Of(err).Text)
	}
	defer response.Body.Close()

	switch response.StatusCode {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		// The webhook will never accept this one, and keeping it would hold up all that follow.
		c.Log.Warn("a notification was refused, and is dropped", "webhook", c.Host(), "status", response.Status)
		return nil
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return errors.New("it answered " + response.Status)
	}
	return nil
}

func (c WebhookSender) newRequest(ctx context.Context, change model.Change) (*http.Request, error) {
	node, _ := os.Hostname() // A notification is still of use without it.
	text := fmt.Sprintf("%s on %s is %s and %s", change.App, node, change.Sync, change.Health)
	if change.Error != "" {
		text += ": " + change.Error
	}
	body, err := json.Marshal(notification{Change: change, Node: node, Instance: c.Instance, Text: text})
	if err != nil {
		return nil, err
	}

	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL, bytes.NewReader(body))
	if err != nil {
		// The parser's message would quote the URL.
		return nil, errors.New("its url is malformed")
	}
	req.Header.Set("Content-Type", "application/json")

	if c.TokenFile != "" {
		token, err := os.ReadFile(c.TokenFile)
		if err != nil {
			return nil, err
		}
		req.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	}
	return req, nil
}
