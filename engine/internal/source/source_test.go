package source

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// fixture is a repository called "repo" in a folder that servers can be started on.
type fixture struct {
	*testing.T
	*Sources
	root string
	repo *lab.Repo
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	f := &fixture{T: t, Sources: New(t.TempDir(), DefaultDeadlines), root: t.TempDir()}
	t.Cleanup(f.Close)
	f.repo = check.Must(lab.NewRepo(t.Context(), filepath.Join(f.root, "repo")))(t)
	return f
}

func (f *fixture) commit(content string) string {
	return check.Must(f.repo.Commit(f.Context(), "Write "+content, lab.Files{"file": content}))(f)
}

func (f *fixture) git(line string) string {
	return check.Must(f.repo.Git(f.Context(), strings.Fields(line)...))(f)
}

func (f *fixture) http(secure bool) *lab.GitHTTP {
	server := check.Must(lab.ServeHTTP(f.root, secure))(f)
	f.Cleanup(server.Close)
	return server
}

func (f *fixture) ssh() *lab.GitSSH {
	server := check.Must(lab.ServeSSH(f.Context(), f.root))(f)
	f.Cleanup(server.Close)
	return server
}

// secret configures a repository Secret.
func (f *fixture) secret(url string, values map[string]string) {
	values["url"] = url
	const format = "{kind: Secret, metadata: {name: s, labels: {%s: repository}}, stringData: %s}"
	secret := fmt.Appendf(nil, format, argocd.SecretTypeLabel, check.Must(json.Marshal(values))(f))
	objects := config.Check("secret.yaml", secret)
	check.OK(f, objects.Problems.Err())
	f.Configure(objects.Credentials, api.Settings{})
}

func (f *fixture) read(url, revision, name string) (content string, err error) {
	src := api.SourceRef{RepoURL: check.Must(api.ParseRepoURL(url))(f), TargetRevision: revision}
	now := time.Now()
	commit, err := f.Resolve(f.Context(), Query{SourceRef: src, Asked: now})
	if err != nil {
		return "", err
	}

	var data []byte
	snapshot, err := f.Open(f.Context(), src.RepoURL, commit, now)
	if err == nil {
		data, err = snapshot.Read(name)
	}
	if again, _ := snapshot.Repair(); again {
		return f.read(url, revision, name)
	}
	return string(data), err
}

func (f *fixture) sees(url, revision, want string) {
	f.Helper()
	check.Equal(f, "the file at "+revision, check.Must(f.read(url, revision, "file"))(f), want)
}

func (f *fixture) fails(url, revision string, parts ...string) string {
	f.Helper()
	_, err := f.read(url, revision, "file")
	check.Fails(f, err, parts...)
	return err.Error()
}

var transports = map[string]func(*fixture) string{
	"path":     func(f *fixture) string { return f.repo.Dir },
	"bare URL": func(f *fixture) string { return "file://" + f.repo.Dir + "/.git" },
	"http":     func(f *fixture) string { return f.http(false).URL + "/repo" },
	"ssh":      func(f *fixture) string { return f.logIn(f.ssh()) },
	"http in version 0": func(f *fixture) string {
		server := f.http(false)
		server.OldProtocol.Store(true)
		return server.URL + "/repo"
	},
	"ssh in version 0": func(f *fixture) string {
		server := f.ssh()
		server.OldProtocol.Store(true)
		return f.logIn(server)
	},
}

// logIn configures the key for a server, and returns the repository's address.
func (f *fixture) logIn(server *lab.GitSSH) string {
	url := server.URL + "/repo"
	f.secret(url, map[string]string{"sshPrivateKey": server.ClientKey, "sshKnownHosts": server.KnownHosts[0]})
	return url
}

func TestRevisions(t *testing.T) {
	for name, serve := range transports {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			url := serve(f)
			f.fails(url, "", "empty")
			unnamed := f.commit("unnamed")
			older := f.commit("older")
			for _, step := range []struct{ content, command string }{
				{"one", "tag v1.2.0"},
				{"two", "tag -a -m note v1.10.0"},
				{"three", "tag v2.0.0"},
				{"side", "branch side"},
			} {
				f.commit(step.content)
				f.git(step.command)
			}
			f.commit("head")

			for _, tt := range []struct{ revision, want string }{
				{"", "head"},
				{"HEAD", "head"},
				{"main", "head"},
				{"side", "side"},
				{"refs/heads/side", "side"},
				{"v1.2.0", "one"},
				{"v1.10.0", "two"},
				{"1.*", "two"},
				{">=1.0.0 <1.5", "one"},
				{"*", "three"},
				{unnamed, "unnamed"},
				{older[:8], "older"},
			} {
				f.sees(url, tt.revision, tt.want)
			}
			f.fails(url, "sied", `"sied"`, `did you mean "side"`)
			f.fails(url, "3.*", "no tag is in the range")
			f.fails(url, strings.Repeat("1", 40), "check targetRevision")
		})
	}
}

