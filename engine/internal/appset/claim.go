package appset

import (
	"context"
	"path"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/children"
	"github.com/reckon-cd/reckon/engine/internal/claims"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// Claims makes the claims of one set, under one configuration. A set wants no
// object itself, but a commit may give it a child that does.
type Claims struct {
	Config    *Config
	Generator *Generator
	Children  *children.Store
	Preview   claims.Previewer
}

// Claimant returns the set as a claimant.
func (c Claims) Claimant() *claims.Claimant {
	folders := c.Config.gitFolders()
	return &claims.Claimant{
		ID: c.Config.ID(), Parent: c.Config.Parent, Digest: c.Config.Digest,
		Sources: folders, Removed: c.Config.Removal != nil,
		Ask: func(ctx context.Context, asked time.Time) claims.Claim {
			// Only the plugins themselves can say whether their answer has changed.
			req := schedule.Request{Level: model.Latest, At: asked, Hard: c.Config.pluginInterval() > 0}
			return c.claim(c.Generator.Generate(ctx, c.Config, req), asked)
		},
		Guess: func(ctx context.Context, change desired.Change) desired.Guess {
			return c.Generator.pipeline.GuessGenerated(ctx, folders, change)
		},
	}
}

func (c Claims) claim(g Generation, asked time.Time) claims.Claim {
	claim := claims.Claim{AskedAt: asked, Sequence: g.sequence, Err: g.Err}
	if g.Err != nil {
		return claim
	}
	claim.Revisions = g.revisions()
	if c.Config.pluginInterval() > 0 {
		claim.Volatile = true
		if g.madeAt.Before(asked) {
			claim.AskedAt = g.madeAt
		}
	}

	for _, w := range g.Wanted {
		if w.App == nil {
			continue
		}
		stored, _ := c.Children.Get(w.Name())
		definition, err := c.Config.definitionOf(w, stored)
		if err != nil {
			return claims.Claim{AskedAt: asked, Sequence: g.sequence, Err: err}
		}
		claim.Children = append(claim.Children, claims.Child{
			ID: w.Name(), Digest: c.Children.Digest(children.Child{Object: definition}),
			Preview: func() (*claims.Claimant, error) { return c.Preview(w.Name(), definition, c.Config.Lineage), nil },
		})
	}
	return claim
}

// gitFolders lists the folders that the git generators read. One whose address is a template cannot be listed.
func (c *Config) gitFolders() (folders []api.SourceRef) {
	argocd.Each(c.Spec.Generators, func(g argocd.Generator) {
		if g.Git == nil {
			return
		}
		repo, err := api.ParseRepoURL(g.Git.RepoURL)
		if err != nil {
			return
		}
		for _, rules := range [][]argocd.PathRule{g.Git.Directories, g.Git.Files} {
			for _, rule := range rules {
				if !rule.Exclude {
					folder := api.SourceRef{RepoURL: repo, TargetRevision: g.Git.Revision, Path: fixedFolder(rule.Path)}
					folders = append(folders, folder)
				}
			}
		}
	})
	return folders
}

// fixedFolder is the deepest folder that holds all that a glob can match.
func fixedFolder(glob string) string {
	if i := strings.IndexAny(glob, "*?[{"); i >= 0 {
		glob = glob[:i]
	}
	return path.Dir(glob)
}
