package model

import (
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

func TestLastFirst(t *testing.T) {
	state := SetState{Entries: []SetEntry{{Name: "a", Step: 1}, {Name: "b", Step: 2}, {Name: "unselected", Step: -1}}}
	got := state.LastFirst([]string{"a", "unselected", "b", "unknown"})
	check.Equal(t, "the order", got, []string{"unselected", "unknown", "b", "a"})
}
