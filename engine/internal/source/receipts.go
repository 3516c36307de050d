package source

import (
	"maps"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/bundle"
)

// Receipt is what the node remembers of a bundle that it has imported. The collector spares all that a receipt lists.
type Receipt struct {
	ID string `json:"id"`
	// Name is what the bundle's file was called.
	Name string `json:"name"`
	// Plain is set for git's own bundle, and Dropped for one that came through the drop folder.
	Plain   bool `json:"plain,omitempty"`
	Dropped bool `json:"dropped,omitempty"`
	// Manifest lacks what only the import needed. In place of its images there is ImageContent.
	Manifest     bundle.Manifest  `json:"manifest"`
	ImageContent map[string]int64 `json:"imageContent,omitempty"`
}

func receiptFor(d ImportRequest) Receipt {
	m := d.Manifest
	m.Parts, m.Images, m.Carried, m.EarlierContent = nil, nil, nil, nil
	m.Repositories = slices.Clone(m.Repositories)
	for i := range m.Repositories {
		m.Repositories[i].Ancestors = nil
	}
	return Receipt{
		ID: d.ID, Name: d.Name, Plain: d.Plain, Dropped: d.Dropped, Manifest: m, ImageContent: d.ImageContent(),
	}
}

// holds reports whether the bundle brought the commit or the chart that a source is at.
func (r Receipt) holds(at Position) bool {
	identity := at.Source.RepoURL.Identity()
	if at.Source.Chart != "" {
		return slices.ContainsFunc(r.Manifest.Charts, at.isChart)
	}
	return slices.ContainsFunc(r.Manifest.Repositories, func(repo bundle.Repository) bool {
		return identityOf(repo) == identity && slices.Contains(r.tips(repo), at.Revision)
	})
}

// tips lists the commits that the bundle was made for, and the tags that lead to them.
func (r Receipt) tips(repo bundle.Repository) []string {
	tips := slices.Clone(repo.Commits)
	for _, ref := range repo.Refs {
		tips = append(tips, ref.Object)
	}
	return tips
}

func (at Position) isChart(c bundle.Chart) bool {
	return c.Repo == at.Source.RepoURL.Identity() && c.Name == at.Source.Chart && c.Version == at.Revision
}

// identityOf returns "" for an address that does not parse, which no import has accepted.
func identityOf(repo bundle.Repository) string {
	u, err := api.ParseRepoURL(repo.URL)
	if err != nil {
		return ""
	}
	return u.Identity()
}

// awaitedFor is for how many imports a bundle is kept for an application that the node has never run.
// Its definition may be about to be written.
const awaitedFor = 5

// neededReceipts returns those of some receipts, oldest first, whose bundles the node still needs.
func neededReceipts(all []Receipt, needs Needs) []Receipt {
	needed := map[string]bool{}
	for _, r := range slices.Concat(all[len(all)-1:], lastForEachApplication(all, needs), lastGitBundles(all)) {
		// An office may make every update since the same bundle.
		needed[r.ID], needed[r.Manifest.Follows.ID] = true, true
	}
	// An application may not have moved on with the bundles.
	for _, at := range needs.Positions {
		if i := lastIndex(all, func(r Receipt) bool { return r.holds(at) }); i >= 0 {
			needed[all[i].ID] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(r Receipt) bool { return !needed[r.ID] })
}

// lastForEachApplication is for a site that gets bundles from several offices.
func lastForEachApplication(all []Receipt, needs Needs) (last []Receipt) {
	apps := slices.Clone(needs.Applications)
	for _, r := range all[max(0, len(all)-awaitedFor):] {
		for _, app := range r.Manifest.Applications {
			if !slices.Contains(needs.Removed, app) && !slices.Contains(apps, app) {
				apps = append(apps, app)
			}
		}
	}
	for _, app := range apps {
		if i := lastIndex(all, func(r Receipt) bool { return slices.Contains(r.Manifest.Applications, app) }); i >= 0 {
			last = append(last, all[i])
		}
	}
	return last
}

// lastGitBundles returns the last of git's own bundles for each repository. Such a bundle
// does not say which applications it is for, so it is kept until the next one for its repository comes.
func lastGitBundles(all []Receipt) []Receipt {
	last := map[string]Receipt{}
	for _, r := range all {
		if r.Plain {
			last[identityOf(r.Manifest.Repositories[0])] = r
		}
	}
	return slices.Collect(maps.Values(last))
}

// lastIndex returns the position of the last receipt that passes a test, or -1.
func lastIndex(all []Receipt, test func(Receipt) bool) int {
	for i, r := range slices.Backward(all) {
		if test(r) {
			return i
		}
	}
	return -1
}

// Receipts lists those of the bundles that are kept, in the order of their import.
func (s *Sources) Receipts() ([]Receipt, error) {
	l, err := s.imports.read()
	if err != nil {
		return nil, err
	}
	return l.Receipts, nil
}

// BundledConfig returns the objects for conf.d that a kept bundle has brought.
func (s *Sources) BundledConfig(r Receipt) ([]byte, error) {
	return s.imports.readBlob(r.Manifest.Config)
}
