// Package progress passes status lines from a long operation to whoever waits for it.
package progress

import (
	"context"
	"fmt"
)

type key struct{}

// To returns a context whose reports go to show, which may be called from any
// goroutine, even after the work has ended.
func To(ctx context.Context, show func(line string)) context.Context {
	return context.WithValue(ctx, key{}, show)
}

// Report says what is being done now. It does nothing unless ctx comes from To.
func Report(ctx context.Context, format string, values ...any) {
	if show, ok := ctx.Value(key{}).(func(string)); ok {
		show(fmt.Sprintf(format, values...))
	}
}
