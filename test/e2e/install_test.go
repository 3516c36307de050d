package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

func TestAnImageIsPreparedUpgradedAndCleared(t *testing.T) {
	s := newSite(t)
	s.run("install --offline --root image")
	check.Contains(t, string(s.read(s.path("image/etc/reckon/reckon.yaml"))), "\noffline: true")
	s.run("validate --config image/etc/reckon")
	check.Contains(t, s.runProgram(s.path("image/usr/local/bin/reckon"), "--version"), "reckon version")
	enabled := check.Must(os.Readlink(s.path("image/etc/systemd/system/multi-user.target.wants/reckon.service")))(t)
	check.Equal(t, "what boots", enabled, "/etc/systemd/system/reckon.service")
	for _, unit := range check.Must(filepath.Glob(s.path("image/etc/systemd/system/*.service")))(t) {
		// This exits with 1 above the threshold, which is in tenths.
		s.runProgram("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)
	}

	kept := []string{
		s.write("image/etc/reckon/reckon.yaml", []byte("mine")),
		s.write("image/var/lib/reckon/reckon.db", []byte("mine")),
	}
	for _, line := range []string{"install --root image", "uninstall --root image"} {
		s.run(line)
		check.Equal(t, "after "+line, string(s.read(kept[0]))+string(s.read(kept[1])), "minemine")
	}

	s.run("uninstall --purge --root image")
	for _, pattern := range []string{"*/reckon*", "*/*/reckon*", "*/*/*/reckon*", "*/*/*/*/reckon*"} {
		check.Equal(t, "what is left", check.Must(filepath.Glob(s.path("image/"+pattern)))(t), nil)
	}
}

func TestTheDoctorGivesARemedyForEachFailure(t *testing.T) {
	s := newSite(t)
	failures := func() (failed string) {
		for _, f := range rows[engine.Finding](s, "doctor") {
			if f.Verdict == engine.Failed && f.Remedy != "" {
				failed += f.Check + ": " + f.Message + "\n"
			}
		}
		return failed
	}

	s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", automated)
	s.run("daemon --once")
	check.Contains(t, s.run("doctor"),
		"kubeconfig", "permissions", "clock", "disk", "database", "repository", "service")

	limited := s.cluster.NewLimitedUser()
	s.ok(limited.WriteKubeconfig(s.path("kubeconfig"), s.cluster.Address))
	check.Contains(t, failures(), "cluster: ")
	const binding = "{metadata: {name: %s}, roleRef: {kind: ClusterRole, name: view}, " +
		"subjects: [{kind: User, name: %s}]}"
	s.create("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", fmt.Sprintf(binding, s.ns, limited.Name))
	s.until("a permission is found lacking", func() (bool, string) {
		return strings.Contains(failures(), "patch configmaps in "+s.ns), failures()
	})

	s.git.Intercept(lab.Down)
	s.write("kubeconfig", []byte("{"))
	s.write("state/reckon.db", []byte(strings.Repeat("junk", 100)))
	check.Contains(t, failures(), "kubeconfig: ", "database: ", "repository: ")
	s.exits(1, "doctor")
}
