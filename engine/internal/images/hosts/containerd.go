package hosts

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/BurntSushi/toml"
)

const (
	// defaultFolder is the one that containerd reads for a registry with no folder of its own.
	defaultFolder = "_default"
	hostsFile     = "hosts.toml"

	// These are the plugins that have the setting config_path, in versions 2 and 3 of containerd's configuration.
	criPlugin    = "io.containerd.grpc.v1.cri"
	imagesPlugin = "io.containerd.cri.v1.images"
)

// editHostsDir puts the endpoint into the default file, and into that of each registry, which would hide the default.
func editHostsDir(dir, endpoint string) (edits []Edit, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, withSudoHint(err)
	}
	folders := []string{defaultFolder}
	for _, entry := range entries {
		// A folder that holds only certificates hides the default too, but a hosts.toml there would hide those.
		if _, err := os.Stat(filepath.Join(dir, entry.Name(), hostsFile)); err == nil && entry.Name() != defaultFolder {
			folders = append(folders, entry.Name())
		}
	}

	for _, folder := range folders {
		file := filepath.Join(dir, folder, hostsFile)
		old, err := readIfPresent(file)
		if err != nil {
			return nil, err
		}
		edited, err := withHost(string(old), endpoint)
		if err != nil {
			return nil, fmt.Errorf("%s: %w; correct that file", file, err)
		}
		if edited != string(old) {
			edits = append(edits, Edit{File: file, Content: []byte(edited), Mode: 0o644})
		}
	}
	return edits, nil
}

var (
	// ownEntry matches what withHost adds.
	ownEntry = regexp.MustCompile(`(?m)^` + mark + `\r?\n\[host\..*\]\r?\n\s*capabilities = .*\n?(\r?\n)?`)
	// firstTable matches the header of a table, with the comments that are right above it.
	firstTable = regexp.MustCompile(`(?m)^([ \t]*#.*\n)*[ \t]*\[[ \t]*(host|header)\b`)
)

// withHost makes an endpoint the first host of a hosts.toml, since containerd tries them in order.
// It edits the text, so that the comments and the order of the rest stay as they are.
func withHost(text, endpoint string) (string, error) {
	others := ownEntry.ReplaceAllString(text, "")
	var parsed struct {
		Host map[string]toml.Primitive `toml:"host"`
	}
	if _, err := toml.Decode(others, &parsed); err != nil {
		return "", err
	}
	if _, addedByHand := parsed.Host[endpoint]; addedByHand {
		return others, nil
	}

	// The keys at the top must stay above every table, or they would become its own.
	top, tables := others, ""
	if at := firstTable.FindStringIndex(others); at != nil {
		top, tables = others[:at[0]], others[at[0]:]
	}
	if top != "" && !strings.HasSuffix(top, "\n") {
		top += "\n"
	}
	own := fmt.Sprintf("%s\n[host.%q]\n  capabilities = [\"pull\", \"resolve\"]\n\n", mark, endpoint)
	edited := top + own + tables
	_, err := toml.Decode(edited, &parsed)
	return edited, err
}

// containerdConfig is the part of containerd's configuration that says where the files hosts.toml are.
type containerdConfig struct {
	Version int `toml:"version"`
	Plugins map[string]struct {
		Registry struct {
			ConfigPath string `toml:"config_path"`
		} `toml:"registry"`
	} `toml:"plugins"`
}

func readContainerdConfig(file string) (c containerdConfig, err error) {
	text, err := readIfPresent(file)
	if err != nil {
		return c, err
	}
	if err := toml.Unmarshal(text, &c); err != nil {
		return c, fmt.Errorf("%s: %w; correct that file", file, err)
	}
	return c, nil
}

// hostsDir returns the first folder of config_path, or "".
func (c containerdConfig) hostsDir() string {
	list := cmp.Or(c.Plugins[imagesPlugin].Registry.ConfigPath, c.Plugins[criPlugin].Registry.ConfigPath)
	first, _, _ := strings.Cut(list, ":")
	return first
}

func (n node) planContainerd() (Plan, error) {
	const file, usualDir = "/etc/containerd/config.toml", "/etc/containerd/certs.d"
	config, err := readContainerdConfig(n.path(file))
	if err != nil {
		return Plan{}, err
	}
	plan := Plan{Runtime: "containerd", IsGuess: true}
	// Only containerd 2, whose configuration has version 3, reads the usual folder unasked.
	if config.hostsDir() == "" && config.Version < 3 {
		const format = "containerd 1 reads no hosts.toml unless it is told to; " +
			"set config_path = %q under [plugins.%q.registry] in %s, and restart containerd"
		plan.Warnings = []string{fmt.Sprintf(format, usualDir, criPlugin, file)}
	}
	plan.Edits, err = editHostsDir(n.path(cmp.Or(config.hostsDir(), usualDir)), n.endpoint)
	return plan, err
}

// planK0s uses the folder that one of k0s's drop-ins names. If none does, it adds a drop-in.
func (n node) planK0s() (Plan, error) {
	const dropIns, ownDir = "/etc/k0s/containerd.d", "/etc/k0s/certs.d"
	// The pattern is well formed, and a folder that cannot be read fails the write.
	names, _ := fs.Glob(os.DirFS(n.path(dropIns)), "*.toml")
	var dir string
	for _, name := range names {
		config, err := readContainerdConfig(filepath.Join(n.path(dropIns), name))
		if err != nil {
			return Plan{}, err
		}
		dir = cmp.Or(config.hostsDir(), dir)
	}

	edits, err := editHostsDir(n.path(cmp.Or(dir, ownDir)), n.endpoint)
	if err != nil || dir != "" {
		return Plan{Runtime: "k0s", Edits: edits}, err
	}
	// A drop-in must have the version of the configuration that k0s has generated.
	generated, err := readContainerdConfig(n.path("/etc/k0s/containerd.toml"))
	version, plugin := 2, criPlugin
	if generated.Version >= 3 {
		version, plugin = generated.Version, imagesPlugin
	}
	const format = "%s\nversion = %d\n\n[plugins.%q.registry]\n  config_path = %q\n"
	text := fmt.Sprintf(format, mark, version, plugin, ownDir)
	// k0s watches the folder, and restarts containerd by itself.
	dropIn := Edit{File: n.path(dropIns + "/reckon.toml"), Content: []byte(text), Mode: 0o644}
	return Plan{Runtime: "k0s", Edits: append(edits, dropIn)}, err
}
