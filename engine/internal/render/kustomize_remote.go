package render

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"
)

var (
	// remoteReference matches what Kustomize would clone or download.
	remoteReference = regexp.MustCompile(`(?i)^(git::|[a-z]+://|[a-z][a-z0-9-]*@[^/\s]*[:/]|github\.com[:/])`)
	// remoteHost matches the start of a URL or an scp-style address, up to the repository's path.
	remoteHost = regexp.MustCompile(`^([a-zA-Z]+://[^/]*/|[^/@]+@[^/:]+[:/])`)
	// repoConventions split a repository's path from a folder in it. As in Kustomize, the first that matches applies.
	repoConventions = []*regexp.Regexp{
		regexp.MustCompile(`^(.*/_git/[^/]+)(.*)$`), // org/project/_git/repo/folder
		regexp.MustCompile(`^(.*?)/(/.*)$`),         // any/repo//folder
		regexp.MustCompile(`^(.*?\.git)(/.*)?$`),    // any/repo.git/folder
		regexp.MustCompile(`^([^/]*/?[^/]*)(.*)$`),  // owner/repo/folder
	}
)

// localize rewrites a kustomization so that it needs neither the network nor
// another program: each remote base, download and chart becomes a path.
func (k *kustomizeFS) localize(folder string, data []byte) ([]byte, error) {
	var kustomization types.Kustomization
	if err := kustomization.Unmarshal(data); err != nil {
		return data, nil //nolint:nilerr // Kustomize reports the error itself, in more detail.
	}
	kustomization.FixKustomization()
	if len(kustomization.OpenAPI) > 0 {
		k.customSchema = true
	}

	namespace := cmp.Or(kustomization.Namespace, k.listed[folder])
	hadRemote, err := k.localizeReferences(folder, &kustomization, namespace)
	if err != nil {
		return nil, err
	}
	if !hadRemote && len(kustomization.HelmCharts) == 0 {
		return data, nil
	}

	for _, helm := range kustomization.HelmCharts {
		helm.Namespace = cmp.Or(helm.Namespace, namespace)
		objects, err := k.inflateChart(folder, helm, kustomization.HelmGlobals)
		if err != nil {
			return nil, fmt.Errorf("helmCharts: %w", err)
		}
		kustomization.Resources = append(kustomization.Resources, k.addGenerated(folder, objects))
	}
	kustomization.HelmCharts = nil
	kustomization.HelmGlobals = nil
	return yaml.Marshal(kustomization)
}

// localizeReferences replaces a kustomization's remote references by paths, and reports whether it had any.
func (k *kustomizeFS) localizeReferences(folder string, in *types.Kustomization, namespace string) (bool, error) {
	hadRemote := false
	for _, list := range [][]string{in.Resources, in.Components, in.Generators, in.Transformers, in.Crds} {
		for i, reference := range list {
			if remoteReference.MatchString(reference) {
				local, err := k.localPath(folder, reference)
				if err != nil {
					return false, err
				}
				list[i] = local
				hadRemote = true
			}
			k.listed[path.Join(folder, list[i])] = namespace
		}
	}
	return hadRemote, nil
}

// addGenerated makes a file appear in a folder, and returns its name.
func (k *kustomizeFS) addGenerated(folder string, content []byte) string {
	name := fmt.Sprintf(".reckon-%d.yaml", len(k.generated))
	// The line break keeps an empty file from being nil, which would mean that there is none.
	k.generated[path.Join(folder, name)] = append([]byte{'\n'}, content...)
	return name
}

// localPath downloads the file or mounts the repository that a remote reference names,
// and returns the path to it from folder.
func (k *kustomizeFS) localPath(folder, reference string) (string, error) {
	repo, inside, ref := splitRemote(reference)
	isFile := slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(repo+inside))
	if isFile && strings.HasPrefix(reference, "http") {
		a, err := k.files.get(opDownload, reference)
		if err != nil {
			return "", err
		}
		return k.addGenerated(folder, a.Data), nil
	}

	remote := k.files.atRemote(repo, ref)
	if !slices.Contains(k.remotes, remote.place) {
		k.remotes = append(k.remotes, remote.place)
	}
	if _, _, err := remote.stat(path.Join(".", inside)); err != nil {
		return "", fmt.Errorf("a remote base: %w", err)
	}
	mount := remoteMount(slices.Index(k.remotes, remote.place))
	return filepath.Rel(folder, path.Join(mount, inside))
}

// splitRemote reads host/repository//folder?ref=revision.
func splitRemote(reference string) (repo, folder, ref string) {
	address, query, _ := strings.Cut(strings.TrimPrefix(reference, "git::"), "?")
	options, _ := url.ParseQuery(query) // Like Kustomize, this uses the options that do parse.
	if strings.HasPrefix(strings.ToLower(address), "github.com") {
		address = "https://github.com/" + address[len("github.com/"):]
	}

	host := remoteHost.FindString(address)
	for _, convention := range repoConventions {
		if match := convention.FindStringSubmatch(address[len(host):]); match != nil {
			repo, folder = host+match[1], match[2]
			break
		}
	}
	return repo, folder, cmp.Or(options.Get("ref"), options.Get("version"))
}
