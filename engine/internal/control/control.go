// Package control is the Unix socket through which commands reach a running daemon.
//
// Each route takes a JSON request by POST. The response is a stream of JSON
// lines: any number with "progress", then one with "result" or "error".
// In an upload, the request is followed by a newline and the bytes of the bundle.
package control

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// Operator carries out the commands that change something. Each call returns once its work is recorded.
type Operator interface {
	Refresh(context.Context, Refresh) ([]model.Status, error)
	Sync(context.Context, Sync) (model.Sync, error)
	Suspend(context.Context, Suspend) ([]model.Status, error)
	Wait(context.Context, Wait) (model.Status, error)
	Remove(context.Context, Remove) (*model.Sync, error)
	Accept(context.Context, Accept) (changed bool, err error)
	Cordon(context.Context, Cordon) ([]model.Target, error)
	Canary(context.Context, Canary) (model.Canary, error)
	Import(context.Context, Import) (Imported, error)
	Compact(context.Context, Compact) (Compacted, error)
}

// Refresh compares one application now, or all of them.
type Refresh struct {
	App   string      `json:"app"`
	Level model.Level `json:"level"`
	Hard  bool        `json:"hard"`
}

// Sync applies an application's latest revision.
type Sync struct {
	App       string           `json:"app"`
	Prune     bool             `json:"prune"`
	Force     bool             `json:"force"`
	DryRun    bool             `json:"dryRun"`
	Resources []model.Selector `json:"resources"`
	// RollbackTo, if set, is the sync whose render is applied instead.
	RollbackTo int64 `json:"rollbackTo"`
	// RollbackToHealthy applies the last render that was Healthy before the present one.
	RollbackToHealthy bool `json:"rollbackToHealthy"`
	// WithoutImages applies a revision that waits under ImagesMissing.
	WithoutImages bool          `json:"withoutImages,omitempty"`
	Timeout       time.Duration `json:"timeoutNanos"`
}

// Suspend stops an application's automation for a time, or indefinitely if For is zero.
// With Resume, it ends the suspension and any pin that a rollback has set.
type Suspend struct {
	App    string        `json:"app"`
	For    time.Duration `json:"forNanos"`
	Resume bool          `json:"resume"`
}

// Wait waits for an application to be Synced and Healthy. The result is its
// state when it was, or when the time ran out.
type Wait struct {
	App     string        `json:"app"`
	Timeout time.Duration `json:"timeoutNanos"`
}

// Remove follows the removal of an application from the configuration. With
// Cascade its objects are deleted, and the result is the sync that did so.
type Remove struct {
	App     string `json:"app"`
	Cascade bool   `json:"cascade"`
	Force   bool   `json:"force"`
	// TransferTo, if set, is the field manager that gets the application's objects.
	TransferTo string `json:"transferTo,omitempty"`
	// Defined is set if a file defined the application until this command, so it need not have a history.
	Defined bool          `json:"defined"`
	Timeout time.Duration `json:"timeoutNanos"`
}

// managerName matches the names of field managers that the API server accepts, less those with unusual characters.
var managerName = regexp.MustCompile(`^[[:graph:]][[:print:]]{0,127}$`)

// Check says what is wrong with a request, before anything has been removed.
func (r Remove) Check() error {
	switch {
	case r.TransferTo == "":
		return nil
	case r.Cascade:
		return errors.New("--cascade deletes the objects, and --transfer-to keeps them; give only one of the two")
	case r.TransferTo == manifest.Manager || !managerName.MatchString(r.TransferTo):
		const format = "--transfer-to: %q is not another tool's field manager; try helm, kubectl or argocd-controller"
		return fmt.Errorf(format, r.TransferTo)
	}
	return nil
}

// Accept binds a target to the cluster that its kubeconfig now leads to.
type Accept struct {
	Target string `json:"target"`
}

// Cordon cordons or drains a target, or uncordons it if Cordon is empty.
type Cordon struct {
	Target string       `json:"target"`
	Cordon model.Cordon `json:"cordon"`
}

// Canary promotes, aborts or retries a canary. An empty field of the key matches any value.
type Canary struct {
	model.CanaryKey
	Command string `json:"command"`
}

// Import imports the bundle at Path. Messages call it Name. Repo is the repository that a plain git bundle is for.
type Import struct {
	Path  string `json:"path"`
	Name  string `json:"name"`
	Repo  string `json:"repo"`
	Force bool   `json:"force"`
	// Content, if set, is read in place of Path. The service may be able to read neither a stick nor a user's home.
	Content io.Reader `json:"-"`
}

// Imported says what an import changed. Config is the bundle's part of conf.d.
type Imported struct {
	Changes  []string `json:"changes"`
	Warnings []string `json:"warnings,omitempty"`
	Signer   string   `json:"signer"`
	Config   []byte   `json:"config"`
}

// Compact applies the retention now, and writes the database afresh.
type Compact struct{}

// Compacted holds the database's size in bytes, before and after compaction.
type Compacted struct {
	Before int64 `json:"before"`
	After  int64 `json:"after"`
	// Uncollected is why the rest of the state folder may still hold what is not needed.
	Uncollected string `json:"uncollected,omitempty"`
}

const (
	routeSuspend = "/v1/suspend"
	routeCanary  = "/v1/canaries"
	routeImport  = "/v1/bundle/import"
	routeUpload  = "/v1/bundle/upload"
	routeCompact = "/v1/db/compact"
	routeRefresh = "/v1/refresh"
	routeSync    = "/v1/sync"
	routeWait    = "/v1/wait"
	routeRemove  = "/v1/remove"
	routeCordon  = "/v1/targets/cordon"
	routeAccept  = "/v1/targets/accept"
)

// line is one line of a response.
type line[T any] struct {
	Progress string `json:"progress,omitempty"`
	Error    string `json:"error,omitempty"`
	Result   *T     `json:"result,omitempty"`
}
