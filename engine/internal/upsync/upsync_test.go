package upsync

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/test/check"
)

func TestRule8TheFateOfAMirror(t *testing.T) {
	for name, tt := range map[string]struct {
		facts Facts
		want  Fate
	}{
		"a new object is mirrored":                 {Facts{Presence: Present}, Write},
		"a changed one is written again":           {Facts{Presence: Present, Mirrored: true, Moved: true}, Write},
		"an unchanged one is not":                  {Facts{Presence: Present, Mirrored: true}, Keep},
		"one that has gone ends":                   {Facts{Presence: Absent, Mirrored: true}, End},
		"an outage or a failed list is no absence": {Facts{Presence: Unknown, Mirrored: true, Moved: true}, Keep},
		"an outage ends not even a managed one":    {Facts{Presence: Unknown, Mirrored: true, Managed: true}, Keep},
		"an application's object is not mirrored":  {Facts{Presence: Present, Managed: true}, Keep},
		"one that an application adopts ends":      {Facts{Presence: Present, Mirrored: true, Managed: true}, End},
		"none is begun for one that is going":      {Facts{Presence: Present, Deleting: true}, Keep},
		"one that is going is followed to its end": {
			Facts{Presence: Present, Mirrored: true, Moved: true, Deleting: true}, Write,
		},
	} {
		check.Equal(t, name, Decide(tt.facts), tt.want)
	}
}

// podJSON takes the number of a heartbeat.
const podJSON = `{
	"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "uid": "u", "resourceVersion": %[1]q},
	"spec": {"containers": [{
		"args": ["--quiet", "--api-key=hunter1", "--password", "hunter4", "psql --db-pass hunter5"],
		"env": [
			{"name": "DB_PASSWORD", "value": "hunter2"},
			{"name": "DB", "value": "pg://till:hunter3@db"},
			{"name": "MODE", "value": "harbour"}
		]
	}]},
	"status": {"conditions": [{"type": "Ready", "lastHeartbeatTime": %[1]q}]}
}`

func TestACopyHasNeitherCredentialsNorBookkeeping(t *testing.T) {
	key := check.Must(secrets.LoadKey(filepath.Join(t.TempDir(), "key")))(t)
	copied := func(beat string, from inheritance) (string, int64) {
		o := &manifest.Object{}
		check.OK(t, o.UnmarshalJSON(fmt.Appendf(nil, podJSON, beat)))
		c, digest, err := copyOf(o, from, key)
		check.OK(t, err)
		return string(c.Object), digest
	}
	plain, first := copied("1", inheritance{})
	check.Contains(t, plain, "harbour", "--quiet", "DB_PASSWORD")
	check.Lacks(t, plain, "hunter", "uid", "resourceVersion")
	_, second := copied("2", inheritance{})
	check.Equal(t, "the digest after a heartbeat", second, first)
	guarded, _ := copied("1", inheritance{mayHaveSecrets: true})
	check.Lacks(t, guarded, "harbour", "--quiet")
}
