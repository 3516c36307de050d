package model

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// Verdict is the API server's answer to a dry run.
type Verdict struct {
	Fields []FieldDiff `json:"fields,omitempty"`
	// Rejection is why the server refused the object.
	Rejection string `json:"rejection,omitempty"`
	// Transient marks a rejection that may lift by itself, such as a webhook's outage.
	Transient bool `json:"passing,omitempty"`
	// NeedsTakeover is set if an apply alone would leave fields behind that are to go.
	NeedsTakeover bool `json:"needsTakeover,omitempty"`
}

// Matches reports whether an apply would change nothing.
func (v Verdict) Matches() bool { return len(v.Fields) == 0 && v.Rejection == "" }

// Verdicts holds the verdicts on one live object, in the order of their hashes. It is stored as a JSON object, but is
// no map: most live objects have one verdict, and a map of one takes ten times the memory. It is never changed.
type Verdicts []HashedVerdict

// HashedVerdict is the verdict for the desired object that has some hash.
type HashedVerdict struct {
	Hash string
	Verdict
}

// For returns the verdict for a desired object, if there is one.
func (v Verdicts) For(hash string) (verdict Verdict, judged bool) {
	i, judged := v.search(hash)
	if !judged {
		return Verdict{}, false
	}
	return v[i].Verdict, true
}

// With returns a copy that has a new verdict for a desired object.
func (v Verdicts) With(hash string, verdict Verdict) Verdicts {
	before, judged := v.search(hash)
	after := before
	if judged {
		after++
	}
	return slices.Concat(v[:before], Verdicts{{Hash: hash, Verdict: verdict}}, v[after:])
}

func (v Verdicts) search(hash string) (int, bool) {
	byHash := func(h HashedVerdict, hash string) int { return strings.Compare(h.Hash, hash) }
	return slices.BinarySearchFunc(v, hash, byHash)
}

// MarshalJSON writes an object whose keys are the hashes.
func (v Verdicts) MarshalJSON() ([]byte, error) {
	byHash := make(map[string]Verdict, len(v))
	for _, h := range v {
		byHash[h.Hash] = h.Verdict
	}
	return json.Marshal(byHash)
}

// UnmarshalJSON reads what MarshalJSON writes.
func (v *Verdicts) UnmarshalJSON(data []byte) error {
	var byHash map[string]Verdict
	err := json.Unmarshal(data, &byHash)
	*v = nil
	for _, hash := range slices.Sorted(maps.Keys(byHash)) {
		*v = append(*v, HashedVerdict{Hash: hash, Verdict: byHash[hash]})
	}
	return err
}
