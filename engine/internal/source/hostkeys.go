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

// trustHosts makes config accept only a host key that the configuration lists.
// Where it lists none at all, OpenSSH's own files are used.
func trustHosts(config *ssh.ClientConfig, u api.RepoURL, address string, access api.Access) error {
	if access.Insecure {
		config.HostKeyCallback = ssh.InsecureIgnoreHostKey() //nolint:gosec // The operator's own choice, per repository.
		return nil
	}
	lines := access.KnownHosts
	if lines == "" {
		lines = systemKnownHosts()
	}
	known, err := parseKnownHosts(lines)
	if err != nil {
		return err
	}
	// Unless told, a server offers its favourite key type, which may not be the one on file.
	config.HostKeyAlgorithms = known.HostKeyAlgorithms(address)
	config.HostKeyCallback = func(host string, remote net.Addr, key ssh.PublicKey) error {
		switch err := known.HostKeyCallback()(host, remote, key); {
		case knownhosts.IsHostUnknown(err):
			return advise("the host key of %s (%s) is not in known_hosts; check it, then run 'reckon repo add %s --known-hosts FILE'",
				address, ssh.FingerprintSHA256(key), u)
		case knownhosts.IsHostKeyChanged(err):
			return advise("the host key of %s (%s) differs from the one in known_hosts; if the server's key was really replaced, "+
				"run 'reckon repo add %s --known-hosts FILE'", address, ssh.FingerprintSHA256(key), u)
		case err != nil:
			return advise("the host key of %s (%s) is revoked or not valid; check known_hosts", address, ssh.FingerprintSHA256(key))
		}
		return nil
	}
	return nil
}

// systemKnownHosts returns the content of the user's and the machine's known_hosts.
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

// parseKnownHosts goes through a file, since the library reads nothing else.
func parseKnownHosts(lines string) (*knownhosts.HostKeyDB, error) {
	file, err := os.CreateTemp("", "reckon-known-hosts-")
	if err != nil {
		return nil, fmt.Errorf("check host keys: %w", err)
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(lines + "\n")
	if err = errors.Join(err, file.Close()); err != nil {
		return nil, fmt.Errorf("check host keys: %w", err)
	}
	known, err := knownhosts.NewDB(file.Name())
	if err != nil {
		cause := strings.Replace(strings.TrimPrefix(err.Error(), "knownhosts: "), file.Name()+":", "line ", 1)
		return nil, advise("known_hosts is unreadable: %s; use the output of ssh-keyscan", cause)
	}
	return known, nil
}

// OwnHostKeys returns the lines that OpenSSH's files have for a repository's host.
func OwnHostKeys(u api.RepoURL) string {
	known, err := parseKnownHosts(systemKnownHosts())
	if err != nil {
		return ""
	}
	var lines strings.Builder
	for _, key := range known.HostKeys(sshAddress(u)) {
		if key.Cert {
			lines.WriteString("@cert-authority ")
		}
		lines.WriteString(knownhosts.Line([]string{sshAddress(u)}, key.PublicKey) + "\n")
	}
	return lines.String()
}
