package model

import "testing"

func TestSameSource(t *testing.T) {
	render := func(sha, others, digest string) Rendered {
		return Rendered{Commit: Commit{SHA: sha, Others: others}, Source: digest}
	}
	tests := map[string]struct {
		a, b Rendered
		want bool
	}{
		"a commit that touched other files":    {render("a", "", "x"), render("b", "", "x"), true},
		"a new configuration at one commit":    {render("a", "", "x"), render("a", "", "y"), false},
		"no digest, and the same commit":       {render("a", "", ""), render("a", "", "x"), true},
		"no digest, and another commit":        {render("a", "", ""), render("b", "", "x"), false},
		"no digest, and a second source moved": {render("a", "c", ""), render("a", "d", "x"), false},
		"the first render":                     {Rendered{}, render("a", "", "x"), false},
		"no render at all":                     {Rendered{}, Rendered{}, false},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			forward, backward := tt.a.SameSource(tt.b), tt.b.SameSource(tt.a)
			if forward != tt.want || backward != tt.want {
				t.Errorf("SameSource() = %t, and %t in reverse, want %t", forward, backward, tt.want)
			}
		})
	}
}
