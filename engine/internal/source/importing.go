package source

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/storage/memory"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/engine/internal/durable"
	"github.com/reckon-cd/reckon/engine/internal/trust"
	"github.com/reckon-cd/reckon/store/model"
)

// Delivery is a bundle whose parts have been checked.
type Delivery struct {
	bundle.Manifest
	ID    string
	Files bundle.Parts
	// Plain is set for git's own bundle. Its pack may be thin, and its refs are not peeled.
	Plain bool
	// Force lets refs go backwards. Current is where each source of this node's applications stands.
	Force   bool
	Current []Position
}

// Position is the commit at which a source was last read.
type Position struct {
	Source api.SourceRef
	Commit string
}

// Import makes a delivery the newest known, and says what it has changed. With
// an error it has changed nothing.
func (s *Sources) Import(d Delivery) (changes []string, err error) {
	im := s.imports
	im.changing.Lock()
	defer im.changing.Unlock()
	old, err := im.read()
	if err != nil {
		return nil, err
	}
	const remembered = 100
	next := &ledger{Repositories: map[string]carriedRepo{}, Charts: slices.Clone(old.Charts), Downloads: map[string]string{}}
	next.Bundles = append(slices.Clone(old.Bundles[max(0, len(old.Bundles)-remembered):]), d.ID)
	maps.Copy(next.Repositories, old.Repositories)
	maps.Copy(next.Downloads, old.Downloads)
	moves := map[string]string{}
	for i, repo := range d.Repositories {
		u, err := api.ParseRepoURL(repo.URL)
		if err != nil {
			return nil, err
		}
		in := arrival{Repository: repo, url: u, delivery: d, stage: d.Files.Path(fmt.Sprint("repository-", i)), before: old.Repositories[u.Identity()].Refs}
		if err := in.receive(s); err != nil {
			return nil, fmt.Errorf("%s: %w", u, err)
		}
		next.Repositories[u.Identity()], changes = carriedRepo{Refs: in.after}, append(changes, in.changes()...)
		packs, _ := filepath.Glob(filepath.Join(in.stage, "objects", "pack", "pack-*"))
		for _, pack := range packs {
			moves[pack] = filepath.Join(folderFor(im.dir, u.Identity()), "objects", "pack", filepath.Base(pack))
		}
	}
	blob := func(digest, what string) error {
		if _, brought := d.Parts[digest]; brought {
			moves[d.Files.Path(digest)] = im.blobs().Path(digest)
		} else if _, err := os.Stat(im.blobs().Path(digest)); err != nil {
			return missingPrerequisite(what)
		}
		return nil
	}
	for _, c := range d.Charts {
		if err = errors.Join(err, blob(c.Digest, "the chart "+c.Name+" "+c.Version)); !slices.Contains(next.Charts, c) {
			next.Charts, changes = append(next.Charts, c), append(changes, "chart "+c.Name+" "+c.Version)
		}
	}
	for address, digest := range d.Downloads {
		next.Downloads[address], err = digest, errors.Join(err, blob(digest, "a file from a URL"))
	}
	if err == nil {
		err = place(moves)
	}
	if err != nil {
		return nil, err
	}
	return changes, im.write(next)
}

func missingPrerequisite(what string) error {
	return fmt.Errorf("this node lacks %s, which the bundle builds on; import the earlier bundle first, or make a full one", what)
}

// place moves files durably. A pack's index goes first, since the pack is what readers look for.
func place(moves map[string]string) error {
	for _, from := range slices.Sorted(maps.Keys(moves)) {
		if err := errors.Join(durable.MkdirAll(filepath.Dir(moves[from]), 0o700), durable.Move(from, moves[from])); err != nil {
			return err
		}
	}
	return nil
}

// layers reads objects from the first storage that has them, and writes to the first of all.
type layers struct {
	storer.EncodedObjectStorer
	below []storer.EncodedObjectStorer
}

