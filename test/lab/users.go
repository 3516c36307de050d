package lab

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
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
func (c *Cluster) NewUser() User { return c.newUser("user-") }

// NewLimitedUser returns an identity that may do only what RBAC grants it.
func (c *Cluster) NewLimitedUser() User { return c.newUser("limited-") }

func (c *Cluster) newUser(prefix string) User {
	number := c.nextUser.Add(1)
	if number >= userCount {
		// An identity that served two tests would give each the other's requests.
		panic("the cluster has no identities left; raise userCount")
	}
	return User{cluster: c, Name: fmt.Sprint(prefix, number)}
}

// WriteKubeconfig writes a kubeconfig that reaches the cluster at address.
func (u User) WriteKubeconfig(path, address string) error {
	authority, err := os.ReadFile(u.cluster.path("cert.pem"))
	if err != nil {
		return err
	}
	cluster := &api.Cluster{Server: "https://" + address, CertificateAuthorityData: authority}
	return clientcmd.WriteToFile(api.Config{
		CurrentContext: "lab",
		Contexts:       map[string]*api.Context{"lab": {Cluster: "lab", AuthInfo: u.Name}},
		Clusters:       map[string]*api.Cluster{"lab": cluster},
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

// auditLog follows the API server's audit log.
type auditLog struct {
	path string

	mu sync.Mutex
	// offset is how much of the file has been read into requests, which is keyed by user.
	offset   int64
	requests map[string][]Request
}

// Requests returns all that the user has asked of the API server so far.
func (u User) Requests() ([]Request, error) { return u.cluster.audit.requestsOf(u.Name) }

func (a *auditLog) requestsOf(user string) ([]Request, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.readNewLines(); err != nil {
		return nil, err
	}
	return slices.Clone(a.requests[user]), nil
}

func (a *auditLog) readNewLines() error {
	file, err := os.Open(a.path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Seek(a.offset, io.SeekStart); err != nil {
		return err
	}
	if a.requests == nil {
		a.requests = map[string][]Request{}
	}

	lines := bufio.NewReader(file)
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			// A last line that the server is still writing is left for the next call.
			return nil
		}
		if err != nil {
			return err
		}
		var r Request
		if err := json.Unmarshal(line, &r); err != nil {
			return err
		}
		a.offset += int64(len(line))
		a.requests[r.User.Name] = append(a.requests[r.User.Name], r)
	}
}
