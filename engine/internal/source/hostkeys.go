package source

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// setHostKeyCheck makes config accept only a host key that reckon's configuration lists.
// If that lists none at all, OpenSSH's own files are used.
func (c *sshClient) setHostKeyCheck(config *ssh.ClientConfig) error {
	if c.access.Insecure {
		config.HostKeyCallback = ssh.InsecureIgnoreHostKey() //nolint:gosec // The operator sets it per repository.
		return nil
	}

	lines := c.access.KnownHosts
	if lines == "" {
		lines = systemKnownHosts()
	}
	known, err := parseKnownHosts(lines)
	if err != nil {
		return err
	}

	// Unless told otherwise, a server offers its preferred type of key, which may not be the one on file.
	config.HostKeyAlgorithms = known.HostKeyAlgorithms(c.address)
	config.HostKeyCallback = func(host string, remote net.Addr, key ssh.PublicKey) error {
		if err := known.HostKeyCallback()(host, remote, key); err != nil {
			return c.explainHostKey(err, key)
		}
		return nil
	}
	return nil
}

func (c *sshClient) explainHostKey(err error, key ssh.PublicKey) error {
	subject := fmt.Sprintf("the host key of %s (%s)", c.address, ssh.FingerprintSHA256(key))
	command := fmt.Sprintf("'reckon repo add %s --known-hosts FILE'", c.url)
	switch {
	case knownhosts.IsHostUnknown(err):
		return explainedf("%s is not in known_hosts; check it, then run %s", subject, command)
	case knownhosts.IsHostKeyChanged(err):
		const format = "%s differs from the one in known_hosts; if the server's key was really replaced, run %s"
		return explainedf(format, subject, command)
	default:
		return explainedf("%s is revoked or not valid; check known_hosts", subject)
	}
}

// systemKnownHosts returns the content of the machine's and the user's known_hosts.
// Like OpenSSH, it skips a file that it cannot read, which leaves those hosts untrusted.
func systemKnownHosts() string {
	files := []string{"/etc/ssh/ssh_known_hosts"}
	if home, err := os.UserHomeDir(); err == nil {
		files = append(files, filepath.Join(home, ".ssh", "known_hosts"))
	}

	var lines strings.Builder
	for _, file := range files {
		if data, err := os.ReadFile(file); err == nil {
			lines.WriteString(string(data) + "\n")
		}
	}
	return strings.TrimSpace(lines.String())
}

// parseKnownHosts goes through a temporary file, since the library reads nothing else.
func parseKnownHosts(lines string) (*knownhosts.HostKeyDB, error) {
	file, err := os.CreateTemp("", "reckon-known-hosts-")
	if err != nil {
		return nil, fmt.Errorf("check host keys: %w", err)
	}
	defer os.Remove(file.Name())

	_, writeErr := file.WriteString(lines + "\n")
	if err := errors.Join(writeErr, file.Close()); err != nil {
		return nil, fmt.Errorf("check host keys: %w", err)
	}

	known, err := knownhosts.NewDB(file.Name())
	if err != nil {
		cause := strings.TrimPrefix(err.Error(), "knownhosts: ")
		cause = strings.Replace(cause, file.Name()+":", "line ", 1)
		return nil, explainedf("known_hosts is unreadable: %s; use the output of ssh-keyscan", cause)
	}
	return known, nil
}

// OwnHostKeys returns the lines that OpenSSH's files have for a repository's host, or "" if they have no usable one.
func OwnHostKeys(u api.RepoURL) string {
	known, err := parseKnownHosts(systemKnownHosts())
	if err != nil {
		return ""
	}

	address := sshAddress(u)
	var lines strings.Builder
	for _, key := range known.HostKeys(address) {
		if key.Cert {
			lines.WriteString("@cert-authority ")
		}
		lines.WriteString(knownhosts.Line([]string{address}, key.PublicKey) + "\n")
	}
	return lines.String()
}