func (l layers) EncodedObject(kind plumbing.ObjectType, hash plumbing.Hash) (found plumbing.EncodedObject, err error) {
	for _, layer := range append([]storer.EncodedObjectStorer{l.EncodedObjectStorer}, l.below...) {
		if found, err = layer.EncodedObject(kind, hash); err == nil {
			break
		}
	}
	return found, err
}

// arrival is one repository's part of a delivery, on its way in.
type arrival struct {
	bundle.Repository
	url           api.RepoURL
	delivery      Delivery
	stage         string
	before, after map[string]bundle.Ref
	all           layers
}

// receive leaves in the stage whole packs with all that the imports lack.
func (in *arrival) receive(s *Sources) error {
	staged, loose := newStorage(osfs.New(in.stage), 0), memory.NewStorage()
	kept := newStorage(osfs.New(folderFor(s.imports.dir, in.url.Identity())), 0)
	mirror := newStorage(osfs.New(folderFor(filepath.Join(s.dir, "mirrors"), in.url.Identity())), 0)
	in.all = layers{loose, []storer.EncodedObjectStorer{staged, kept, mirror}}
	for _, commit := range in.Requires {
		if _, err := object.GetCommit(in.all, plumbing.NewHash(commit)); err != nil {
			return missingPrerequisite("the commit " + commit)
		}
	}
	if err := in.unpack(staged); err != nil {
		return fmt.Errorf("its git objects are unreadable (%w); make the bundle again", err)
	}
	// What only the mirror has is copied too, since that is disposable.
	walk := newObjectWalk(in.all)
	for _, start := range in.starts() {
		if err := walk.add(plumbing.NewHash(start)); err != nil {
			return missingPrerequisite("some files of " + start)
		}
	}
	more := slices.Collect(maps.Keys(loose.Objects))
	for _, hash := range walk.found {
		if loose.HasEncodedObject(hash) != nil && staged.HasEncodedObject(hash) != nil && kept.HasEncodedObject(hash) != nil {
			more = append(more, hash)
		}
	}
	if len(more) > 0 {
		pack, err := staged.PackfileWriter()
		if err != nil {
			return err
		}
		if err := errors.Join(writePack(pack, in.all, more), pack.Close()); err != nil {
			return err
		}
	}
	return in.moveRefs(s.trusted())
}

func (in *arrival) starts() []string {
	starts := slices.Clone(in.Commits)
	for _, ref := range in.Refs {
		starts = append(starts, ref.Object)
	}
	return starts
}

func (in *arrival) unpack(staged storer.PackfileWriter) error {
	if in.Pack == "" {
		return nil
	}
	file, err := os.Open(in.delivery.Files.Path(in.Pack))
	if err != nil {
		return err
	}
	defer file.Close()
	if err := checkPack(file); err != nil {
		return err
	}
	if !in.delivery.Plain || len(in.Requires) == 0 {
		return packfile.WritePackfileToObjectStorage(staged, file)
	}
	parser, err := packfile.NewParserWithStorage(packfile.NewScanner(file), in.all)
	if err == nil {
		_, err = parser.Parse()
	}
	return err
}

// moveRefs works out the refs after the import, and refuses one that would go backwards.
func (in *arrival) moveRefs(keys trust.Keys) error {
	arriving := map[string]bundle.Ref{}
	for name, ref := range in.Refs {
		commit, err := peelIn(in.all, plumbing.NewHash(ref.Object))
		if err == nil {
			arriving[name] = bundle.Ref{Object: ref.Object, Commit: commit.Hash.String()}
		}
	}
	if in.delivery.Plain {
		followHead(arriving, in.before)
		if err := in.dropUnsigned(arriving, keys); err != nil {
			return err
		}
	}
	in.after = maps.Clone(arriving)
	if in.delivery.Force && !in.delivery.Plain {
		return nil
	}
	for name, ref := range in.before {
		if _, moves := arriving[name]; !moves {
			in.after[name] = ref
		} else if err := in.forwards(name, ref.Commit, arriving[name].Commit); err != nil {
			return err
		}
	}
	for _, at := range in.delivery.Current {
		name, t, err := refsFrom(arriving).pick(at.Source.TargetRevision, at.Source.TagPrefix)
		if err == nil && at.Source.RepoURL.Identity() == in.url.Identity() && !strings.HasPrefix(name, tags) {
			if err := in.forwards(name, at.Commit, t.commit.String()); err != nil {
				return err
			}
		}
	}
	return nil
}

