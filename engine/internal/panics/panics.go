// Package panics keeps a fault in one piece of work from ending the daemon.
package panics

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
)

// Recover turns a panic into an error. Defer it directly.
func Recover(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("internal error: %v (at %s)", cause, origin())
	}
}

// origin names the line that has panicked. Only Recover may call it, since the stack is unwound after that.
func origin() string {
	const ownFrames = 2
	for skip := ownFrames; ; skip++ {
		pc, file, line, ok := runtime.Caller(skip)
		if !ok || !strings.HasPrefix(runtime.FuncForPC(pc).Name(), "runtime.") {
			return fmt.Sprintf("%s:%d", filepath.Base(file), line)
		}
	}
}

// Call returns the error of do, or the one that its panic makes.
func Call(do func() error) (err error) {
	defer Recover(&err)
	return do()
}
