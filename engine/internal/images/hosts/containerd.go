package hosts

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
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

// planHostsDir puts the endpoint into the default file, and into that of each registry, which would hide the default.
func planHostsDir(runtime, dir, endpoint string) (Plan, error) {
	plan := Plan{Runtime: runtime}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return plan, withSudoHint(err)
	}
	folders := []string{defaultFolder}
	for _, entry := range entries {
		folder := filepath.Join(dir, entry.Name())
		_, err := os.Stat(filepath.Join(folder, hostsFile))
		switch {
		case entry.Name() == defaultFolder:
		case err == nil:
			folders = append(folders, entry.Name())
		case entry.IsDir():
			// A hosts.toml there would make containerd ignore the certificates beside it.
			const format = "%s has no hosts.toml, so that registry's images are not pulled from reckon; " +
				"write one that names its certificates, and run 'reckon registry configure' again"
			plan.Warnings = append(plan.Warnings, fmt.Sprintf(format, folder))
		}
	}

	for _, folder := range folders {
		file := filepath.Join(dir, folder, hostsFile)
		old, err := readIfPresent(file)
		if err != nil {
			return plan, err
		}
		edited, err := withHost(string(old), endpoint)
		if err != nil {
			return plan, fmt.Errorf("%s: %w; correct that file", file, err)
		}
		if edited != string(old) {
			plan.Edits = append(plan.Edits, Edit{File: file, Content: []byte(edited), Mode: 0o644})
		}
	}
	return plan, nil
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
	others := ownEntry.ReplaceAllString(strings.TrimPrefix(text, "\uFEFF"), "")
	var parsed struct {
		Host map[string]struct{ Capabilities []string } `toml:"host"`
	}
	found, err := toml.Decode(others, &parsed)
	if err != nil {
		return "", err
	}
	if host, addedByHand := parsed.Host[endpoint]; addedByHand {
		isHost := func(key toml.Key) bool { return len(key) == 2 && key[0] == "host" }
		first := slices.IndexFunc(found.Keys(), isHost)
		resolvesTags := len(host.Capabilities) == 0 || slices.Contains(host.Capabilities, "resolve")
		if first < 0 || found.Keys()[first][1] != endpoint || !resolvesTags {
			return "", fmt.Errorf(`it lists %s, but not as its first host with the capability "resolve"`, endpoint)
		}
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
	_, err = toml.Decode(edited, &parsed)
	return edited, err
}

// containerdConfig is the part of containerd's configuration that says where the files hosts.toml are.
type containerdConfig struct {
	Version int      `toml:"version"`
	Imports []string `toml:"imports"`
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

// hostsDirIn returns the folder that the last of some files to name one does, or "". pattern is a glob of those.
func (n node) hostsDirIn(pattern string) (dir string, err error) {
	// A malformed pattern, or a folder that cannot be read, gives containerd no file either.
	names, _ := fs.Glob(os.DirFS(n.root), strings.TrimPrefix(pattern, "/"))
	for _, name := range names {
		config, err := readContainerdConfig(n.path(name))
		if err != nil {
			return "", err
		}
		dir = cmp.Or(config.hostsDir(), dir)
	}
	return dir, nil
}

func (n node) planContainerd() (Plan, error) {
	const file, usualDir = "/etc/containerd/config.toml", "/etc/containerd/certs.d"
	config, err := readContainerdConfig(n.path(file))
	if err != nil {
		return Plan{}, err
	}
	dir := config.hostsDir()
	for _, pattern := range config.Imports {
		if !filepath.IsAbs(pattern) {
			pattern = filepath.Join(filepath.Dir(file), pattern)
		}
		imported, err := n.hostsDirIn(pattern)
		if err != nil {
			return Plan{}, err
		}
		dir = cmp.Or(imported, dir)
	}

	plan, err := planHostsDir("containerd", n.path(cmp.Or(dir, usualDir)), n.endpoint)
	plan.IsGuess = true
	// Only containerd 2, whose configuration has version 3, reads the usual folder unasked.
	if dir == "" && config.Version < 3 {
		const format = "containerd 1 reads no hosts.toml unless it is told to; set config_path = %q under " +
			"[plugins.%q.registry] in %s, move any mirrors from there into that folder, and restart containerd"
		plan.Warnings = append(plan.Warnings, fmt.Sprintf(format, usualDir, criPlugin, file))
	}
	return plan, err
}

// planK0s uses the folder that one of k0s's drop-ins names. If none does, it adds a drop-in.
func (n node) planK0s() (Plan, error) {
	const dropIns, ownDir = "/etc/k0s/containerd.d", "/etc/k0s/certs.d"
	dir, err := n.hostsDirIn(dropIns + "/*.toml")
	if err != nil {
		return Plan{}, err
	}
	plan, err := planHostsDir("k0s", n.path(cmp.Or(dir, ownDir)), n.endpoint)
	if err != nil || dir != "" {
		return plan, err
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
	plan.Edits = append(plan.Edits, dropIn)
	return plan, err
}
