//go:build !linux

package lab

import "syscall"

// Tethered would make a child end with this process, which only Linux offers.
func Tethered() *syscall.SysProcAttr { return &syscall.SysProcAttr{} }
