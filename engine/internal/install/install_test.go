package install

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/test/check"
)

// newImage returns a Node in a temporary folder, and what the Node has said so far.
func newImage(t *testing.T) (Node, *strings.Builder) {
	var said strings.Builder
	say := func(format string, values ...any) { fmt.Fprintf(&said, format+"\n", values...) }
	return Node{Root: t.TempDir(), Say: say}, &said
}

func (n Node) read(t *testing.T, name string) string {
	t.Helper()
	return string(check.Must(os.ReadFile(n.path(name)))(t))
}

const settingsFile = configDir + "/" + config.SettingsFile

func TestInstallIntoAnImage(t *testing.T) {
	n, _ := newImage(t)
	check.OK(t, n.Install(t.Context(), true))

	check.Contains(t, n.read(t, unitDir+"/"+unit), binary)
	check.Contains(t, n.read(t, settingsFile), "\noffline: true")
	check.Equal(t, "the enabling link", check.Must(os.Readlink(n.path(enableLink)))(t), unitDir+"/"+unit)
	check.Equal(t, "the state folder's mode", check.Must(os.Stat(n.path(stateDir)))(t).Mode().Perm(), 0o750)
}

func TestAnUpgradeKeepsTheSettings(t *testing.T) {
	n, said := newImage(t)
	check.OK(t, n.writeFile(settingsFile, 0o644, strings.NewReader("watch: false")))
	check.OK(t, n.Install(t.Context(), true))

	check.Equal(t, "the settings", n.read(t, settingsFile), "watch: false")
	check.Contains(t, said.String(), "you must set 'offline: true' yourself")
}

func TestOnlyAPurgeRemovesTheConfigurationAndTheHistory(t *testing.T) {
	n, _ := newImage(t)
	check.OK(t, n.Install(t.Context(), false))
	present := func() []bool {
		return []bool{n.exists(binary), n.exists(unitDir + "/" + unit), n.exists(settingsFile), n.exists(stateDir)}
	}

	check.OK(t, n.Uninstall(t.Context(), false))
	check.Equal(t, "what is left", present(), []bool{false, false, true, true})
	check.OK(t, n.Uninstall(t.Context(), true))
	check.Equal(t, "what is left after a purge", present(), []bool{false, false, false, false})
}

func TestAPackagedInstallationIsLeftAlone(t *testing.T) {
	n, _ := newImage(t)
	check.OK(t, n.writeFile(packagedUnit, 0o644, strings.NewReader("")))
	check.Fails(t, n.Install(t.Context(), false), "a package has installed reckon here")
	check.Fails(t, n.Uninstall(t.Context(), true), "a package has installed reckon here")
}
