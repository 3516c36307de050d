package plan

import (
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

func lacksAnImage(f *Facts) { f.MissingImages = []string{"till:2"} }

func TestARevisionWaitsForItsImages(t *testing.T) {
	checkRules(t, []rule{
		{"it is not applied", factsOf(newRevision, has(edited), lacksAnImage), ""},
		{"nothing is pruned for it", factsOf(newRevision, leftover(old), lacksAnImage), ""},
		{"the old one heals", factsOf(has(edited), newRevision, lacksAnImage), "self-heal update:edited"},
		{"it supersedes no sync", factsOf(syncWaits, newRevision, has(edited), lacksAnImage), ""},
		{"a rollout's step does not lift it", factsOf(staged, granted, newRevision, has(edited), lacksAnImage), ""},
	})

	f := factsOf(newRevision, has(edited), lacksAnImage)
	_, err := Manual(f, Request{})
	check.Fails(t, err, "till:2", "--without-images")
	insisted := check.Must(Manual(f, Request{WithoutImages: true}))(t)
	check.Equal(t, "an operator insists", describe(insisted), "manual update:edited")
}
