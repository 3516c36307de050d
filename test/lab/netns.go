package lab

import (
	"context"
	"fmt"
	"net"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// NetNamespace is a network namespace. Processes and sockets that are created in Do belong to it.
// A nil NetNamespace is the host's network.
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
		request, err := unix.NewIfreq("lo")
		if err != nil {
			return err
		}
		request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
		return configureInterface(unix.SIOCSIFFLAGS, request)
	})
}

// AddAddress gives the namespace's loopback interface one more address.
func (n *NetNamespace) AddAddress(ip string) error {
	request, err := unix.NewIfreq("lo:1")
	if err != nil {
		return err
	}
	if err := request.SetInet4Addr(net.ParseIP(ip).To4()); err != nil {
		return err
	}
	return n.Do(func() error { return configureInterface(unix.SIOCSIFADDR, request) })
}

// configureInterface changes a network interface in the calling thread's namespace.
func configureInterface(operation uint, request *unix.Ifreq) error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	return unix.IoctlIfreq(socket, operation, request)
}

// Dial connects from within the namespace.
func (n *NetNamespace) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = n.Do(func() (err error) {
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
	n := &NetNamespace{work: make(chan func()), closed: make(chan struct{})}
	go func() {
		// A namespace belongs to a thread, so this goroutine keeps its thread. The thread must never end:
		// it may have started processes for other tests with KillWithParent, and they would end with it.
		runtime.LockOSThread()
		for do := range n.work {
			do()
		}
	}()
	return n, n.Do(enter)
}

// Do calls do in the namespace.
func (n *NetNamespace) Do(do func() error) error {
	if n == nil {
		return do()
	}
	select {
	case <-n.closed:
		return net.ErrClosed
	default:
	}

	done := make(chan error)
	n.work <- func() { done <- do() }
	return <-done
}

// Close makes later calls of Do fail.
func (n *NetNamespace) Close() { close(n.closed) }
