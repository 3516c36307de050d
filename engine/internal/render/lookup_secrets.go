package render

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
)

// concealLookedUp marks the fields that come from a lookup. It finds them by rendering again with every looked-up
// value changed, so it follows a value through any function, and leaves alone a field that is equal to one by chance.
// Generated values differ too, and are what a later lookup will return.
func (j *jobRun) concealLookedUp(ctx context.Context) error {
	if !j.hasAskedLookup() {
		return nil
	}
	values := lookedUpValues(j.rec.lookedUp)
	for i, condition := range j.output.Conditions {
		j.output.Conditions[i].Message = secrets.Redact(condition.Message, values)
	}

	reference, err := j.probe(ctx, j.job, scrambling(j.rec.view))
	if err == nil && reference.failed {
		// The chart parses or checks what it looks up. What it renders with nothing found cannot come from a lookup.
		reference, err = j.probe(ctx, j.job, emptyCluster)
	}
	if err != nil {
		return err
	}

	unmaskable := j.newNameCheck()
	others := j.byID(reference.objects)
	for position, o := range j.objects {
		other := others[j.idOf(o)]
		if len(reference.objects) == len(j.objects) {
			// The position tells apart objects of one name, and matches those whose names differ in each render.
			inPlace := reference.objects[position]
			if other == nil || j.idOf(inPlace) == j.idOf(o) {
				other = inPlace
			}
		}
		if err := unmaskable.check(o, other); err != nil {
			return err
		}

		if other == nil {
			secrets.Conceal(o, secrets.Everything)
		} else {
			secrets.Conceal(o, secrets.DifferingFields(o, other)...)
		}
	}
	return nil
}

// maskLookedUp masks the words of a render's error that come from a lookup, which it finds as concealLookedUp does.
// Values that are quoted as they were found are masked by the caller, whether or not the second render fails.
func (j *jobRun) maskLookedUp(ctx context.Context, failure error) error {
	if _, chartFailed := errors.AsType[jobError](failure); !chartFailed || len(j.rec.lookedUp) == 0 {
		return failure
	}
	// With no second error to compare with, each word of a Secret's values is masked, since a part may be quoted.
	var plainValues []string
	for _, live := range j.rec.lookedUp {
		plainValues = append(plainValues, plainData(live)...)
	}
	withoutParts := errors.New(secrets.RedactParts(failure.Error(), plainValues))

	_, err := j.renderer.run(ctx, j.job, j.rec.withView(scrambled))
	other, chartFailed := errors.AsType[jobError](err)
	if !chartFailed {
		return withoutParts
	}

	otherWords := strings.Fields(other.Error())
	words := strings.Fields(failure.Error())
	if len(words) != len(otherWords) {
		// Scrambling keeps the spaces of a value, so this is another error.
		return withoutParts
	}
	for i, word := range words {
		if word != otherWords[i] {
			words[i] = secrets.Hidden
		}
	}
	return errors.New(strings.Join(words, " "))
}

// plainData returns the decoded values of a live Secret, and none for another kind.
func plainData(live *manifest.Object) []string {
	if !manifest.IsSecret(live) {
		return nil
	}
	return slices.Collect(maps.Values(secrets.DataOf(live).Data))
}

// scrambling returns the view that scrambles what another view shows.
func scrambling(view lookupView) lookupView {
	if view == nil {
		return scrambled
	}
	return func(live *manifest.Object) *manifest.Object {
		if shown := view(live); shown != nil {
			return scrambled(shown)
		}
		return nil
	}
}

// scrambled is the view in which an object has its shape, but other values.
func scrambled(live *manifest.Object) *manifest.Object {
	return secrets.MapValues(live, func(path string, leaf any) any {
		switch leaf := leaf.(type) {
		case int64:
			return leaf + 1
		case float64:
			return leaf + 1
		case string:
			isEncoded := manifest.IsSecret(live) && strings.HasPrefix(path, "data/")
			if plain, err := base64.StdEncoding.DecodeString(leaf); isEncoded && err == nil {
				return base64.StdEncoding.EncodeToString(scramble(plain))
			}
			return string(scramble([]byte(leaf)))
		}
		return leaf
	})
}

// scramble changes each letter and digit to the next, and leaves the punctuation that a template may split at.
func scramble(text []byte) []byte {
	changed := slices.Clone(text)
	for i, c := range changed {
		for _, class := range []struct{ first, size byte }{{'a', 26}, {'A', 26}, {'0', 10}} {
			if c >= class.first && c < class.first+class.size {
				changed[i] = class.first + (c-class.first+1)%class.size
			}
		}
	}
	if len(text) > 0 && slices.Equal(changed, text) {
		return append(changed, 'x')
	}
	return changed
}

// bookkeeping are the parts of a live object that repeat the names of charts and releases. If their values were
// secret, no message could name either.
var bookkeeping = []string{
	"metadata/managedFields/", "metadata/resourceVersion", "metadata/generation",
	"metadata/labels/app.kubernetes.io/", "metadata/labels/helm.sh/",
	"metadata/annotations/meta.helm.sh/", "metadata/annotations/reckon/",
}

// lookedUpValues returns the values of live objects that a message must not quote.
func lookedUpValues(objects []*manifest.Object) (values []string) {
	for _, o := range objects {
		secrets.MapValues(o, func(path string, leaf any) any {
			isBelow := func(prefix string) bool { return strings.HasPrefix(path, prefix) }
			if _, isFlag := leaf.(bool); !isFlag && !slices.ContainsFunc(bookkeeping, isBelow) {
				values = append(values, fmt.Sprint(leaf))
			}
			return leaf
		})
	}
	return values
}
