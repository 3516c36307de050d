package lab

import "syscall"

// KillWithParent makes a child end when this process does, however that happens.
func KillWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
