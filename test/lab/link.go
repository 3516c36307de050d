package lab

import (
	"context"
	"io"
	"net"
	"sync"
)

// Link is a TCP proxy on loopback that a test can cut, or point at another address.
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
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go l.Forward(context.WithoutCancel(ctx), client)
		}
	}()
	return l, nil
}

// Forward passes one connection through the link, until either end closes.
func (l *Link) Forward(ctx context.Context, client net.Conn) {
	defer client.Close()
	to := l.register(client)
	defer l.unregister(client)
	if to == "" {
		return
	}

	server, err := (&net.Dialer{}).DialContext(ctx, "tcp", to)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}

// register notes a connection so that LeadTo can drop it, and returns the address that it is to reach.
func (l *Link) register(conn net.Conn) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conns[conn] = true
	return l.to
}

func (l *Link) unregister(conn net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.conns, conn)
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
