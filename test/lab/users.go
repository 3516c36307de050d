package lab

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// User is an identity whose requests the API server logs, so that tests that
// share a cluster can each count their own.
type User struct {
	cluster *Cluster
	Name    string
}

// NewUser returns an identity that may do anything.
func (c *Cluster) NewUser() User { return User{c, fmt.Sprint("user-", c.nextUser.Add(1)%userCount)} }

// NewLimitedUser returns an identity that may do only what RBAC grants it.
func (c *Cluster) NewLimitedUser() User {
	return User{c, fmt.Sprint("limited-", c.nextUser.Add(1)%userCount)}
}

// WriteKubeconfig writes a kubeconfig that reaches the cluster at address.
func (u User) WriteKubeconfig(path, address string) error {
	authority, err := os.ReadFile(u.cluster.path("cert.pem"))
	if err != nil {
		return err
	}
	return clientcmd.WriteToFile(api.Config{
		CurrentContext: "lab",
		Contexts:       map[string]*api.Context{"lab": {Cluster: "lab", AuthInfo: u.Name}},
		Clusters:       map[string]*api.Cluster{"lab": {Server: "https://" + address, CertificateAuthorityData: authority}},
		AuthInfos:      map[string]*api.AuthInfo{u.Name: {Token: u.cluster.token(u.Name)}},
	}, path)
}

// Request is one line of the API server's audit log.
type Request struct {
	Verb string `json:"verb"`
	URI  string `json:"requestURI"`
	User struct {
		Name string `json:"username"`
	} `json:"user"`
}

// Writes reports whether the request is a write, even as a dry run.
func (r Request) Writes() bool { return r.Verb != "get" && r.Verb != "list" && r.Verb != "watch" }

// DryRun reports whether the request changes nothing, though it is a write.
func (r Request) DryRun() bool { return strings.Contains(r.URI, "dryRun=All") }

func (r Request) String() string { return r.Verb + " " + r.URI }

type audit struct {
	path string

	mu       sync.Mutex
	offset   int64
	requests map[string][]Request
}

// Requests returns all that the user has asked of the API server so far.
func (u User) Requests() ([]Request, error) {
	a := &u.cluster.audit
	a.mu.Lock()
	defer a.mu.Unlock()
	file, err := os.Open(a.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if a.requests == nil {
		a.requests = map[string][]Request{}
	}
	for lines := bufio.NewReader(io.NewSectionReader(file, a.offset, 1<<40)); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return append([]Request{}, a.requests[u.Name]...), nil
		}
		var r Request
		if err := errors.Join(err, json.Unmarshal(line, &r)); err != nil {
			return nil, err
		}
		a.offset, a.requests[r.User.Name] = a.offset+int64(len(line)), append(a.requests[r.User.Name], r)
	}
}
