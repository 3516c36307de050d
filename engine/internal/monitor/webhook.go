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
	"github.com/reckon-cd/reckon/engine/internal/netfault"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

// Outbox holds the changes that wait for each receiver.
type Outbox interface {
	Outbox(ctx context.Context, receiver string, limit int) ([]model.Change, error)
	Sent(id int64) error
}

// Courier delivers one webhook's changes, in order and at least once.
type Courier struct {
	api.Webhook
	// Receiver is the webhook's name in the outbox, since its URL may be a secret.
	Receiver, Instance string
	Outbox             Outbox
	Log                *slog.Logger
	// Wake is signalled when there may be more.
	Wake chan struct{}
}

// Receivers names some webhooks for the outbox.
func Receivers(key *secrets.Key, webhooks []api.Webhook) (names []string) {
	for _, webhook := range webhooks {
		names = append(names, key.Hash([]byte(webhook.URL)))
	}
	return names
}

// Run delivers until ctx ends.
func (c Courier) Run(ctx context.Context) {
	client := &http.Client{Transport: &netfault.Patient{RoundTripper: http.DefaultTransport}, Timeout: 30 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	for failures := 0; ctx.Err() == nil; {
		changes, err := c.Outbox.Outbox(ctx, c.Receiver, 1)
		if err == nil && len(changes) > 0 {
			if err = c.post(ctx, client, changes[0]); err == nil {
				err = c.Outbox.Sent(changes[0].ID)
			}
		}
		wake, retry := c.Wake, (<-chan time.Time)(nil)
		switch {
		case err != nil:
			if failures++; failures == 1 && ctx.Err() == nil {
				c.Log.Warn("notifications are queued until they can be delivered", "webhook", c.Host(), "error", err)
			}
			wake, retry = nil, time.After(backoff.Jitter(backoff.Policy{First: time.Second, Longest: 5 * time.Minute}.After(failures)))
		case len(changes) > 0:
			failures = 0
			continue
		}
		select {
		case <-ctx.Done():
		case <-wake:
		case <-retry:
		}
	}
}

func (c Courier) post(ctx context.Context, client *http.Client, change model.Change) error {
	node, _ := os.Hostname()
	body, err := json.Marshal(struct {
		model.Change
		Node     string `json:"node"`
		Instance string `json:"instance"`
		Text     string `json:"text"`
	}{change, node, c.Instance, strings.TrimSuffix(fmt.Sprintf("%s on %s is %s and %s: %s", change.App, node, change.Sync, change.Health, change.Error), ": ")})
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL, bytes.NewReader(body))
	if err != nil {
		return errors.New("its url is malformed")
	}
	if req.Header.Set("Content-Type", "application/json"); c.TokenFile != "" {
		token, err := os.ReadFile(c.TokenFile)
		if err != nil {
			return err
		}
		req.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	}
	response, err := client.Do(req)
	if err != nil {
		return errors.New(netfault.Of(err).Text)
	}
	defer response.Body.Close()
	switch code := response.StatusCode; {
	case code == http.StatusBadRequest || code == http.StatusRequestEntityTooLarge || code == http.StatusUnprocessableEntity:
		// It would hold up all that follow it, for ever.
		c.Log.Warn("a notification was refused, and is dropped", "webhook", c.Host(), "status", response.Status)
	case code >= http.StatusMultipleChoices:
		return errors.New("it answered " + response.Status)
	}
	return nil
}