// dropUnsigned stands in for the signature that git's own bundle lacks. An unsigned
// ref that an application follows refuses it whole.
func (in *arrival) dropUnsigned(arriving map[string]bundle.Ref, keys trust.Keys) (err error) {
	all := refsFrom(arriving)
	for _, name := range slices.Sorted(maps.Keys(arriving)) {
		kind, raw := rawIn(in.all, plumbing.NewHash(arriving[name].Object))
		unsigned := checkSignature(keys, name, plumbing.NewHash(arriving[name].Object), kind, raw)
		if len(keys) == 0 || unsigned == nil {
			continue
		}
		if delete(arriving, name); len(arriving) == 0 || slices.ContainsFunc(in.delivery.Current, func(at Position) bool {
			followed, _, _ := all.pick(at.Source.TargetRevision, at.Source.TagPrefix)
			return followed == name && at.Source.RepoURL.Identity() == in.url.Identity()
		}) {
			return unsigned
		}
	}
	return nil
}

// rawIn returns nothing for an object that cannot be read.
func rawIn(all layers, hash plumbing.Hash) (plumbing.ObjectType, []byte) {
	found, err := all.EncodedObject(plumbing.AnyObject, hash)
	if err != nil {
		return plumbing.InvalidObject, nil
	}
	content, err := found.Reader()
	if err != nil {
		return plumbing.InvalidObject, nil
	}
	defer content.Close()
	raw, _ := io.ReadAll(content)
	return found.Type(), raw
}

func (in *arrival) forwards(name, from, to string) error {
	if in.delivery.Force || from == to || slices.Contains(in.Ancestors[to], from) ||
		in.delivery.Plain && slices.Contains(ancestors(in.all, plumbing.NewHash(to), nil, math.MaxInt), from) {
		return nil
	}
	// A list that was cut short cannot tell, so the commits' own times must.
	old, oldErr := object.GetCommit(in.all, plumbing.NewHash(from))
	now, err := object.GetCommit(in.all, plumbing.NewHash(to))
	if oldErr == nil && err == nil && len(in.Ancestors[to]) >= mostAncestors && now.Committer.When.After(old.Committer.When) {
		return nil
	}
	return fmt.Errorf("%s would go backwards, from %s to %s, which does not descend from it; if that is meant, import with --force",
		strings.TrimPrefix(name, heads), model.ShortSHA(from), model.ShortSHA(to))
}

// followHead moves HEAD with its branch, since git's bundle often names only that.
func followHead(arriving, before map[string]bundle.Ref) {
	var branches, followed []string
	for _, name := range slices.Sorted(maps.Keys(arriving)) {
		if strings.HasPrefix(name, heads) {
			branches = append(branches, name)
		}
	}
	for _, name := range slices.Concat([]string{heads + "main", heads + "master"}, slices.Sorted(maps.Keys(before))) {
		if _, known := before["HEAD"]; strings.HasPrefix(name, heads) && before[name] == before["HEAD"] && (known || arriving[name] != before[name]) {
			followed = append(followed, name)
		}
	}
	_, hasHead := arriving["HEAD"]
	switch {
	case hasHead:
	case len(followed) > 0 && arriving[followed[0]].Commit != "":
		arriving["HEAD"] = arriving[followed[0]]
	case len(branches) == 1 && before["HEAD"].Commit == "":
		arriving["HEAD"] = arriving[branches[0]]
	}
}

func (in *arrival) changes() (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(in.after)) {
		if in.after[name] != in.before[name] {
			short := strings.TrimPrefix(strings.TrimPrefix(name, heads), tags)
			lines = append(lines, fmt.Sprintf("%s %s at %s", in.url, short, model.ShortSHA(in.after[name].Commit)))
		}
	}
	return lines
}
