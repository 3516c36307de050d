package control

import (
	"fmt"
	"os"
	"path/filepath"
)

// maxAddress is the longest path that a socket address can hold on any system.
const maxAddress = 100

// WithAddress calls use with a name for the socket that fits in an address.
func WithAddress[T any](socket string, use func(address string) (T, error)) (T, error) {
	if len(socket) <= maxAddress {
		return use(socket)
	}
	dir, err := os.Open(filepath.Dir(socket))
	if err != nil {
		var zero T
		return zero, err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(socket)))
}
