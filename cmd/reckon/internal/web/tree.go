package web

import (
	"cmp"
	"context"
	"slices"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/view"
	"github.com/reckon-cd/reckon/store/model"
)

// treeNode is a namespace, an object, or the pod in which a cause was seen. Only an object has a Sync and a Health.
type treeNode struct {
	Kind, Name, Link string
	Sync             model.SyncStatus
	Health           model.Health
	Stale            bool
	Note             string
	Children         []treeNode
}

type resourceTree struct {
	Head  *appHead
	Roots []treeNode
}

func resourcesPage(ctx context.Context, v *nodeView) error {
	head, err := v.appHead(ctx)
	if err != nil {
		return err
	}
	var children childIndex
	if slices.ContainsFunc(head.Resources, model.Resource.IsChild) {
		if children, err = v.readChildren(ctx); err != nil {
			return err
		}
	}
	page := resourceTree{Head: head, Roots: v.tree(head.appLine, children)}
	return v.show("resources", head.title("Resources"), page)
}

// childIndex is what a tree needs in order to go on beneath a child application or a set.
type childIndex struct {
	apps map[string]appLine
	sets []model.AppSet
}

func (v *nodeView) readChildren(ctx context.Context) (c childIndex, err error) {
	lines, err := v.appLines(ctx, "")
	if err != nil {
		return c, err
	}
	c.apps = map[string]appLine{}
	for _, line := range lines {
		c.apps[line.Name] = line
	}
	c.sets, err = v.db.AppSets(ctx)
	return c, err
}

// tree groups an application's resources by namespace, with the problems first in each.
func (v *nodeView) tree(app appLine, c childIndex) (roots []treeNode) {
	resources := withFirst(app.Resources, model.Resource.HasProblem)
	slices.SortStableFunc(resources, func(a, b model.Resource) int { return cmp.Compare(a.Namespace, b.Namespace) })

	for i, r := range resources {
		node := v.resourceNode(app, r)
		if r.IsChild() {
			node.Children = v.beneathChild(r.ResourceKey, c)
		}
		if child, known := c.apps[r.Name]; known && r.IsChild() && r.IsApplication() {
			node.showChild(child)
		}
		switch {
		case r.Namespace == "":
			roots = append(roots, node)
		case i == 0 || resources[i-1].Namespace != r.Namespace:
			roots = append(roots, treeNode{Kind: "In the namespace", Name: r.Namespace, Children: []treeNode{node}})
		default:
			group := &roots[len(roots)-1]
			group.Children = append(group.Children, node)
		}
	}
	return roots
}

// showChild gives the row of a child application that application's own state. The parent's comparison says only
// whether the child's definition is that of git.
func (n *treeNode) showChild(child appLine) {
	n.Stale = n.Stale || child.Stale
	if n.Sync != model.Synced || child.Sync == model.Synced {
		return
	}
	n.Sync, n.Health, n.Note = child.Sync, child.Health, ""
	if len(child.Conditions) > 0 {
		n.Note = child.Conditions[0].Message
	}
}

func isCanary(key model.ResourceKey) bool { return key.Group == "flagger.app" && key.Kind == "Canary" }

// resourceNode returns an object with its causes beneath it.
func (v *nodeView) resourceNode(app appLine, r model.Resource) treeNode {
	node := treeNode{
		Kind: r.Kind, Name: r.Name, Link: v.objectLink(r.ResourceKey), Note: r.Message,
		Sync: r.Sync, Health: r.Health, Stale: app.Stale,
	}
	if r.Difference != model.NoDifference {
		node.Note = "It " + view.DescribeResource(r)
	}
	switch {
	case isCanary(r.ResourceKey):
		node.Link = v.link("canaries", app.Target, r.Namespace, r.Name)
	case r.IsChild() && r.IsApplication():
		node.Link = v.appLink(r.Name)
	case r.IsChild() && r.Kind == "ApplicationSet":
		node.Link = v.link("sets", r.Name)
	}

	for _, cause := range app.Causes {
		if cause.ResourceKey != r.ResourceKey {
			continue
		}
		beneath := treeNode{Kind: "Cause", Note: cause.Reason + ": " + cause.Message}
		if cause.Pod != "" {
			beneath.Kind, beneath.Name = "Pod", cause.Pod
		}
		node.Children = append(node.Children, beneath)
	}
	return node
}

// beneathChild returns the applications of a set, or the problems of a child application.
// The rest is on the child's own page, since a parent may have hundreds.
func (v *nodeView) beneathChild(key model.ResourceKey, c childIndex) (nodes []treeNode) {
	if key.IsApplication() {
		child := c.apps[key.Name]
		for _, r := range child.Resources {
			if r.HasProblem() && !child.Unobserved {
				nodes = append(nodes, v.resourceNode(child, r))
			}
		}
		return nodes
	}

	for _, set := range c.sets {
		if set.Name != key.Name || key.Kind != "ApplicationSet" {
			continue
		}
		for _, member := range set.Applications {
			if s, existed := c.apps[member.Name]; existed {
				nodes = append(nodes, treeNode{
					Kind: "Application", Name: s.Name, Link: v.appLink(s.Name),
					Sync: s.Sync, Health: s.Health, Stale: s.Stale,
				})
			}
		}
	}
	return nodes
}
