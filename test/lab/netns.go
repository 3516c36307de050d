package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// NetNamespace is a network namespace. What is started or opened in Do stays in it. A nil one is the host's network.
type NetNamespace struct {
	work   chan func()
	closed chan struct{}
}

// NewNetNamespace makes a network that has only loopback.
func NewNetNamespace() (*NetNamespace, error) {
	return enterNamespace(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("%w: a network namespace needs root: %w", ErrMissing, err)
		}
		socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(socket)
		request, _ := unix.NewIfreq("lo")
		request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
		return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
	})
}

// AddAddress gives the island's loopback one more address.
func (i *NetNamespace) AddAddress(ip string) error {
	return i.Do(func() error {
		socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(socket)
		request, _ := unix.NewIfreq("lo:1")
		return errors.Join(request.SetInet4Addr(net.ParseIP(ip).To4()), unix.IoctlIfreq(socket, unix.SIOCSIFADDR, request))
	})
}

// Dial connects from within the island.
func (i *NetNamespace) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = i.Do(func() (err error) {
		conn, err = (&net.Dialer{}).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// NetNamespaceOf joins the network of a process that the test has started.
func NetNamespaceOf(pid int) (*NetNamespace, error) {
	return enterNamespace(func() error {
		network, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
		if err != nil {
			return err
		}
		defer network.Close()
		return unix.Setns(int(network.Fd()), unix.CLONE_NEWNET)
	})
}

func enterNamespace(enter func() error) (*NetNamespace, error) {
	i := &NetNamespace{make(chan func()), make(chan struct{})}
	go func() {
		// A namespace belongs to a thread. This one is never unlocked and never ends: it may
		// have started tethered processes for other tests before, which would end with it.
		runtime.LockOSThread()
		for do := range i.work {
			do()
		}
	}()
	return i, i.Do(enter)
}

// Do calls do in the island's network.
func (i *NetNamespace) Do(do func() error) error {
	if i == nil {
		return do()
	}
	select {
	case <-i.closed:
		return net.ErrClosed
	default:
	}
	done := make(chan error)
	i.work <- func() { done <- do() }
	return <-done
}

// Close refuses further work.
func (i *NetNamespace) Close() { close(i.closed) }
