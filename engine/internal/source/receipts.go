package source

import (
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
	// Manifest lacks what only the import needed. EarlierContent holds all its image content.
	Manifest bundle.Manifest `json:"manifest"`
}

func receiptFor(d ImportRequest) Receipt {
	m := d.Manifest
	m.EarlierContent = m.ImageContent()
	m.Parts, m.Images, m.Carried = nil, nil, nil
	m.Repositories = slices.Clone(m.Repositories)
	for i := range m.Repositories {
		m.Repositories[i].Ancestors = nil
	}
	return Receipt{ID: d.ID, Name: d.Name, Plain: d.Plain, Dropped: d.Dropped, Manifest: m}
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

// neededReceipts returns those of some receipts, oldest first, whose bundles the node still needs:
//
//   - The newest bundle, and the newest for each application, since a site may get bundles from several offices.
//   - The newest of git's own bundles for each repository, since those name no applications.
//   - The bundle that one of these follows, since an office may make every update since the same one.
//   - The newest that holds what a source is at, since its application may not have moved on.
func neededReceipts(all []Receipt, needs Needs) []Receipt {
	needed := map[string]bool{}
	served := map[string]bool{}
	positions := slices.Clone(needs.Positions)
	for i, r := range slices.Backward(all) {
		age := len(all) - 1 - i
		isNewest := age == 0
		for _, subject := range r.subjects() {
			awaited := age < awaitedFor && !slices.Contains(needs.Removed, subject)
			isWanted := r.Plain || awaited || slices.Contains(needs.Applications, subject)
			isNewest = isNewest || isWanted && !served[subject]
			served[subject] = true
		}
		if isNewest {
			needed[r.ID], needed[r.Manifest.Follows.ID] = true, true
		}
		if slices.ContainsFunc(positions, r.holds) {
			needed[r.ID] = true
			positions = slices.DeleteFunc(positions, r.holds)
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(r Receipt) bool { return !needed[r.ID] })
}

// subjects lists what a bundle is an update of: its applications or, for git's own, its repository.
func (r Receipt) subjects() []string {
	if r.Plain {
		return []string{identityOf(r.Manifest.Repositories[0])}
	}
	return r.Manifest.Applications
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
