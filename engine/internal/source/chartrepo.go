package source

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/transport"
	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

const maxIndexSize = 256 << 20

// chartRepo is an HTTP repository. Its index can be tens of megabytes, so it stays
// on disk, and is fetched again only when the server says that it has changed.
type chartRepo struct {
	url       api.RepoURL
	access    api.Access
	client    *http.Client
	deadlines Deadlines
	file      string
	refreshed schedule.Shared[struct{}]
	// validators are the conditions under which the file is still good. Only a refresh uses them.
	validators http.Header
}

type indexEntry struct {
	Version string   `json:"version"`
	Digest  string   `json:"digest"`
	URLs    []string `json:"urls"`
}

// notFound is a 404, which some callers can do without.
type notFound struct{ advice }

func (notFound) Is(target error) bool { return target == fs.ErrNotExist }
func (n notFound) Unwrap() error      { return n.advice }

func get(ctx context.Context, client *http.Client, address string, access api.Access, header http.Header) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, advise("the address is not a URL; correct it")
	}
	if maps.Copy(req.Header, header); access.BearerToken != "" {
		req.Header.Set("Authorization", "Bearer "+access.BearerToken)
	} else if access.Username+access.Password != "" {
		req.SetBasicAuth(access.Username, access.Password)
	}
	response, err := client.Do(req)
	if err != nil || response.StatusCode == http.StatusOK || response.StatusCode == http.StatusNotModified {
		return response, err
	}
	return nil, errors.Join(statusError(response.StatusCode, path.Base(req.URL.Path)), response.Body.Close())
}

func statusError(code int, what string) error {
	switch code {
	case http.StatusUnauthorized, http.StatusForbidden:
		return transport.ErrAuthenticationRequired
	case http.StatusNotFound:
		return notFound{advice{fmt.Errorf("the server has no %s; check the address and the name", what)}}
	}
	return advise("the server answered %d %s; check the server", code, http.StatusText(code))
}

func download(ctx context.Context, client *http.Client, address string, access api.Access) ([]byte, error) {
	response, err := get(ctx, client, address, access, http.Header{"Accept-Encoding": {"identity"}})
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(io.LimitReader(response.Body, maxChartSize+1))
	if len(data) > maxChartSize {
		return nil, advise("the file is over %d MiB; use a smaller one", maxChartSize>>20)
	}
	return data, err
}

func (r *chartRepo) refresh(ctx context.Context) error {
	if _, err := os.Stat(r.file); err != nil {
		r.validators = nil
	}
	response, err := get(ctx, r.client, r.url.String()+"/index.yaml", r.access, r.validators)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotModified {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(r.file), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(r.file), ".tmp-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	n, err := io.Copy(file, io.LimitReader(response.Body, maxIndexSize))
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	} else if n == maxIndexSize {
		return advise("its index is over %d MiB; use an OCI registry, or a smaller repository", maxIndexSize>>20)
	}
	r.validators = http.Header{}
	modified, _ := http.ParseTime(response.Header.Get("Last-Modified"))
	served, _ := http.ParseTime(response.Header.Get("Date"))
	if tag := response.Header.Get("ETag"); tag != "" {
		r.validators.Set("If-None-Match", tag)
	} else if !modified.IsZero() && served.Sub(modified) > time.Second {
		// The time is in whole seconds, so a fresh one could hide a second change.
		r.validators.Set("If-Modified-Since", response.Header.Get("Last-Modified"))
	}
	return os.Rename(file.Name(), r.file)
}

func (r *chartRepo) entries(ctx context.Context, name string, asked time.Time) ([]indexEntry, error) {
	_, _, err := r.refreshed.Get(ctx, schedule.After(asked), func(ctx context.Context) (struct{}, error) {
		return struct{}{}, within(ctx, r.deadlines.Fetch, r.deadlines.Silence, r.refresh)
	})
	if err != nil || name == "" {
		return nil, err
	}
	text, err := indexPart(r.file, name)
	if err != nil {
		return nil, err
	}
	var index struct {
		Entries map[string][]indexEntry `json:"entries"`
	}
	if yaml.Unmarshal(text, &index) != nil || index.Entries == nil {
		return nil, advise("its index.yaml is not a chart index; check repoURL, and that no proxy or login page is in the way")
	}
	if len(index.Entries[name]) == 0 {
		return nil, advise("the repository has no chart %q; %s", name, suggest.Hint(name, slices.Collect(maps.Keys(index.Entries))))
	}
	return index.Entries[name], nil
}

var chartHeading = regexp.MustCompile(`^  [^\s#-][^\s]*:\s*$`)

// indexPart returns a small index whole. Of a large one, as Helm writes it, it
// keeps only the names of the other charts.
func indexPart(name, chart string) ([]byte, error) {
	const small = 1 << 20
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	lines := bufio.NewReaderSize(file, small)
	if start, _ := lines.Peek(small); len(start) < small || !bytes.Contains(start, []byte("\nentries:\n  ")) {
		return io.ReadAll(io.LimitReader(lines, 16*small))
	}
	part, inside, scanner := []byte("entries:\n"), false, bufio.NewScanner(lines)
	for scanner.Buffer(nil, small); scanner.Scan() && len(part) < 16*small; {
		line := scanner.Bytes()
		heading := chartHeading.Match(line)
		if heading || len(line) > 0 && line[0] != ' ' {
			inside = heading && strings.Trim(string(line), ` :"'`) == chart
		}
		if heading || inside {
			part = append(append(part, line...), '\n')
		}
	}
	return part, scanner.Err()
}

func (r *chartRepo) versions(ctx context.Context, name string, asked time.Time) (versions []string, err error) {
	entries, err := r.entries(ctx, name, asked)
	for _, entry := range entries {
		versions = append(versions, entry.Version)
	}
	return versions, err
}

func (r *chartRepo) archive(ctx context.Context, c Chart, version string, asked time.Time) (data []byte, err error) {
	entries, err := r.entries(ctx, c.Name, asked)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(entries, func(e indexEntry) bool { return e.Version == version && len(e.URLs) > 0 })
	if i < 0 {
		return nil, advise("the index has no address for version %s; check the repository", version)
	}
	base, _ := url.Parse(r.url.String() + "/")
	address, err := base.Parse(entries[i].URLs[0])
	if err != nil || address.Scheme != "http" && address.Scheme != "https" {
		return nil, advise("the index gives version %s an address that is not HTTP; if it is in a registry, name that as the repository", version)
	}
	access := r.access
	if !c.PassCredentials && (address.Scheme != base.Scheme || address.Host != base.Host) {
		access = api.Access{}
	}
	err = within(ctx, r.deadlines.Fetch, r.deadlines.Silence, func(ctx context.Context) (err error) {
		data, err = download(ctx, r.client, address.String(), access)
		return err
	})
	if digest := strings.TrimPrefix(entries[i].Digest, "sha256:"); err == nil && digest != "" && digest != fmt.Sprintf("%x", sha256.Sum256(data)) {
		return nil, advise("version %s does not match the digest in the index; check the repository", version)
	}
	return data, err
}
