package spec

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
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

// Empty reports whether the selector picks everything.
func (s Selector) Empty() bool { return len(s.MatchLabels)+len(s.MatchExpressions) == 0 }

// Matches applies the selector. An unknown operator matches nothing.
func (s Selector) Matches(set labels.Set) bool {
	for key, want := range s.MatchLabels {
		if got, has := set[key]; !has || got != want {
			return false
		}
	}
	return !slices.ContainsFunc(s.MatchExpressions, func(e Expression) bool {
		value, has := set[e.Key]
		in := has && slices.Contains(e.Values, value)
		return !map[string]bool{"In": in, "NotIn": !in, "Exists": has, "DoesNotExist": !has}[e.Operator]
	})
}

var operators = []string{"In", "NotIn", "Exists", "DoesNotExist"}

// Check says what is wrong with a selector.
func (s Selector) Check() error {
	keys := slices.Sorted(maps.Keys(s.MatchLabels))
	for _, e := range s.MatchExpressions {
		if keys = append(keys, e.Key); !slices.Contains(operators, e.Operator) {
			return fmt.Errorf("%q is not an operator; %s", e.Operator, hint(e.Operator, operators))
		} else if strings.HasSuffix(e.Operator, "In") != (len(e.Values) > 0) {
			return fmt.Errorf("%s %s has %d values; give values to In and NotIn, and to no other", e.Key, e.Operator, len(e.Values))
		}
	}
	for _, key := range keys {
		if len(validation.IsQualifiedName(key)) > 0 {
			return fmt.Errorf("%q is not a label's key; use letters, digits, '-', '_' and '.'", key)
		}
	}
	return nil
}
