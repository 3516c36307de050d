// Package panics keeps a fault in one piece of work from ending the daemon.
package panics

import "fmt"

// Recover turns a panic into an error. Defer it directly.
func Recover(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("internal error: %v", cause)
	}
}

// Call returns the error of do, or the one that its panic makes.
func Call(do func() error) (err error) {
	defer Recover(&err)
	return do()
}
