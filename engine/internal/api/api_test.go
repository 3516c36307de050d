package api

import (
	"fmt"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestParseDuration(t *testing.T) {
	const day = 24 * time.Hour
	tests := map[string]time.Duration{"90m": 90 * time.Minute, " 7d ": 7 * day, "1.5d12h": 2 * day, "2w": 14 * day}
	for text, want := range tests {
		check.Equal(t, text, check.Must(ParseDuration(text))(t), want)
	}
	for _, text := range []string{"", "5", "-1s", "1d1d", "99999999w"} {
		_, err := ParseDuration(text)
		check.Fails(t, err, "is not a length of time")
	}
}

func TestSelector(t *testing.T) {
	labels := map[string]string{"site": "harbour"}
	tests := []struct {
		expression Expression
		text       string
		want       bool
	}{
		{Expression{Key: "site", Operator: opIn, Values: []string{"a", "harbour"}}, "site in (a,harbour)", true},
		{Expression{Key: "site", Operator: opNotIn, Values: []string{"harbour"}}, "site notin (harbour)", false},
		{Expression{Key: "tier", Operator: opNotIn, Values: []string{"test"}}, "tier notin (test)", true},
		{Expression{Key: "tier", Operator: opExists}, "tier", false},
		{Expression{Key: "tier", Operator: opDoesNotExist}, "!tier", true},
	}
	for _, tt := range tests {
		s := Selector{MatchExpressions: []Expression{tt.expression}}
		check.OK(t, s.Check())
		check.Equal(t, "the text", s.Text(), tt.text)
		check.Equal(t, tt.text, s.Matches(labels), tt.want)
	}

	noValues := Selector{MatchExpressions: []Expression{{Key: "site", Operator: opIn}}}
	check.Fails(t, noValues.Check(), "give values to In and NotIn")
}

func TestFindTarget(t *testing.T) {
	target := func(name, server string) *Target {
		return &Target{ID: name, Cluster: Cluster{Name: name, Server: server}}
	}
	all := NewTargets(target("east", "https://east"), target("a", "https://same"), target("b", "https://same"))

	found := map[TargetRef]string{
		{Name: "east"}:            "east",
		{Server: "https://east/"}: "east",
		{Server: "reckon://b"}:    "b",
		{Server: DefaultServer}:   DefaultTarget,
	}
	for ref, want := range found {
		check.Equal(t, fmt.Sprint(ref), check.Must(all.Find(ref))(t).ID, want)
	}

	_, err := all.Find(TargetRef{Server: "https://same"})
	check.Fails(t, err, "no single target has the address")
	_, err = all.Find(TargetRef{Name: "eats"})
	check.Fails(t, err, `did you mean "east"?`)
}

func TestFindCanary(t *testing.T) {
	all := []model.CanaryKey{{Namespace: "a", Name: "web"}, {Namespace: "b", Name: "web"}}
	check.Equal(t, "the canary", check.Must(FindCanary(all, all[1]))(t), all[1])

	_, err := FindCanary(all, model.CanaryKey{Name: "web"})
	check.Fails(t, err, "more than one canary", "-n a", "-n b")
	_, err = FindCanary(all, model.CanaryKey{Name: "wep"})
	check.Fails(t, err, `did you mean "web"?`)
}
