package live

import (
	"encoding/json"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

var settings = model.ResourceKey{Kind: "ConfigMap", Name: "settings"}

// entry returns one at a resource version, with one field changed by hand unless path is empty.
func entry(version, path, value string) *Entry {
	e := &Entry{}
	e.UID, e.ResourceVersion = "uid", version
	if path != "" {
		field := model.FieldDiff{Path: path, Live: json.RawMessage(value)}
		e.Open = []model.Deviation{{Type: model.DriftChanged, Manager: "kubectl", Fields: []model.FieldDiff{field}}}
	}
	return e
}

func cacheOf(stored *Entry) *Cache {
	return NewCache(map[model.ResourceKey]*model.Observed{settings: &stored.Observed})
}

func TestHowUrgentlyAChangeMustBeStored(t *testing.T) {
	tests := map[string]struct {
		stored, now *Entry
		want        Lag
	}{
		"only the version has moved":  {entry("1", "", ""), entry("2", "", ""), VersionMoved},
		"a field has drifted":         {entry("1", "", ""), entry("2", "data.a", "1"), Changed},
		"the same field, once more":   {entry("1", "data.a", "1"), entry("2", "data.a", "2"), DriftRepeated},
		"another field":               {entry("1", "data.a", "1"), entry("2", "data.b", "1"), Changed},
		"the drift has been put back": {entry("1", "data.a", "1"), entry("2", "", ""), Changed},
	}
	for name, tt := range tests {
		c := cacheOf(tt.stored)
		c.Put(settings, tt.now)
		check.Equal(t, name, c.Lag(), tt.want)
	}
}

func TestValuesThatTheStoreNeverSeesAreCounted(t *testing.T) {
	c := cacheOf(entry("1", "data.a", "1"))
	for _, value := range []string{"2", "3", "4"} {
		c.Put(settings, entry(value, "data.a", value))
	}
	unsaved := c.Unsaved(DriftRepeated)
	check.Equal(t, "values skipped", unsaved[settings].Repeats, 2)
	check.Equal(t, "the last value", unsaved[settings].Open, entry("4", "data.a", "4").Open)

	c.MarkSaved(unsaved)
	check.Equal(t, "unsaved after the write", len(c.Unsaved(VersionMoved)), 0)
	check.Equal(t, "values skipped after the write", c.Get(settings).Repeats, 0)
}

func TestACloneChangesByItself(t *testing.T) {
	c := cacheOf(entry("1", "", ""))
	clone := c.Clone()
	clone.Retain(func(model.ResourceKey) bool { return false })

	forgotten := map[model.ResourceKey]*model.Observed{settings: nil}
	check.Equal(t, "what the clone has to store", clone.Unsaved(Changed), forgotten)
	check.Equal(t, "keys of the original", c.Keys(), []model.ResourceKey{settings})
	check.Equal(t, "lag of the original", c.Lag(), saved)
}

func TestWhenAnAbsenceIsDrift(t *testing.T) {
	dropped := entry("1", "", "")
	dropped.Ended = model.Dropped
	tests := map[string]struct {
		earlier *Entry
		drifts  int
	}{
		"an object that was there":          {entry("1", "", ""), 1},
		"not one that has never been seen":  {nil, 0},
		"nor one that has never been there": {&Entry{}, 0},
		"nor one that git did not have":     {dropped, 0},
	}
	for name, tt := range tests {
		check.Equal(t, name, len(afterVanishing(tt.earlier).Open), tt.drifts)
	}
}
