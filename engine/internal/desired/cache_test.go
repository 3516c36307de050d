package desired

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/test/check"
)

func TestTheCacheKeepsRendersSealed(t *testing.T) {
	c := &cache{dir: filepath.Join(t.TempDir(), "shop"), key: check.Must(secrets.NewKey())(t)}
	render := cachedRender{Namespace: "shop", Objects: [][]byte{[]byte("hunter22")}}
	id, other := check.Must(c.put(render))(t), check.Must(c.put(cachedRender{}))(t)
	check.OK(t, c.sweep(id))

	check.Equal(t, "the render", check.Must(c.get(id))(t), render)
	check.Equal(t, "the id of the same objects", check.Must(c.put(render))(t), id)
	path := filepath.Join(c.dir, id)
	stored := check.Must(os.ReadFile(path))(t)
	check.Lacks(t, string(stored), "hunter22")

	_, err := c.get(other)
	check.Fails(t, err, "lost or damaged")
	check.OK(t, os.WriteFile(path, stored[:len(stored)-1], 0o600))
	_, err = c.get(id)
	check.Fails(t, err, "lost or damaged")
}
