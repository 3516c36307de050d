package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"

	"github.com/reckon-cd/reckon/systemd"
)

// unitNames lists the units that are built into the program.
func unitNames() []string {
	var names []string
	for _, pattern := range []string{"*.service", "*.socket", "*.path"} {
		matches, _ := fs.Glob(systemd.Files, pattern) // Glob fails only for a malformed pattern.
		names = append(names, matches...)
	}
	return names
}

// embedded returns a file that is built into the program. The files are written for the packages, so the path of the
// binary is replaced.
func embedded(name string) string {
	data, _ := systemd.Files.ReadFile(name) // Every caller names a file that is embedded.
	return strings.ReplaceAll(string(data), packagedBinary, binary)
}

func systemdIsRunning() bool {
	_, err := os.Stat("/run/systemd/system")
	return err == nil
}

// findProgram looks in PATH, and then in the usual folders in case PATH lacks them.
func findProgram(name string) (string, error) {
	for _, candidate := range []string{name, "/usr/bin/" + name, "/bin/" + name} {
		if program, err := exec.LookPath(candidate); err == nil {
			return program, nil
		}
	}
	return "", fmt.Errorf("%s is not installed", name)
}

// runSystemd runs one of systemd's programs, and returns its output.
func runSystemd(ctx context.Context, name string, arguments ...string) (string, error) {
	program, err := findProgram(name)
	if err != nil {
		return "", err
	}
	output, err := exec.CommandContext(ctx, program, arguments...).CombinedOutput()
	text := strings.TrimSpace(string(output))
	if err != nil {
		return text, fmt.Errorf("%s %s: %s", name, strings.Join(arguments, " "), cmp.Or(text, err.Error()))
	}
	return text, nil
}

func systemctl(ctx context.Context, arguments ...string) error {
	_, err := runSystemd(ctx, "systemctl", arguments...)
	return err
}

func restartService(ctx context.Context) error {
	if err := systemctl(ctx, "daemon-reload"); err != nil {
		return err
	}
	// A hub on this machine is the same program, and must not go on as the old one.
	return errors.Join(systemctl(ctx, "restart", unit), systemctl(ctx, "try-restart", "reckon-hub.service"))
}

// Status asks systemd about the service. installed is false if dir is not the service's state folder, or if systemd
// does not answer.
func Status(ctx context.Context, dir string) (enabled bool, state string, installed bool) {
	if dir != stateDir || !systemdIsRunning() {
		return false, "", false
	}
	output, err := runSystemd(ctx, "systemctl", "show", unit, "--property=LoadState,ActiveState,UnitFileState")
	if err != nil {
		return false, "", false
	}

	properties := map[string]string{}
	for line := range strings.SplitSeq(output, "\n") {
		name, value, _ := strings.Cut(line, "=")
		properties[name] = value
	}
	return properties["UnitFileState"] == "enabled", properties["ActiveState"], properties["LoadState"] == "loaded"
}
