package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func key(kind, name string) model.ResourceKey { return model.ResourceKey{Kind: kind, Name: name} }

func words(d Decision) string {
	text := string(d.Trigger)
	for _, step := range d.Steps {
		text += fmt.Sprint(" ", step.Action, ":", step.Name)
	}
	if d.Wake > 0 {
		text += fmt.Sprint(" wake:", d.Wake)
	}
	return strings.TrimSpace(text)
}

func TestDecide(t *testing.T) {
	all, neither := Policy{true, true, true}, Policy{Automated: true}
	fine := Object{Key: key("ConfigMap", "fine"), Owned: true, Adopted: true}
	edited := Object{Key: key("ConfigMap", "edited"), Owned: true, Adopted: true, Differs: true}
	deleted := Object{Key: key("ConfigMap", "deleted"), Owned: true, Absent: true}
	foreign := Object{Key: key("ConfigMap", "foreign")}
	failed := Object{Key: key("ConfigMap", "failed"), Owned: true, Differs: true, Failed: true}
	fought := Object{Key: key("ConfigMap", "fought"), Owned: true, Differs: true, HealIn: time.Minute}
	old := []Extra{{Key: key("ConfigMap", "old")}}
	hooks := []Hook{{Key: key("Job", "migrate"), Stage: model.PreSync}}
	of := func(objects ...Object) []Object { return objects }

	tests := map[string]struct {
		facts Facts
		want  string
	}{
		"without automation nothing happens":      {Facts{New: true, Objects: of(edited), Prunable: old}, ""},
		"a match needs nothing":                   {Facts{Policy: all, Objects: of(fine)}, ""},
		"a new revision applies what changed":     {Facts{Policy: all, New: true, Objects: of(fine, edited), Prunable: old}, "auto prune:old update:edited"},
		"hooks run around a change":               {Facts{Policy: all, New: true, Objects: of(edited), Hooks: hooks}, "auto hook:migrate update:edited"},
		"but not around an adoption":              {Facts{Policy: all, New: true, Objects: of(foreign), Hooks: hooks}, "auto adopt:foreign"},
		"nor around a heal":                       {Facts{Policy: all, Objects: of(edited), Hooks: hooks}, "self-heal update:edited"},
		"hooks that failed run again":             {Facts{Policy: all, Unfinished: true, Objects: of(fine), Hooks: hooks, HooksOwed: true}, "auto hook:migrate"},
		"a new revision adopts what matches":      {Facts{Policy: all, New: true, Objects: of(foreign)}, "auto adopt:foreign"},
		"drift is healed":                         {Facts{Policy: all, Objects: of(fine, edited, deleted)}, "self-heal create:deleted update:edited"},
		"drift stays without selfHeal":            {Facts{Policy: neither, Objects: of(edited, deleted)}, ""},
		"leftovers stay without prune":            {Facts{Policy: neither, New: true, Prunable: old}, "auto"},
		"doubt forbids pruning, but not healing":  {Facts{Policy: all, Doubtful: true, Objects: of(edited), Prunable: old}, "self-heal update:edited"},
		"an unknown object is not healed":         {Facts{Policy: all, Objects: of(Object{Owned: true, Unknown: true})}, ""},
		"another application's object is left":    {Facts{Policy: all, Objects: of(Object{Differs: true, Contested: true})}, ""},
		"an unfinished sync is taken up again":    {Facts{Policy: neither, Unfinished: true, Objects: of(failed)}, "auto update:failed"},
		"a failure waits, and the rest is healed": {Facts{Policy: all, Unfinished: true, Failing: true, RetryIn: time.Second, Objects: of(failed, edited), Prunable: old}, "self-heal update:edited wake:1s"},
		"after the last retry nothing is planned": {Facts{Policy: all, Unfinished: true, Failing: true, GaveUp: true, Objects: of(failed)}, ""},
		"a newer revision beats back-off":         {Facts{Policy: all, New: true, Failing: true, GaveUp: true, Objects: of(failed)}, "auto update:failed"},
		"drift that keeps coming back is put off": {Facts{Policy: all, Objects: of(fought)}, "wake:1m0s"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) { check.Equal(t, "decision", words(Decide(tt.facts)), tt.want) })
	}
}

