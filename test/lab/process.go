package lab

import "syscall"

// Tethered makes a child end when this process does, however that happens.
func Tethered() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
