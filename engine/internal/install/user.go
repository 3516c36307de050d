package install

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"

	"github.com/reckon-cd/reckon/engine/internal/config"
)

// addUser creates the service's user, and gives it the files that root may have left from running reckon by hand.
func (n Node) addUser(ctx context.Context) error {
	if _, err := runSystemd(ctx, "systemd-sysusers", "--root="+n.path("/"), filepath.Base(sysusersFile)); err != nil {
		return err
	}
	user, err := n.findUser()
	if err != nil {
		return err
	}
	if user == nil {
		// The user comes from elsewhere, such as LDAP. systemd gives it the state folder when the service starts.
		return nil
	}

	info, err := os.Stat(n.path(stateDir))
	if err != nil {
		return err
	}
	if info.Sys().(*syscall.Stat_t).Uid != 0 {
		return nil
	}
	everything := func(fs.FileInfo) bool { return true }
	return errors.Join(
		user.takeOver(n.path(stateDir), everything),
		user.takeOver(config.Folder(n.path(configDir)), isPrivateFile),
	)
}

type account struct{ uid, gid int }

var passwdEntry = regexp.MustCompile(`(?m)^` + User + `:[^:]*:(\d+):(\d+):`)

// findUser looks for the service's user in the node's own /etc/passwd, because os/user cannot look into an image. It
// returns nil if the user is not there.
func (n Node) findUser() (*account, error) {
	passwd, err := os.ReadFile(n.path("/etc/passwd"))
	if err != nil {
		return nil, err
	}
	match := passwdEntry.FindStringSubmatch(string(passwd))
	if match == nil {
		return nil, nil
	}

	uid, uidErr := strconv.Atoi(match[1])
	gid, gidErr := strconv.Atoi(match[2])
	return &account{uid: uid, gid: gid}, errors.Join(uidErr, gidErr)
}

// takeOver makes the account the owner of the chosen files under root.
func (a *account) takeOver(root string, chosen func(fs.FileInfo) bool) error {
	return filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil || !chosen(info) {
			return err
		}
		return os.Lchown(path, a.uid, a.gid) //nolint:gosec // Until now only root could write there.
	})
}

// isPrivateFile reports whether a file is one that other users cannot read, such as a repository's Secret.
func isPrivateFile(info fs.FileInfo) bool {
	const worldReadable = 0o004
	return info.Mode().IsRegular() && info.Mode().Perm()&worldReadable == 0
}
