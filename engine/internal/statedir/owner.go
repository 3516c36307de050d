package statedir

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"syscall"
)

// OtherOwner returns the folder's owner, if this process is root and the owner is not.
func (d Dir) OtherOwner() (uid, gid int, ok bool) {
	info, err := os.Stat(string(d))
	if err != nil || os.Geteuid() != 0 {
		return 0, 0, false
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || stat.Uid == 0 {
		return 0, 0, false
	}
	return int(stat.Uid), int(stat.Gid), true
}

// BecomeOwner makes a root process run as the folder's owner from here on, so that it leaves no file there that
// the service cannot write.
func (d Dir) BecomeOwner() error {
	uid, gid, ok := d.OtherOwner()
	if !ok {
		return nil
	}
	groups := append([]int{gid}, groupsOf(uid)...)
	if err := errors.Join(syscall.Setgroups(groups), syscall.Setgid(gid), syscall.Setuid(uid)); err != nil {
		return fmt.Errorf("become the owner of %s: %w", d, err)
	}
	return nil
}

// groupsOf returns the groups of a user as far as they can be found. The folder's owner need not have an account.
func groupsOf(uid int) []int {
	account, err := user.LookupId(strconv.Itoa(uid))
	if err != nil {
		return nil
	}
	ids, _ := account.GroupIds()

	var groups []int
	for _, id := range ids {
		if group, err := strconv.Atoi(id); err == nil {
			groups = append(groups, group)
		}
	}
	return groups
}

// AsOwner is BecomeOwner for the length of one call, after which the process is root again.
func (d Dir) AsOwner(do func() error) error {
	uid, gid, ok := d.OtherOwner()
	if !ok {
		return do()
	}
	own := os.Getegid()
	err := errors.Join(syscall.Setegid(gid), syscall.Seteuid(uid))
	if err == nil {
		err = do()
	}
	return errors.Join(err, syscall.Seteuid(0), syscall.Setegid(own))
}
