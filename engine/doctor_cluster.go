package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
)

func (d *doctor) checkTargets(ctx context.Context) {
	objects := d.preview.objects
	several := len(objects.Targets) > 1
	for _, t := range objects.Targets {
		// A gateway that only looks after other clusters need not have one of its own.
		target := d.preview.targets[t.ID]
		used := slices.ContainsFunc(objects.Apps, func(a *api.App) bool { return a.Target == t.ID })
		if _, err := target.Kubeconfig(); err != nil && t.File == "" && several && !used {
			continue
		}

		first := len(d.findings)
		conn := d.checkCluster(ctx, target)
		d.checkPermissions(ctx, target, conn)
		if t.ID == api.DefaultTarget {
			d.checkFluxIsStopped(ctx, conn)
		}
		d.conn = cmp.Or(d.conn, conn)
		for i := first; several && i < len(d.findings); i++ {
			d.findings[i].Message = t.ID + ": " + d.findings[i].Message
		}
	}
}

// checkCluster returns nil if the cluster does not answer.
func (d *doctor) checkCluster(ctx context.Context, target *cluster.Target) *cluster.Conn {
	file, err := target.Kubeconfig()
	d.judge("kubeconfig", err, file)
	if err != nil {
		d.add("cluster", Skipped, "there is no kubeconfig", "")
		return nil
	}

	progress.Report(ctx, "asking the cluster")
	conn, err := target.Connect(ctx, schedule.Since{})
	if err == nil && d.db != nil {
		// A database that cannot be read has a line of its own.
		if bound, _ := d.db.ClusterUID(ctx, target.Name()); bound != "" && bound != target.UID() {
			const format = "%w; put the kubeconfig right, or run 'reckon targets accept %s'"
			err = fmt.Errorf(format, cluster.ErrChanged, target.Name())
		}
	}
	d.judge("cluster", err, "it answers")
	return conn
}

// permission is one verb on one resource. namespace is empty for a resource that has none.
type permission struct {
	verb      string
	resource  schema.GroupResource
	namespace string
}

func (p permission) String() string {
	if p.namespace == "" {
		return p.verb + " " + p.resource.String()
	}
	return p.verb + " " + p.resource.String() + " in " + p.namespace
}

func (d *doctor) checkPermissions(ctx context.Context, target *cluster.Target, conn *cluster.Conn) {
	if conn == nil {
		d.add("permissions", Skipped, "the cluster cannot be asked", "")
		return
	}
	if all, err := conn.May(ctx, "*", schema.GroupResource{Group: "*", Resource: "*"}, ""); all || err != nil {
		d.judge("permissions", err, "reckon may do anything in the cluster")
		return
	}

	denied, err := d.deniedPermissions(ctx, target, conn)
	if len(denied) > 0 {
		const remedy = "grant that to the kubeconfig's user, or use an administrator's kubeconfig"
		d.add("permissions", Failed, "reckon may not "+strings.Join(denied, ", "), remedy)
		return
	}
	d.judge("permissions", err, "reckon may do what the applications need")
}

func (d *doctor) deniedPermissions(
	ctx context.Context, target *cluster.Target, conn *cluster.Conn,
) (denied []string, err error) {
	var needed []permission
	// An application that does not render has a line of its own.
	_, err = d.preview.walkChildren(ctx, func(found definition, objects []*manifest.Object, _ error) error {
		if found.app == nil || d.preview.clusterOf(found.app) != target {
			return nil
		}
		for _, o := range objects {
			kind, err := conn.Kind(ctx, o.GroupVersionKind(), time.Time{})
			if err != nil {
				return err
			}
			for _, p := range permissionsFor(found.app, o, kind) {
				if !slices.Contains(needed, p) {
					needed = append(needed, p)
				}
			}
		}
		return nil
	})

	for _, p := range needed {
		allowed, err := conn.May(ctx, p.verb, p.resource, p.namespace)
		if err != nil {
			return denied, err
		}
		if !allowed {
			denied = append(denied, p.String())
		}
	}
	return denied, err
}

// permissionsFor lists what an application needs for one of its objects.
func permissionsFor(app *api.App, o *manifest.Object, kind cluster.Kind) (needed []permission) {
	if !kind.Served() {
		return nil
	}
	// Even a dry run needs to patch.
	verbs := []string{"get", "patch"}
	if app.Sync.Automated {
		verbs = []string{"get", "create", "patch", "delete"}
	}
	for _, verb := range verbs {
		p := permission{verb: verb, resource: kind.Resource.GroupResource()}
		if kind.Namespaced {
			p.namespace = cmp.Or(o.GetNamespace(), app.Namespace, "default")
		}
		needed = append(needed, p)
	}
	return needed
}
