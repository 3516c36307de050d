package config

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

func appAt(name, path string) string {
	return "---\n" + strings.NewReplacer("name: shop", "name: "+name, "path: shop", "path: "+path).Replace(shop)
}

func TestADroppedFileReplacesTheBundlesAndGivesWayToTheNodesOwn(t *testing.T) {
	dir := t.TempDir()
	files := lab.Files{
		"conf.d/bundle.yaml": appAt("a", "old") + appAt("gone", "old"),
		"conf.d/own.yaml":    appAt("b", "own"),
		"dropped.yaml":       appAt("a", "new") + appAt("b", "new"),
	}
	check.OK(t, files.Write(dir))
	paths := func(o *Objects) (all []string) {
		for _, app := range o.Apps {
			all = append(all, app.Name+" "+app.Sources[0].Path)
		}
		return all
	}

	objects := LoadWithDropped(dir, filepath.Join(dir, "dropped.yaml"))
	check.OK(t, objects.Problems.Err())
	check.Equal(t, "the applications", paths(objects), []string{"a new", "b own"})
	check.Equal(t, "a reload with no change makes new objects", objects.Reload(dir) != objects, false)

	check.OK(t, lab.Files{"conf.d/own.yaml": "{"}.Write(dir))
	check.Equal(t, "with a slip in the node's own file", paths(objects.Reload(dir)), []string{"a new", "b own"})
}

func TestDifferencesFromABundle(t *testing.T) {
	dir := t.TempDir()
	files := lab.Files{
		"conf.d/bundle.yaml": appAt("changed", "old") + appAt("gone", "old"),
		"conf.d/own.yaml":    appAt("local", "a") + appAt("same", "'a' # Written otherwise."),
	}
	check.OK(t, files.Write(dir))
	bundled := appAt("changed", "new") + appAt("new", "a") + appAt("same", "a")
	check.Equal(t, "the differences", fmt.Sprint(check.Must(Load(dir).Differences(dir, []byte(bundled)))(t)),
		"[changes the Application changed removes the Application gone adds the Application new]")
}
