// Package systemd holds the files that 'reckon install' and the packages put on a node.
package systemd

import "embed"

// Files holds the units, the service user, and the commented configuration.
//
//go:embed *.service *.socket *.path reckon.sysusers reckon.yaml
var Files embed.FS
