// Package children keeps the objects that reckon runs itself: the Applications, ApplicationSets,
// Canaries and Flux objects that an application renders or a set generates.
//
// The Store holds their definitions where a cluster would: durably, and apart from
// git. The Board is where parents and children see each other's status.
package children

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/engine/internal/config/flux"
	"github.com/reckon-cd/reckon/engine/internal/durable"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
)

// Child is one stored definition. Its JSON keys are those of the file.
type Child struct {
	// ID is what api.ChildID gives.
	ID     string `json:"Name"`
	UID    string
	Object json.RawMessage
	// Proven is the last Object under which a Canary has run. It stands in while Object has a mistake.
	Proven  json.RawMessage `json:",omitempty"`
	Lineage api.Lineage
	// Removal is set from its prune until its objects have been deleted.
	Removal *api.Removal `json:"Leaving"`
	// Staged is set for a child of a rollout, and Orphan for one that its set has left behind.
	Staged, Orphan bool
}

// IsSet reports whether the child is an ApplicationSet.
func (c Child) IsSet() bool { return strings.HasPrefix(c.ID, api.SetPrefix) }

// IsSource reports whether the child is one of Flux's sources, whose ids are KIND/NAME.
// That of an application has no slash, and that of a Canary has three.
func (c Child) IsSource() bool { return !c.IsSet() && strings.Count(c.ID, "/") == 1 }

// OfSet reports whether a set has generated the child.
func (c Child) OfSet() bool { return strings.HasPrefix(c.Lineage.Parent, api.SetPrefix) }

// Cascades reports whether the child takes what it has made with it when it is pruned.
func (c Child) Cascades() bool {
	return c.IsSet() || strings.HasPrefix(c.ID, "Canary/") || argocd.Cascades(c.Object) || flux.Cascades(c.Object)
}

// IDs lists the ids of children.
func IDs(children []Child) (ids []string) {
	for _, child := range children {
		ids = append(ids, child.ID)
	}
	return ids
}

// Store holds the children, encrypted, since values may be written into them. It is safe for concurrent use.
type Store struct {
	dir     string
	key     *secrets.Key
	changed func()
	damaged []Damage

	// writing keeps the file of a child and its entry in step.
	writing sync.Mutex
	mu      sync.Mutex
	all     map[string]Child
	// canaryFields is worked out from all when it is needed.
	canaryFields map[targetObject]CanaryFields
}

// Open reads the children in dir, and calls changed, which must not block, after each
// later change. A child whose file is damaged is left for its parent to make again; see Damaged.
func Open(dir string, key *secrets.Key, changed func()) (*Store, error) {
	if err := durable.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}

	s := &Store{dir: dir, key: key, changed: changed, all: map[string]Child{}}
	for _, file := range files {
		if strings.HasPrefix(file.Name(), ".") {
			// A crash has left it half written.
			continue
		}
		sealed, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if err != nil {
			return nil, err
		}
		child, err := s.decode(file.Name(), sealed)
		if err != nil {
			s.damaged = append(s.damaged, Damage{File: file.Name(), Err: err})
			continue
		}
		s.all[child.ID] = child
	}
	return s, nil
}

// Damage is a child's file that cannot be read. The file's name is the child's id, escaped.
type Damage struct {
	File string
	Err  error
}

// Damaged lists the files that Open has left out.
func (s *Store) Damaged() []Damage { return s.damaged }

func (s *Store) decode(file string, sealed []byte) (child Child, err error) {
	data, err := s.key.Open(sealed)
	if err != nil {
		return child, err
	}
	if err := json.Unmarshal(data, &child); err != nil {
		return child, err
	}
	if url.PathEscape(child.ID) != file {
		return child, errors.New("it holds another child")
	}
	return child, nil
}

// Digest identifies a child's definition.
func (s *Store) Digest(child Child) string { return s.key.Hash(child.Object) }

// Get returns the child with an id.
func (s *Store) Get(id string) (Child, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	child, ok := s.all[id]
	return child, ok
}

// All returns the children, each after its parent.
func (s *Store) All() []Child {
	s.mu.Lock()
	all := slices.Collect(maps.Values(s.all))
	s.mu.Unlock()

	depths := make(map[string]int, len(all))
	for _, child := range all {
		depths[child.ID] = len(s.Ancestors(child.ID))
	}
	slices.SortFunc(all, func(a, b Child) int { return cmp.Or(depths[a.ID]-depths[b.ID], cmp.Compare(a.ID, b.ID)) })
	return all
}

// Of returns a parent's children in the order of their ids.
func (s *Store) Of(parent string) (children []Child) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, child := range s.all {
		if child.Lineage.Parent == parent {
			children = append(children, child)
		}
	}
	slices.SortFunc(children, func(a, b Child) int { return cmp.Compare(a.ID, b.ID) })
	return children
}

// Ancestors lists a child's parent, and that one's, and so on.
func (s *Store) Ancestors(id string) (ids []string) {
	for {
		child, isChild := s.Get(id)
		id = child.Lineage.Parent
		if !isChild || slices.Contains(ids, id) {
			return ids
		}
		ids = append(ids, id)
	}
}

// Put stores a child.
func (s *Store) Put(child Child) error {
	return s.change(child.ID, func(stored *Child) *Child {
		if stored != nil {
			child.Proven = stored.Proven
		}
		return &child
	})
}

// Prune begins the removal of a child, or forgets at once one that takes nothing with it.
func (s *Store) Prune(id string, removal api.Removal) error {
	return s.change(id, func(stored *Child) *Child {
		if stored == nil || !stored.Cascades() {
			return nil
		}
		pruned := *stored
		pruned.Removal = &removal
		return &pruned
	})
}

// EndRemoval forgets a child that has been pruned, unless it has been brought back since.
func (s *Store) EndRemoval(id string) error {
	return s.change(id, func(stored *Child) *Child {
		if stored != nil && stored.Removal == nil {
			return stored
		}
		return nil
	})
}

// Delete forgets a child.
func (s *Store) Delete(id string) error { return s.change(id, func(*Child) *Child { return nil }) }

// MarkLastGood notes that a Canary has run under its definition, unless that has been replaced since.
func (s *Store) MarkLastGood(id, digest string) error {
	return s.change(id, func(stored *Child) *Child {
		if stored == nil || bytes.Equal(stored.Proven, stored.Object) || s.Digest(*stored) != digest {
			return stored
		}
		proven := *stored
		proven.Proven = proven.Object
		return &proven
	})
}

// change replaces a child, on disk first, by what edit makes of it. nil stands for
// no child, and edit returns its argument to change nothing.
func (s *Store) change(id string, edit func(stored *Child) *Child) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	var stored *Child
	if child, exists := s.Get(id); exists {
		stored = &child
	}
	next := edit(stored)
	if next == stored {
		return nil
	}
	if err := s.write(id, next); err != nil {
		return err
	}

	s.mu.Lock()
	if next == nil {
		delete(s.all, id)
	} else {
		s.all[id] = *next
	}
	s.canaryFields = nil
	s.mu.Unlock()
	s.changed()
	return nil
}

func (s *Store) write(id string, child *Child) error {
	file := filepath.Join(s.dir, url.PathEscape(id))
	if child == nil {
		return errors.Join(os.RemoveAll(file), durable.SyncDir(s.dir))
	}
	data, err := json.Marshal(child)
	if err != nil {
		return err
	}
	return s.key.WriteFile(file, data)
}
