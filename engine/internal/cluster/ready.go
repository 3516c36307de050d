package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-cd/reckon/engine/internal/schedule"
)

var errNotReady = errors.New("the API server is not ready, so what it says of its APIs does not count yet; " +
	"if this lasts, see 'kubectl get --raw /readyz?verbose'")

// checkReady returns an error unless the server has finished starting. Until
// then it answers that APIs which it has do not exist.
func (c *Conn) checkReady(ctx context.Context) error {
	_, err := call(ctx, c, func(ctx context.Context) ([]byte, error) {
		return c.rest.Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Raw()
	})

	status, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case err == nil:
		return nil
	case apierrors.IsNotFound(err) || apierrors.IsForbidden(err):
		// Some proxies in front of a cluster do not pass this path on, which must not stop reckon for good.
		return nil
	case answered && status.ErrStatus.Code == http.StatusInternalServerError:
		return errNotReady
	default:
		return fmt.Errorf("ask whether the API server is ready: %w", err)
	}
}

// readySince returns a moment, no earlier than asked, by which the server was ready.
func (c *Conn) readySince(ctx context.Context, asked time.Time) (time.Time, error) {
	at, _, err := c.ready.Get(ctx, schedule.After(asked), func(ctx context.Context) (time.Time, error) {
		err := c.checkReady(ctx)
		return time.Now(), err
	})
	return at, err
}
