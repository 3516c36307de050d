package daemon

import (
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

func TestABundleComesAfterTheOneItFollowsWhateverItsClockSaid(t *testing.T) {
	headers := []droppedHeader{
		{path: "last", id: "d", createdAt: 9},
		{path: "third", id: "c", follows: "b", createdAt: 1},
		{path: "unreadable"},
		{path: "second", id: "b", follows: "a", createdAt: 7},
		{path: "first", id: "a", follows: "imported long ago", createdAt: 5},
	}
	check.Equal(t, "the order", importOrder(headers), []string{"unreadable", "first", "second", "third", "last"})
}
