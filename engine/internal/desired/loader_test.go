package desired

import (
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestARenderIsExpectedOnceForEachNewRevision(t *testing.T) {
	l := (&Pipeline{}).NewPreviewLoader(nil)
	l.SetInUse(InUse{Target: model.Rendered{Commit: model.Commit{SHA: "a"}}})
	check.Equal(t, "for the target revision, as after a restart", l.expectsRender([]string{"a"}), false)
	check.Equal(t, "for a new revision", l.expectsRender([]string{"b"}), true)
	check.Equal(t, "for the same, after its fetch has failed", l.expectsRender([]string{"b"}), false)
	check.Equal(t, "for the next", l.expectsRender([]string{"c"}), true)
}
