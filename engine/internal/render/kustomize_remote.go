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
	// githubHost matches the spellings of GitHub that git does not read, and Kustomize corrects.
	githubHost = regexp.MustCompile(`(?i)^([a-z][a-z0-9-]*@)?github\.com[:/]`)
	forcedGit  = regexp.MustCompile(`(?i)^git::`)
	// repoMarker matches what only the address of a repository has.
	repoMarker = regexp.MustCompile(`[^:]//|/_git/|\.git($|[/?])`)
	// repoConventions split a repository's path from a folder in it. As in Kustomize, the first that matches applies.
	repoConventions = []*regexp.Regexp{
		regexp.MustCompile(`^(.*/_git/[^/]+)(.*)$`), // org/project/_git/repo/folder
		regexp.MustCompile(`^(.*?)/(/.*)$`),         // any/repo//folder
		regexp.MustCompile(`^(.*?\.git)(/.*)?$`),    // any/repo.git/folder
		regexp.MustCompile(`^([^/]*/?[^/]*)(.*)$`),  // owner/repo/folder
	}
)

// localize rewrites a kustomization so that it needs neither the network nor
// another program: each remote base, remote resource and chart becomes a path.
func (k *kustomizeFS) localize(folder string, data []byte) ([]byte, error) {
	var kustomization types.Kustomization
	if err := kustomization.Unmarshal(data); err != nil {
		return data, nil //nolint:nilerr // Kustomize reports the error itself, in more detail.
	}
	kustomization.FixKustomization()
	k.noteSecretFiles(folder, kustomization.SecretGenerator)
	if k.flux != nil {
		if err := k.flux.note(folder, kustomization); err != nil {
			return nil, err
		}
	}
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
	localize := func(list []string, localPath func(folder, reference string) (string, error)) error {
		for i, reference := range list {
			if remoteReference.MatchString(reference) {
				local, err := localPath(folder, reference)
				if err != nil {
					return err
				}
				list[i] = local
				hadRemote = true
			}
			k.listed[path.Join(folder, list[i])] = namespace
		}
		return nil
	}

	for _, list := range [][]string{in.Resources, in.Generators, in.Transformers, in.Validators} {
		if err := localize(list, k.fileOrBase); err != nil {
			return false, err
		}
	}
	if err := localize(in.Components, k.mountBase); err != nil {
		return false, err
	}
	err := localize(in.Crds, k.downloadFile)
	return hadRemote, err
}

// addGenerated makes a file appear in a folder, and returns its name.
func (k *kustomizeFS) addGenerated(folder string, content []byte) string {
	name := fmt.Sprintf(".reckon-%d.yaml", len(k.generated))
	// The line break keeps an empty file from being nil, which would mean that there is none.
	k.generated[path.Join(folder, name)] = append([]byte{'\n'}, content...)
	return name
}

// fileOrBase returns the path from folder to what a remote resource names. As in Kustomize,
// an HTTP address is a file if it gives objects, and otherwise a folder in a repository.
func (k *kustomizeFS) fileOrBase(folder, reference string) (string, error) {
	address, err := url.Parse(reference)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" {
		return k.mountBase(folder, reference)
	}
	if slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(address.Path)) {
		return k.downloadFile(folder, reference)
	}

	data, fileErr := k.files.tryDownload(reference)
	if fileErr == nil {
		return k.addGenerated(folder, data), nil
	}

	failedBefore := k.files.failure != nil
	local, err := k.mountBase(folder, reference)
	if err != nil && !failedBefore && !repoMarker.MatchString(reference) {
		// There is no telling which of the two was meant, so the render's error gives both causes.
		err = fmt.Errorf("%w; and as a file: %w", err, fileErr)
		k.files.failure = err
	}
	return local, err
}

func (k *kustomizeFS) downloadFile(folder, reference string) (string, error) {
	a, err := k.files.get(opDownload, reference)
	if err != nil {
		return "", err
	}
	return k.addGenerated(folder, a.Data), nil
}

// mountBase mounts the repository that a remote reference names, and returns the path from folder to the base in it.
func (k *kustomizeFS) mountBase(folder, reference string) (string, error) {
	repo, inside, ref := splitRemote(reference)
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
	address, query, _ := strings.Cut(forcedGit.ReplaceAllString(reference, ""), "?")
	options, _ := url.ParseQuery(query) // The options that do parse are used.
	ref = cmp.Or(options.Get("ref"), options.Get("version"))

	if match := githubHost.FindStringSubmatch(address); match != nil {
		user, rest := match[1], address[len(match[0]):]
		address = "https://github.com/" + rest
		if user != "" {
			address = user + "github.com:" + rest
		}
	}

	host := remoteHost.FindString(address)
	conventions := repoConventions
	if host == "file:///" {
		// A folder has no owner and name, so without a marker the whole path is the repository.
		conventions = conventions[:len(conventions)-1]
	}
	for _, convention := range conventions {
		if match := convention.FindStringSubmatch(address[len(host):]); match != nil {
			return host + match[1], match[2], ref
		}
	}
	return address, "", ref
}
