package statedir

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/test/check"
)

func TestSweep(t *testing.T) {
	tests := map[string]struct {
		age  time.Duration
		kept bool
	}{
		"private/backup.db":                       {age: 48 * time.Hour, kept: true},
		"private/.reckon-backup-1":                {},
		"private/renders/shop/.tmp-1":             {},
		"private/mirrors/a/objects/pack/tmp_pack": {},
		"private/scratch/received-new":            {age: time.Minute, kept: true},
		"private/scratch/received-old":            {age: 2 * time.Hour},
		"private/scratch/from-the-future":         {age: -2 * time.Hour},
		"private/scratch/checkout/file":           {},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			d := Dir(t.TempDir())
			path := filepath.Join(string(d), name)
			check.OK(t, os.MkdirAll(filepath.Dir(path), 0o700))
			check.OK(t, os.WriteFile(path, nil, 0o600))
			check.OK(t, os.Chtimes(path, time.Time{}, time.Now().Add(-tt.age)))

			d.Sweep()
			_, err := os.Stat(path)
			check.Equal(t, "whether the file is kept", err == nil, tt.kept)
		})
	}
}
