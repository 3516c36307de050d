package suggest

import (
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

func TestHint(t *testing.T) {
	tests := map[string]struct{ word, choices, want string }{
		"a typo":                          {"shpo", "till shop", `did you mean "shop"?`},
		"another case":                    {"REPOURL", "path repoURL", `did you mean "repoURL"?`},
		"the start of a choice":           {"tar", "path targetRevision", `did you mean "targetRevision"?`},
		"two letters are too few":         {"ta", "targetRevision", "choose from targetRevision"},
		"a long word may have more":       {"sinkPolisy", "syncPolicy", `did you mean "syncPolicy"?`},
		"a tie goes to the first by name": {"web", "web2 web1", `did you mean "web1"?`},
		"nothing is near":                 {"kitchen", "till shop", "choose from shop, till"},
		"there are no choices":            {"shop", "", "there are none"},
		"a long list is cut short": {
			"kitchen", "a b c d e f g h i j k l m", "choose from a, b, c, d, e, f, g, h, i, j, k, l, ...",
		},
	}
	for name, tt := range tests {
		check.Equal(t, name, Hint(tt.word, strings.Fields(tt.choices)), tt.want)
	}
}
