package monitor

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

// memoryOutbox is the outbox of one receiver.
type memoryOutbox struct{ changes []model.Change }

func (o *memoryOutbox) Outbox(context.Context, string, int) ([]model.Change, error) {
	return o.changes[:min(len(o.changes), 1)], nil
}

func (o *memoryOutbox) Sent(id int64) error {
	o.changes = slices.DeleteFunc(o.changes, func(c model.Change) bool { return c.ID == id })
	return nil
}

// scriptedWebhook is a transport that answers with some statuses in turn, and then with 200.
type scriptedWebhook struct {
	statuses []int
	// apps holds the application of each notification that was posted.
	apps          []string
	authorization string
}

func (w *scriptedWebhook) RoundTrip(req *http.Request) (*http.Response, error) {
	var body notification
	if err := json.NewDecoder(req.Body).Decode(&body); err != nil {
		return nil, err
	}

	status := http.StatusOK
	if len(w.apps) < len(w.statuses) {
		status = w.statuses[len(w.apps)]
	}
	w.apps = append(w.apps, body.App)
	w.authorization = req.Header.Get("Authorization")
	return &http.Response{StatusCode: status, Status: strconv.Itoa(status), Body: http.NoBody}, nil
}

func TestDelivery(t *testing.T) {
	tokenFile := filepath.Join(t.TempDir(), "token")
	check.OK(t, os.WriteFile(tokenFile, []byte("token\n"), 0o600))

	// Within ten seconds there is time for the pauses of 1, 2 and 4 seconds, but not for that of 8.
	tests := map[string]struct {
		statuses []int
		posted   string
		warnings int
	}{
		"in order":                           {nil, "a b", 0},
		"a failure holds up what follows":    {[]int{500, 500}, "a a a b", 1},
		"another failure is logged too":      {[]int{500, 403}, "a a a b", 2},
		"so is the same after a success":     {[]int{500, 200, 500}, "a a b b", 2},
		"a refusal drops the notification":   {[]int{400}, "a b", 1},
		"the pauses grow while it is broken": {slices.Repeat([]int{500}, 100), "a a a a", 1},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var log bytes.Buffer
				courier := WebhookSender{
					Webhook: api.Webhook{URL: "https://chat.example/hunter22", TokenFile: tokenFile},
					Outbox:  &memoryOutbox{changes: []model.Change{{ID: 1, App: "a"}, {ID: 2, App: "b"}}},
					Log:     slog.New(slog.NewTextHandler(&log, nil)),
				}
				webhook := &scriptedWebhook{statuses: tt.statuses}
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
				defer cancel()

				courier.run(ctx, webhook)
				check.Equal(t, "what was posted", strings.Join(webhook.apps, " "), tt.posted)
				check.Equal(t, "the header", webhook.authorization, "Bearer token")
				check.Equal(t, "the warnings", strings.Count(log.String(), "webhook=chat.example"), tt.warnings)
				check.Lacks(t, log.String(), "hunter22")
			})
		})
	}
}
