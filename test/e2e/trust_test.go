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
	return signingKey{
		private: s.path(name),
		public:  s.path(name + ".pub"),
		git:     []string{"-c", "gpg.format=ssh", "-c", "user.signingKey=" + s.path(name)},
	}
}

func (s *site) pgpKey(name string) signingKey {
	home := s.path(name + ".home")
	s.ok(os.Mkdir(home, 0o700))
	gpg := func(arguments ...string) []byte {
		arguments = append([]string{"--homedir", home, "--batch", "--armor", "--passphrase", ""}, arguments...)
		return []byte(s.runProgram("gpg", arguments...))
	}
	gpg("--quick-generate-key", "lab@example.invalid", "ed25519")
	s.Cleanup(func() { s.runProgram("gpgconf", "--homedir", home, "--kill", "all") })

	wrapper := s.write(name+".sh", []byte("#!/bin/sh\nexec gpg --homedir "+home+` "$@"`))
	s.ok(os.Chmod(wrapper, 0o700))
	return signingKey{
		private: s.write(name, gpg("--export-secret-keys")),
		public:  s.write(name+".asc", gpg("--export")),
		git:     []string{"-c", "gpg.program=" + wrapper, "-c", "user.signingKey=lab@example.invalid"},
	}
}

func TestOnlySignedRevisionsAreApplied(t *testing.T) {
	newKeys := map[string]func(*site, string) signingKey{"SSH": (*site).sshKey, "OpenPGP": (*site).pgpKey}
	for name, newKey := range newKeys {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			trusted, other := newKey(s, "trusted"), newKey(s, "other")
			gitWith := func(key signingKey, line string) { s.runGit(slices.Concat(key.git, strings.Fields(line))...) }
			refused := func(why string) {
				t.Helper()
				check.Contains(t, s.exits(1, "daemon --once").stdout, "Unknown", why)
			}

			s.configure("reckon.yaml", fmt.Sprintf("trust: {keys: [%q]}", trusted.public))
			s.app("shop", automated)
			s.commit("shop/a.yaml", configMap("a", "1"))
			refused("is not signed")
			gitWith(other, "commit -q --amend --no-edit -S")
			refused("not trusted")
			gitWith(trusted, "commit -q --amend --no-edit -S")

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

			tagSource := fmt.Sprintf("source: {repoURL: %q, path: shop, targetRevision: 1.*}", s.repoURL())
			s.define("shop", tagSource, "syncPolicy: "+automated)
			s.runGit("tag", "-m", "First", "1.0.0")
			refused("the tag 1.0.0 is not signed")
			s.has("configmaps/a", "data.value", "1")
			gitWith(trusted, "tag -s -m Second 1.0.1")
			s.run("daemon --once")
			s.has("configmaps/a", "data.value", "2")

			check.Contains(t, s.exits(2, "bundle import", s.bundle("plain")).stderr, "is not signed")
			foreign := s.bundle("foreign", "--sign-key", other.private)
			check.Contains(t, s.exits(2, "bundle import", foreign).stderr, "not trusted")
			check.Contains(t, s.run("bundle import", s.bundle("signed", "--sign-key", trusted.private)), "signed by")
		})
	}
}

func TestTheDropFolderTakesOnlySignedBundles(t *testing.T) {
	s := newSite(t)
	bundler := s.bundler()
	key := s.sshKey("key")
	s.commit("shop/a.yaml", configMap("a", "1"))
	bundler.app("shop", automated)
	s.app("shop", automated)
	const settings = `{offline: true, dropFolder: %q, trust: {bundleKeys: [%q]}}`
	s.configure("reckon.yaml", fmt.Sprintf(settings, s.path("media"), key.public))

	d := s.start()
	s.write("media/stick/plain.bundle", s.read(bundler.bundle("plain")))
	d.awaitLog("plain.bundle was not imported: it is not signed")
	s.absent("configmaps/a")

	// The names of the two bundles sort in the wrong order.
	first := bundler.bundle("first", "--sign-key", key.private)
	sha := s.commit("shop/a.yaml", configMap("a", "2"))
	s.write("media/stick/a.bundle", s.read(bundler.bundle("second", "--sign-key", key.private, "--since", first)))
	s.write("media/stick/b.bundle", s.read(first))
	s.awaitGood("shop", sha)
	check.Contains(t, s.run("events"), "import-refused", "a.bundle, signed by SHA256:")
}
