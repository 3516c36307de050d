package lab

import (
	"context"
	"io"
	"net"
	"sync"
)

// Link is a loopback address that leads to another, and can be cut.
type Link struct {
	Address  string
	listener net.Listener

	mu    sync.Mutex
	to    string
	conns map[net.Conn]bool
}

// NewLink returns a link to a loopback address.
func NewLink(ctx context.Context, to string) (*Link, error) {
	listener, err := listen(ctx)
	if err != nil {
		return nil, err
	}
	l := &Link{Address: listener.Addr().String(), listener: listener, to: to, conns: map[net.Conn]bool{}}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go l.Carry(context.WithoutCancel(ctx), near)
		}
	}()
	return l, nil
}

// Carry passes one connection through the link, until either end closes.
func (l *Link) Carry(ctx context.Context, near net.Conn) {
	defer near.Close()
	l.mu.Lock()
	to := l.to
	l.conns[near] = true
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.conns, near)
	}()
	if to == "" {
		return
	}
	far, err := (&net.Dialer{}).DialContext(ctx, "tcp", to)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(far, near)
		_ = far.Close()
	}()
	_, _ = io.Copy(near, far)
}

// LeadTo drops the link's connections, and sends new ones to an address. With "" it is cut.
func (l *Link) LeadTo(address string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.to = address
	for conn := range l.conns {
		_ = conn.Close()
	}
}

// Close ends the link.
func (l *Link) Close() {
	_ = l.listener.Close()
	l.LeadTo("")
}