func TestWaves(t *testing.T) {
	create := func(kind string, wave int) Object { return Object{Key: key(kind, kind), Wave: wave, Absent: true} }
	prune := func(kind string, wave int) Extra { return Extra{Key: key(kind, kind), Wave: wave} }
	unchanged := Object{Key: key("StatefulSet", "db"), Wave: -1, Adopted: true}
	definition := create("CustomResourceDefinition", 5)
	definition.Defines.Kind = "Valve"
	tests := map[string]struct {
		objects []Object
		prune   []Extra
		hooks   []Hook
		want    string
	}{
		"kinds go in order, after the prunes, which go in reverse": {
			objects: []Object{create("Valve", 0), create("Deployment", 0), create("ConfigMap", 0)}, prune: []Extra{prune("Secret", 0), prune("Service", 0)},
			want: "prune:Service prune:Secret create:ConfigMap create:Deployment create:Valve",
		},
		"each wave but the last is waited for": {objects: []Object{create("Pod", 2), create("Job", 1)}, want: "create:Job wait create:Pod"},
		"an unchanged object gates its wave":   {objects: []Object{unchanged, create("Pod", 0)}, want: "wait create:Pod"},
		"an adoption waits for nothing":        {objects: []Object{unchanged, {Key: key("Pod", "Pod")}}, want: "adopt:Pod"},
		"prune waves are mirrored": {
			prune: []Extra{prune("A", 0), prune("B", 1), prune("C", 5)}, want: "prune:C wait prune:B wait prune:A",
		},
		"PruneLast follows all": {objects: []Object{create("Pod", 3)}, prune: []Extra{{Key: key("A", "A"), Last: true}}, want: "create:Pod wait prune:A"},
		"hooks are waited for, even last": {
			objects: []Object{create("Pod", -9)}, hooks: []Hook{{key("Job", "after"), model.PostSync, -1}, {key("Job", "before"), model.PreSync, 9}},
			want: "hook:before wait create:Pod wait hook:after wait",
		},
		"a namespace and a definition go with their first user": {
			objects: []Object{create("Namespace", 5), definition, create("Valve", 1)},
			hooks:   []Hook{{Key: model.ResourceKey{Kind: "Job", Namespace: "Namespace", Name: "before"}, Stage: model.PreSync}},
			want:    "create:Namespace hook:before wait create:CustomResourceDefinition create:Valve",
		},
	}
	for name, tt := range tests {
		var got []string
		steps := Steps(tt.objects, tt.prune, tt.hooks)
		for _, wave := range Waves(steps, tt.objects) {
			for _, i := range slices.Concat(wave.Tiers...) {
				got = append(got, words(Decision{Steps: steps[i : i+1]}))
			}
			if wave.Gated {
				got = append(got, "wait")
			}
		}
		check.Equal(t, name, strings.Join(got, " "), tt.want)
	}
}

func TestHeld(t *testing.T) {
	tests := map[string]struct {
		pruned, had, wanted int
		want                bool
	}{
		"the only object":            {1, 1, 0, true},
		"the only object, renamed":   {1, 1, 1, false},
		"all, replaced by others":    {2, 2, 2, true},
		"most, but under five":       {4, 5, 1, false},
		"five that are over half":    {5, 9, 4, true},
		"five that are exactly half": {5, 10, 5, false},
		"five renamed":               {5, 5, 5, true},
		"nothing":                    {0, 0, 0, false},
	}
	for name, tt := range tests {
		check.Equal(t, name, Held(tt.pruned, tt.had, tt.wanted), tt.want)
	}
}

func TestKeep(t *testing.T) {
	tests := map[string]struct {
		kind, own, application string
		consent                Consent
		kept                   bool
	}{
		"an ordinary object goes":                     {"ConfigMap", "", "", Unattended, false},
		"Prune=false beats force":                     {"ConfigMap", "false", "", Forced, true},
		"the object's option beats the application's": {"ConfigMap", "true", "false", Unattended, false},
		"confirm waits for an operator":               {"ConfigMap", "", "confirm", Unattended, true},
		"confirm yields to one":                       {"ConfigMap", "confirm", "", Asked, false},
		"a namespace needs force":                     {"Namespace", "", "", Asked, true},
		"or its own mark":                             {"Namespace", "true", "", Unattended, false},
		"but not the application's":                   {"PersistentVolume", "", "true", Asked, true},
		"a claim yields to force":                     {"PersistentVolumeClaim", "", "", Forced, false},
	}
	for name, tt := range tests {
		check.Equal(t, name, Keep(key(tt.kind, "x"), tt.own, tt.application, tt.consent) != "", tt.kept)
	}
}

func TestBackoffGrowsToItsCap(t *testing.T) {
	for failures, want := range map[int]time.Duration{1: 5 * time.Second, 3: 20 * time.Second, 7: 3 * time.Minute, 100000: 3 * time.Minute} {
		check.Equal(t, fmt.Sprint("wait after ", failures), Backoff{}.After(failures), want)
	}
	for streak, want := range map[int]time.Duration{4: 0, 5: 2 * time.Second, 6: 6 * time.Second, 50: 5 * time.Minute} {
		check.Equal(t, fmt.Sprint("pause after heal ", streak), HealPause(streak), want)
	}
	check.Equal(t, "streaks", []int{NextStreak(6, time.Minute), NextStreak(6, time.Hour)}, []int{7, 1})
}
