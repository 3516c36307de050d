package bundle

import "github.com/reckon-cd/reckon/store/model"

// Summary says what the manifest does. It knows nothing of the bundle's files, or of who has signed it.
func (r *Reader) Summary() model.BundleSummary {
	s := model.BundleSummary{
		ID: r.ID, Format: r.Format, CreatedAt: r.CreatedAt, Signed: len(r.signature) > 0,
		Follows: r.Follows.ID, FollowsName: r.Follows.Name, Applications: orEmpty(r.Applications),
		Repositories: []model.BundledRepo{}, Charts: []model.BundledChart{}, Images: r.summarizeImages(),
	}
	for _, repo := range r.Repositories {
		refs := map[string]string{}
		for name, ref := range repo.Refs {
			refs[name] = ref.Commit
		}
		s.Repositories = append(s.Repositories, model.BundledRepo{
			URL: repo.URL, Refs: refs, Commits: orEmpty(repo.Commits), Requires: orEmpty(repo.Requires),
		})
	}
	for _, c := range r.Charts {
		_, carried := r.Parts[c.Digest]
		chart := model.BundledChart{Repo: c.Repo, Name: c.Name, Version: c.Version, Carried: carried}
		s.Charts = append(s.Charts, chart)
	}
	return s
}

func (m Manifest) summarizeImages() []model.BundledImage {
	all := []model.BundledImage{}
	for _, image := range m.Carried {
		summary := model.BundledImage{HeldImage: image.Summary()}
		for digest := range image.Content {
			summary.CarriedBytes += m.Parts[digest]
		}
		all = append(all, summary)
	}
	if len(m.Carried) > 0 {
		return all
	}
	for _, name := range m.Images {
		named := model.HeldImage{Image: name, Applications: []string{}, Platforms: []string{}}
		all = append(all, model.BundledImage{HeldImage: named})
	}
	return all
}

// Summary describes the image for a listing.
func (i Image) Summary() model.HeldImage {
	return model.HeldImage{
		Image: i.Name, Digest: "sha256:" + i.Digest, Bytes: Total(i.Content),
		Applications: orEmpty(i.Applications), Platforms: orEmpty(i.Platforms),
	}
}

// orEmpty makes a list [] in JSON, and never null.
func orEmpty(list []string) []string { return append([]string{}, list...) }
