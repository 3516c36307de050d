package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// runProgram runs one of the machine's own programs in the site's folder.
func (s *site) runProgram(name string, arguments ...string) string {
	s.Helper()
	if _, err := exec.LookPath(name); err != nil {
		s.ok(fmt.Errorf("%w: %w", lab.ErrMissing, err))
	}
	command := exec.CommandContext(context.WithoutCancel(s.Context()), name, arguments...)
	command.Dir = s.dir
	o := s.runToEnd(command)
	if o.status != 0 {
		s.Fatalf("%s %s exited with %d:\n%s%s", name, arguments, o.status, o.stdout, o.stderr)
	}
	return o.stdout
}

// signingKey is a key's two files, and the settings with which git signs with it.
type signingKey struct {
	private, public string
	git             []string
}

func (s *site) sshKey(name string) signingKey {
	s.runProgram("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", name)
	return signingKey{s.path(name), s.path(name + ".pub"), []string{"-c", "gpg.format=ssh", "-c", "user.signingKey=" + s.path(name)}}
}

func (s *site) pgpKey(name string) signingKey {
	home := s.path(name + ".home")
	s.ok(os.Mkdir(home, 0o700))
	gpg := func(arguments ...string) []byte {
		return []byte(s.runProgram("gpg", append([]string{"--homedir", home, "--batch", "--armor", "--passphrase", ""}, arguments...)...))
	}
	gpg("--quick-generate-key", "lab@example.invalid", "ed25519")
	s.Cleanup(func() { s.runProgram("gpgconf", "--homedir", home, "--kill", "all") })
	wrapper := s.write(name+".sh", []byte("#!/bin/sh\nexec gpg --homedir "+home+` "$@"`))
	s.ok(os.Chmod(wrapper, 0o700))
	return signingKey{s.write(name, gpg("--export-secret-keys")), s.write(name+".asc", gpg("--export")), []string{"-c", "gpg.program=" + wrapper, "-c", "user.signingKey=lab@example.invalid"}}
}

func TestOnlySignedRevisionsAreApplied(t *testing.T) {
	for name, newKey := range map[string]func(*site, string) signingKey{"SSH": (*site).sshKey, "OpenPGP": (*site).pgpKey} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			trusted, other := newKey(s, "trusted"), newKey(s, "other")
			with := func(key signingKey, line string) { s.runGit(slices.Concat(key.git, strings.Fields(line))...) }
			refused := func(why string) {
				t.Helper()
				check.Contains(t, s.exits(1, "daemon --once").stdout, "Unknown", why)
			}
			s.configure("reckon.yaml", fmt.Sprintf("trust: {keys: [%q]}", trusted.public))
			s.app("shop", automated)
			s.commit("shop/a.yaml", configMap("a", "1"))
			refused("is not signed")
			with(other, "commit -q --amend --no-edit -S")
			refused("not trusted")
			with(trusted, "commit -q --amend --no-edit -S")
			signed := s.runGit("rev-parse", "HEAD")
			forged := s.write("forged", []byte(s.runGit("cat-file", "commit", "HEAD")+" and more\n"))
			s.runGit("update-ref", "HEAD", s.runGit("hash-object", "-t", "commit", "-w", forged))
			refused("does not hold")
			s.absent("configmaps/a")
			s.runGit("update-ref", "HEAD", signed)
			s.run("daemon --once")

			s.commit("shop/a.yaml", configMap("a", "2"))
			s.runGit("bundle", "create", "-q", s.path("unsigned"), "main")
			check.Contains(t, s.exits(2, "bundle import unsigned --repo", s.repoURL()).stderr, "is not signed")
			s.define("shop", fmt.Sprintf("source: {repoURL: %q, path: shop, targetRevision: 1.*}", s.repoURL()), "syncPolicy: "+automated)
			s.runGit("tag", "-m", "First", "1.0.0")
			refused("the tag 1.0.0 is not signed")
			s.has("configmaps/a", "data.value", "1")
			with(trusted, "tag -s -m Second 1.0.1")
			s.run("daemon --once")
			s.has("configmaps/a", "data.value", "2")

			check.Contains(t, s.exits(2, "bundle import", s.bundle("plain")).stderr, "is not signed")
			check.Contains(t, s.exits(2, "bundle import", s.bundle("foreign", "--sign-key", other.private)).stderr, "not trusted")
			check.Contains(t, s.run("bundle import", s.bundle("signed", "--sign-key", trusted.private)), "signed by")
		})
	}
}

func TestTheDropFolderTakesOnlySignedBundles(t *testing.T) {
	s := newSite(t)
	office, key := s.office(), s.sshKey("key")
	s.commit("shop/a.yaml", configMap("a", "1"))
	office.app("shop", automated)
	s.app("shop", automated)
	s.configure("reckon.yaml", fmt.Sprintf(`{offline: true, dropFolder: %q, trust: {bundleKeys: [%q]}}`, s.path("media"), key.public))
	d := s.start()
	s.write("media/stick/plain.bundle", s.read(office.bundle("plain")))
	d.awaitLog("plain.bundle was not imported: it is not signed")
	s.absent("configmaps/a")

	// Their names are in the wrong order.
	first := office.bundle("first", "--sign-key", key.private)
	sha := s.commit("shop/a.yaml", configMap("a", "2"))
	s.write("media/stick/a.bundle", s.read(office.bundle("second", "--sign-key", key.private, "--since", first)))
	s.write("media/stick/b.bundle", s.read(first))
	s.awaitGood("shop", sha)
	check.Contains(t, s.run("events"), "import-refused", "a.bundle, signed by SHA256:")
}
