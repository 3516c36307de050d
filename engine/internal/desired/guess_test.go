package desired

import (
	"context"
	"errors"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/inputs"
	"github.com/reckon-cd/reckon/engine/internal/source"
	"github.com/reckon-cd/reckon/test/check"
)

// refs is a repository of which only the commit of each ref can be asked for.
type refs struct {
	inputs.Git
	commits map[string]string
}

func (r refs) Resolve(_ context.Context, q source.Query) (string, error) {
	return r.commits[q.TargetRevision], nil
}

// The application that has lost some objects follows main, and has gone from commit 1 to commit 2.
// Another has answered for the branch staging, at commit 8.
func TestWhichCommitsAreComparedForABrokenApplication(t *testing.T) {
	tests := map[string]struct {
		follows  string
		commits  map[string]string
		from, to string
		err      error
	}{
		"the change's, on the same branch": {
			follows: "main", commits: map[string]string{"main": "3"}, from: "1", to: "2",
		},
		"the same under another name of it": {
			follows: "HEAD", commits: map[string]string{"main": "2", "HEAD": "2"}, from: "1", to: "2",
		},
		"only its own on another branch": {
			follows: "staging", commits: map[string]string{"main": "2", "staging": "8"}, to: "8",
		},
		"none once that branch has left the answer for it behind": {
			follows: "staging", commits: map[string]string{"main": "2", "staging": "9"}, err: errMovedOn,
		},
		"its own if it is pinned, whatever has moved": {
			follows: "5", commits: map[string]string{"main": "3", "5": "5"}, to: "5",
		},
		"none once a newer commit hides which of the two it is": {
			follows: "HEAD", commits: map[string]string{"main": "3", "HEAD": "3", "staging": "8"}, err: errMovedOn,
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			repo := check.Must(api.ParseRepoURL("https://git.example.com/shop"))(t)
			asker := api.SourceRef{RepoURL: repo, TargetRevision: "main"}
			staging := api.SourceRef{RepoURL: repo, TargetRevision: "staging"}
			change := Change{
				Sources: []api.SourceRef{asker},
				Tips:    []Tip{{Source: asker, Commit: "2"}, {Source: staging, Commit: "8"}},
				Before:  map[string]string{asker.Follows(): "1"}, After: map[string]string{asker.Follows(): "2"},
			}

			p := &Pipeline{Git: refs{commits: tt.commits}}
			from, to, err := p.commitsOf(t.Context(), api.SourceRef{RepoURL: repo, TargetRevision: tt.follows}, change)
			check.Equal(t, "the commits", []string{from, to}, []string{tt.from, tt.to})
			if !errors.Is(err, tt.err) {
				t.Errorf("the error is %v; want %v", err, tt.err)
			}
		})
	}
}
