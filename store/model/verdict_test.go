package model

import (
	"encoding/json"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

func TestVerdictsAreStoredAsTheFirstReleaseStoredThem(t *testing.T) {
	const stored = `{"a":{},"b":{"rejection":"no"}}`
	made := Verdicts{}.With("b", Verdict{}).With("a", Verdict{}).With("b", Verdict{Rejection: "no"})
	check.Equal(t, "written", string(check.Must(json.Marshal(made))(t)), stored)

	var read Verdicts
	check.OK(t, json.Unmarshal([]byte(stored), &read))
	check.Equal(t, "read", read, made)
	_, judged := read.For("c")
	check.Equal(t, "another hash is judged", judged, false)
}
