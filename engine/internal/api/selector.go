package api

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

// Selector picks things by their labels. Unlike Kubernetes' own, it allows any value.
type Selector struct {
	MatchLabels      map[string]string `json:"matchLabels,omitempty"`
	MatchExpressions []Expression      `json:"matchExpressions,omitempty"`
}

// Expression is one condition of a Selector.
type Expression struct {
	Key      string   `json:"key"`
	Operator string   `json:"operator"`
	Values   []string `json:"values,omitempty"`
}

const (
	opIn           = "In"
	opNotIn        = "NotIn"
	opExists       = "Exists"
	opDoesNotExist = "DoesNotExist"
)

var operators = []string{opIn, opNotIn, opExists, opDoesNotExist}

// Empty reports whether the selector picks everything.
func (s Selector) Empty() bool { return len(s.MatchLabels)+len(s.MatchExpressions) == 0 }

// Matches reports whether labels meet every condition. An unknown operator matches nothing.
func (s Selector) Matches(set labels.Set) bool {
	for key, want := range s.MatchLabels {
		if got, has := set[key]; !has || got != want {
			return false
		}
	}
	for _, e := range s.MatchExpressions {
		if !e.matches(set) {
			return false
		}
	}
	return true
}

func (e Expression) matches(set labels.Set) bool {
	value, has := set[e.Key]
	listed := has && slices.Contains(e.Values, value)
	switch e.Operator {
	case opIn:
		return listed
	case opNotIn:
		return !listed
	case opExists:
		return has
	case opDoesNotExist:
		return !has
	}
	return false
}

// Check says what is wrong with the selector.
func (s Selector) Check() error {
	keys := slices.Sorted(maps.Keys(s.MatchLabels))
	for _, e := range s.MatchExpressions {
		if !slices.Contains(operators, e.Operator) {
			return fmt.Errorf("%q is not an operator; %s", e.Operator, suggest.Hint(e.Operator, operators))
		}
		takesValues := e.Operator == opIn || e.Operator == opNotIn
		if takesValues != (len(e.Values) > 0) {
			return fmt.Errorf("%s %s has %d values; give values to In and NotIn, and to no other",
				e.Key, e.Operator, len(e.Values))
		}
		keys = append(keys, e.Key)
	}
	for _, key := range keys {
		if len(validation.IsQualifiedName(key)) > 0 {
			return fmt.Errorf("%q is not a label's key; use letters, digits, '-', '_' and '.'", key)
		}
	}
	return nil
}

// Text writes a selector that has passed Check in the form that kubectl takes.
func (s Selector) Text() string {
	parts := []string{labels.Set(s.MatchLabels).String()}
	for _, e := range s.MatchExpressions {
		values := strings.Join(e.Values, ",")
		switch e.Operator {
		case opIn:
			parts = append(parts, e.Key+" in ("+values+")")
		case opNotIn:
			parts = append(parts, e.Key+" notin ("+values+")")
		case opExists:
			parts = append(parts, e.Key)
		case opDoesNotExist:
			parts = append(parts, "!"+e.Key)
		}
	}
	return strings.Join(nonEmpty(parts...), ",")
}
