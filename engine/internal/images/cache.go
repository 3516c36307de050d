package images

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/store/disk"
)

const (
	// abandonedAfter is how long the cache keeps what an interrupted run has pulled.
	abandonedAfter = 7 * 24 * time.Hour
	// maxFruitlessAttempts is how many attempts in a row may bring no byte of a layer.
	maxFruitlessAttempts = 3
	unfinishedSuffix     = ".unfinished"
)

var layerRetries = backoff.Policy{First: 500 * time.Millisecond, Longest: 5 * time.Second}

// Cache holds the layers of a bundle until that is written, so that an interrupted run loses none of them.
// One process has it at a time.
type Cache struct {
	parts bundle.Parts
	lock  *os.File
}

// OpenCache waits until no other process has the cache in dir.
func OpenCache(ctx context.Context, dir string) (*Cache, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("make a folder for the layers: %w; name another with XDG_CACHE_HOME", err)
	}
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return &Cache{parts: bundle.Parts(dir), lock: lock}, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			progress.Report(ctx, "waiting for another 'reckon bundle create' to finish")
			err = backoff.Sleep(ctx, 200*time.Millisecond)
		}
		if err != nil {
			return nil, errors.Join(err, lock.Close())
		}
	}
}

// Close lets another process have the cache.
func (c *Cache) Close() error { return c.lock.Close() }

// Path returns the file of a part that has been fetched.
func (c *Cache) Path(digest string) string { return c.parts.Path(digest) }

// Lacks returns how many bytes of some parts have yet to be fetched.
func (c *Cache) Lacks(parts map[string]int64) (bytes int64) {
	for digest, size := range parts {
		if c.parts.Has(digest, size) {
			continue
		}
		bytes += size
		if info, err := os.Stat(c.Path(digest) + unfinishedSuffix); err == nil {
			bytes -= min(info.Size(), size)
		}
	}
	return bytes
}

// Release removes some parts, which a bundle now holds, and all that an earlier run has abandoned.
func (c *Cache) Release(parts map[string]int64) error {
	entries, err := os.ReadDir(string(c.parts))
	for _, entry := range entries {
		_, written := parts[strings.TrimSuffix(entry.Name(), unfinishedSuffix)]
		info, statErr := entry.Info()
		if written || statErr == nil && time.Since(info.ModTime()) > abandonedAfter {
			err = errors.Join(err, os.Remove(c.Path(entry.Name())))
		}
	}
	return err
}

// download puts a part into the cache, and goes on where an earlier attempt or run has stopped.
// fetch must write the part from an offset on.
func (c *Cache) download(
	ctx context.Context, digest string, size int64, meter io.Writer, fetch func(offset int64, out io.Writer) error,
) error {
	if c.parts.HasIntact(digest, meter) {
		return nil
	}
	file, err := os.OpenFile(c.Path(digest)+unfinishedSuffix, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()

	sum := sha256.New()
	resumedAt, err := io.Copy(io.MultiWriter(sum, meter), file)
	if err != nil {
		return err
	}
	if err := fetchRest(ctx, file, io.MultiWriter(file, sum, meter), size, fetch); err != nil {
		return err
	}
	if hex.EncodeToString(sum.Sum(nil)) == digest {
		return os.Rename(file.Name(), c.Path(digest))
	}

	if err := os.Remove(file.Name()); err != nil {
		return err
	}
	if resumedAt > 0 {
		// What an earlier run left may have been damaged by a power cut.
		return c.download(ctx, digest, size, meter, fetch)
	}
	return fmt.Errorf("the layer %s does not match its digest; check the registry, and any proxy", FullDigest(digest))
}

// fetchRest calls fetch until a file has a size. It gives up when the attempts no longer bring anything.
func fetchRest(
	ctx context.Context, file *os.File, out io.Writer, size int64, fetch func(offset int64, out io.Writer) error,
) error {
	var failure error
	furthest, fruitless := int64(-1), 0
	for {
		offset, err := file.Seek(0, io.SeekCurrent)
		if err != nil || offset >= size {
			return err
		}
		if offset > furthest {
			furthest, fruitless = offset, 0
		} else {
			fruitless++
		}
		if fruitless == maxFruitlessAttempts || disk.IsFull(failure) {
			return failure
		}
		if failure != nil {
			if err := backoff.Sleep(ctx, layerRetries.After(fruitless+1)); err != nil {
				return err
			}
		}
		failure = fetch(offset, out)
	}
}
