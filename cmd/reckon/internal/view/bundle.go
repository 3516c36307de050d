package view

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/store/disk"
	"github.com/reckon-cd/reckon/store/model"
)

// shortDigestLength is how many digits of a digest Docker shows too.
const shortDigestLength = 12

func (p *Printer) digest(digest string) string {
	digits := strings.TrimPrefix(digest, "sha256:")
	if p.Format == Wide {
		return digest
	}
	return digits[:min(len(digits), shortDigestLength)]
}

// HeldImages lists the images on a node.
func (p *Printer) HeldImages(images []model.HeldImage) {
	type row = model.HeldImage
	list(p, images, []column[row]{
		{"IMAGE", always, func(i row) string { return i.Image }},
		{"DIGEST", always, func(i row) string { return p.digest(i.Digest) }},
		{"SIZE", always, func(i row) string { return disk.Size(i.Bytes) }},
		{"PLATFORMS", ifWide, func(i row) string { return strings.Join(i.Platforms, ",") }},
		{"APPLICATIONS", always, func(i row) string { return cmp.Or(p.names(i.Applications), "-") }},
		{"NOTE", ifUsed, func(i row) string { return textIf(i.Incomplete, "has lost layers; import it again") }},
	})
}

// Bundle shows what a bundle holds and needs.
func (p *Printer) Bundle(b model.BundleSummary) {
	if !p.ForPeople() {
		Data(p, []model.BundleSummary{b})
		return
	}
	p.pairs(
		"Bundle", fmt.Sprintf("%s, format %d", p.digest(b.ID), b.Format),
		"Created", p.When(b.CreatedAt),
		"Size", disk.Size(b.Bytes)+textIf(len(b.Pieces) > 1, " in "+Count(len(b.Pieces), "piece")),
		"Signature", signature(b),
		"Follows", p.predecessor(b),
		"Applications", strings.Join(b.Applications, ", "),
	)

	if len(b.Repositories)+len(b.Charts) > 0 {
		p.Line("")
	}
	for _, repo := range b.Repositories {
		p.Line("%s: %s", repo.URL, p.repoContent(repo))
	}
	for _, c := range b.Charts {
		p.Line("%s: chart %s %s%s", c.Repo, c.Name, c.Version, textIf(!c.Carried, ", from an earlier bundle"))
	}
	if len(b.Images) == 0 {
		return
	}

	p.Line("")
	type row = model.BundledImage
	isBrought := func(i row) bool { return i.Digest != "" }
	list(p, b.Images, []column[row]{
		{"IMAGE", always, func(i row) string { return i.Image }},
		{"DIGEST", ifUsed, func(i row) string { return p.digest(i.Digest) }},
		{"PLATFORMS", ifUsed, func(i row) string { return strings.Join(i.Platforms, ",") }},
		{"SIZE", ifUsed, func(i row) string { return textIf(isBrought(i), disk.Size(i.Bytes)) }},
		{"IN THIS BUNDLE", always, func(i row) string {
			return cmp.Or(textIf(i.CarriedBytes > 0, disk.Size(i.CarriedBytes)), "nothing")
		}},
	})
}

func signature(b model.BundleSummary) string {
	switch {
	case b.Untrusted != "":
		return "a node with this configuration refuses it: " + b.Untrusted
	case b.Signer != "":
		return "good, by " + b.Signer
	case b.Signed:
		return "present, and not checked, since reckon.yaml names no key to trust"
	}
	return "none"
}

func (p *Printer) predecessor(b model.BundleSummary) string {
	switch {
	case b.Follows != "":
		return fmt.Sprintf("%s (%s), which must be imported first", b.FollowsName, p.digest(b.Follows))
	case slices.ContainsFunc(b.Repositories, func(repo model.BundledRepo) bool { return len(repo.Requires) > 0 }):
		// The first release did not write down which.
		return "the bundle that has the commits it builds on"
	}
	return "no other bundle"
}

func (p *Printer) repoContent(repo model.BundledRepo) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(repo.Refs)) {
		short := strings.TrimPrefix(strings.TrimPrefix(name, "refs/heads/"), "refs/tags/")
		parts = append(parts, short+" at "+p.revision(repo.Refs[name]))
	}
	ofRefs := slices.Collect(maps.Values(repo.Refs))
	for _, commit := range repo.Commits {
		if !slices.Contains(ofRefs, commit) {
			parts = append(parts, "commit "+p.revision(commit))
		}
	}
	return withDetail(strings.Join(parts, ", "), "; builds on ", p.revisions(repo.Requires))
}