func TestNewCommitsAndForcePushes(t *testing.T) {
	for name, serve := range transports {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			url := serve(f)
			first := f.commit("first")
			for _, content := range []string{"second", "third"} {
				f.commit(content)
				f.sees(url, "main", content)
			}
			f.git("reset --hard " + first)
			f.sees(url, "main", "first")
			f.git("checkout --orphan fresh")
			f.commit("unrelated")
			f.git("branch -M main")
			f.git("gc --prune=now")
			f.sees(url, "main", "unrelated")
		})
	}
}

func TestOnlyWhatMovedIsFetched(t *testing.T) {
	f := newFixture(t)
	server := f.http(false)
	url := server.URL + "/repo"
	var large strings.Builder
	for range 4000 {
		large.WriteString(rand.Text() + "\n")
	}
	check.OK(t, lab.Files{"large": large.String()}.Write(f.repo.Dir))
	pinned := f.commit("first")
	f.sees(url, "main", "first")
	f.sees(url, "main", "first")
	check.Equal(t, "listings and fetches", fmt.Sprint(server.Listings.Load(), server.Fetches.Load()), "2 1")

	sent := server.Bytes.Load()
	f.commit("second")
	f.sees(url, "main", "second")
	if more := server.Bytes.Load() - sent; more > sent/10 {
		t.Errorf("a small commit took %d bytes, and the first fetch %d", more, sent)
	}
	server.Intercept(lab.Down)
	f.sees(url, pinned, "first")
}

func TestADamagedMirrorIsRebuilt(t *testing.T) {
	f := newFixture(t)
	url := f.http(false).URL + "/repo"
	for _, content := range []string{"first", "second", "third"} {
		f.commit(content)
		f.sees(url, "main", content)
		// A power cut leaves files that were never synced empty.
		check.OK(t, filepath.WalkDir(f.dir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || entry.Name() == "tips.json" {
				return err
			}
			return errors.Join(os.Chmod(path, 0o600), os.Truncate(path, 0))
		}))
		f.Sources = New(f.dir, DefaultDeadlines)
		f.sees(url, "main", content)
	}
}

func TestHTTPSAccess(t *testing.T) {
	f := newFixture(t)
	server := f.http(true)
	server.Intercept(lab.Password("hunter22"))
	url := server.URL + "/repo"
	f.commit("private")
	f.fails(url, "", "unknown authority", "--ca-file")
	f.secret(url, map[string]string{"tlsCAData": server.CA, "password": "hunter23"})
	check.Lacks(t, f.fails(url, "", "authentication failed", "secret.yaml:1"), "hunter23")
	for _, values := range []map[string]string{
		{"tlsCAData": server.CA, "password": "hunter22"},
		{"tlsCAData": server.CA, "bearerToken": "hunter22\n"},
		{"insecure": "true", "username": "site", "password": "hunter22"},
	} {
		f.secret(url, values)
		f.sees(url, "", "private")
	}
}

func TestAProxyIsUsed(t *testing.T) {
	f := newFixture(t)
	server := f.http(true)
	link := check.Must(lab.NewLink(t.Context(), server.Listener.Addr().String()))(t)
	defer link.Close()
	var tunnels atomic.Int64
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		near, _, err := http.NewResponseController(w).Hijack()
		if err != nil || r.Method != http.MethodConnect {
			return
		}
		tunnels.Add(1)
		fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
		link.Forward(r.Context(), near)
	}))
	defer proxy.Close()
	f.commit("proxied")
	f.secret(server.URL+"/repo", map[string]string{"tlsCAData": server.CA, "proxy": proxy.URL})
	f.sees(server.URL+"/repo", "", "proxied")
	f.Close()
	if tunnels.Load() == 0 {
		t.Fatal("the proxy was passed by")
	}
}

func TestSSHAccess(t *testing.T) {
	f := newFixture(t)
	server := f.ssh()
	url := server.URL + "/repo"
	f.commit("private")
	otherKey, otherPublic, err := lab.NewSSHKey()
	check.OK(t, err)
	host, _, _ := strings.Cut(server.KnownHosts[0], " ")
	otherLine := " " + string(ssh.MarshalAuthorizedKey(otherPublic))
	use := func(key, hosts string) {
		f.secret(url, map[string]string{"sshPrivateKey": key, "sshKnownHosts": hosts})
	}

	f.fails(url, "", "no SSH key", "--ssh-key-file")
	use(server.ClientKey, "git.example"+otherLine)
	f.fails(url, "", "is not in known_hosts", "SHA256:")
	use(server.ClientKey, host+otherLine)
	f.fails(url, "", "differs from the one in known_hosts")
	use(otherKey, server.KnownHosts[0])
	f.fails(url, "", "authentication failed", "secret.yaml:1")
	for _, oneKeyType := range server.KnownHosts {
		use(server.ClientKey, oneKeyType)
		f.sees(url, "", "private")
	}
}

