package schedule

import "context"

// Lock is a mutex for work that may wait for the network, so a caller can give up waiting for it.
type Lock chan struct{}

// NewLock returns a Lock that is free.
func NewLock() Lock { return make(Lock, 1) }

// Lock takes the lock.
func (l Lock) Lock() { l <- struct{}{} }

// LockContext takes the lock, unless ctx ends first.
func (l Lock) LockContext(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Unlock frees the lock.
func (l Lock) Unlock() { <-l }