func TestEveryCallHasADeadline(t *testing.T) {
	f := newFixture(t)
	f.deadlines.Silence = 300 * time.Millisecond
	f.commit("first")
	server := f.http(false)
	server.Intercept(lab.Silent)
	f.fails(server.URL+"/repo", "", "silent for 300ms")
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		return r.Method == http.MethodPost && lab.Silent(w, r)
	})
	f.fails(server.URL+"/repo", "", "silent for 300ms")

	f.deadlines = Deadlines{Silence: time.Minute, List: 2 * time.Second, Fetch: 2 * time.Second}
	server = f.http(false)
	server.Intercept(lab.Trickle)
	f.fails(server.URL+"/repo", "", "not finished after 2s")
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		return r.Method == http.MethodPost && lab.Trickle(w, r)
	})
	f.fails(server.URL+"/repo", "", "not finished after 2s")

	f.deadlines.Silence = 300 * time.Millisecond
	mute := check.Must((&net.ListenConfig{}).Listen(t.Context(), "tcp", "127.0.0.1:0"))(t)
	defer mute.Close()
	key, _, err := lab.NewSSHKey()
	check.OK(t, err)
	url := "ssh://git@" + mute.Addr().String() + "/repo"
	f.secret(url, map[string]string{"sshPrivateKey": key, "insecure": "true"})
	f.fails(url, "", "silent for 300ms")
}

func TestASharedCloneIsRead(t *testing.T) {
	f := newFixture(t)
	f.commit("borrowed")
	f.git("clone --shared . ../clone")
	f.sees(filepath.Join(f.root, "clone"), "", "borrowed")
}

func TestOfflineDialsNothing(t *testing.T) {
	f := newFixture(t)
	server := f.http(false)
	f.commit("first")
	f.Configure(api.Credentials{}, api.Settings{Offline: true})
	f.fails(server.URL+"/repo", "", "offline")
	f.sees(f.repo.Dir, "", "first")
	check.Equal(t, "requests", server.Requests.Load(), 0)
}

func TestSubmodules(t *testing.T) {
	f := newFixture(t)
	server := f.http(false)
	url := server.URL + "/repo"
	base := check.Must(lab.NewRepo(t.Context(), filepath.Join(f.root, "base")))(t)
	check.Must(base.Commit(t.Context(), "Pin", lab.Files{"file": "pinned"}))(t)
	f.git("submodule add ../base vendor/base")
	f.commit("top")
	check.Must(base.Commit(t.Context(), "Move on", lab.Files{"file": "later"}))(t)
	for _, from := range []string{url, f.repo.Dir, f.repo.Dir + "/.git"} {
		check.Equal(t, "the submodule's file", check.Must(f.read(from, "", "vendor/base/file"))(t), "pinned")
	}

	f.git("config -f .gitmodules submodule.vendor/base.url " + base.Dir)
	f.commit("top")
	_, err := f.read(url, "", "vendor/base/file")
	check.Fails(t, err, "submodule vendor/base", "may not name a folder of this node")

	elsewhere := f.http(false)
	elsewhere.Intercept(lab.Password("hunter22"))
	f.secret(url, map[string]string{"password": "hunter22"})
	f.git("config -f .gitmodules submodule.vendor/base.url " + elsewhere.URL + "/base")
	f.commit("top")
	_, err = f.read(url, "", "vendor/base/file")
	check.Fails(t, err, "submodule vendor/base", "authentication failed")
}

func TestManyFetchesLeaveASmallMirrorThatStillHasWhatIsPinned(t *testing.T) {
	f := newFixture(t)
	server := f.http(false)
	url := server.URL + "/repo"
	f.commit("first")
	f.sees(url, "main", "first")
	pinned := f.commit("pinned")
	f.sees(url, pinned, "pinned")
	for i := range 2 * sweepEvery {
		f.commit(fmt.Sprint(i))
		f.sees(url, "main", fmt.Sprint(i))
	}
	loose := check.Must(filepath.Glob(f.dir + "/mirrors/*/objects/??/*"))(t)
	if len(loose) == 0 || len(loose) > 3*sweepEvery {
		t.Fatalf("%d loose objects after %d fetches of three", len(loose), 2*sweepEvery)
	}
	server.Intercept(lab.Down)
	f.sees(url, pinned, "pinned")

	// Once nobody asks for it, it goes too.
	object := check.Must(filepath.Glob(f.dir + "/mirrors/*/objects/" + pinned[:2] + "/" + pinned[2:]))(t)[0]
	remote, _ := f.upstream(origin{url: check.Must(api.ParseRepoURL(url))(t)}).(*remoteRepo)
	for range keepUnusedFor + 1 {
		check.OK(t, remote.mirror.sweep())
	}
	_, err := os.Stat(object)
	check.Fails(t, err, "no such file")
}

func TestAnAllZeroSHAIsUnknownAndLeavesTheMirrorAlone(t *testing.T) {
	f := newFixture(t)
	f.git("config uploadpack.allowReachableSHA1InWant true")
	server := f.http(false)
	url := server.URL + "/repo"
	pinned := f.commit("first")
	f.sees(url, "main", "first")

	snapshot, err := f.Open(t.Context(), check.Must(api.ParseRepoURL(url))(t), strings.Repeat("0", 40), time.Now())
	check.Fails(t, err, "no branch or tag has the commit")
	_, damage := snapshot.Repair()
	check.OK(t, damage)

	server.Intercept(lab.Down)
	f.sees(url, pinned, "first")
}
