package source

import (
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/test/check"
)

func TestPick(t *testing.T) {
	all := refs{}
	for _, name := range []string{
		head, refHeads + "both", refTags + "both", refHeads + "v1.x", refTags + "v1.2.0", refTags + "v1.10.0",
		refTags + "v2.0.0-rc.1", refTags + "shop/v3.0.0", "refs/pull/7/head",
	} {
		all[name] = tip{}
	}
	tests := map[string]struct{ revision, tagPrefix, want string }{
		"nothing means HEAD":              {"", "", head},
		"a branch wins over a tag":        {"both", "", refHeads + "both"},
		"a branch wins over a range":      {"v1.x", "", refHeads + "v1.x"},
		"versions compare as numbers":     {"1.*", "", refTags + "v1.10.0"},
		"a range skips a pre-release":     {"*", "", refTags + "v1.10.0"},
		"a prefix selects its own tags":   {"*", "shop/", refTags + "shop/v3.0.0"},
		"a prefix applies to a name":      {"v3.0.0", "shop/", refTags + "shop/v3.0.0"},
		"refs/ may be left out":           {"pull/7/head", "", "refs/pull/7/head"},
		"a single version is not a range": {"1.2.0", "", ""},
	}
	for name, tt := range tests {
		got, _, err := all.pick(tt.revision, tt.tagPrefix)
		check.Equal(t, name, got, tt.want)
		check.Equal(t, name+": failed", err != nil, tt.want == "")
	}
}

func TestInferHead(t *testing.T) {
	type commits map[string]string
	const main, other, third = refHeads + "main", refHeads + "other", refHeads + "third"
	tests := map[string]struct {
		before, incoming commits
		want             string
	}{
		"a bundle's own HEAD stays":        {nil, commits{head: "a", main: "b"}, "a"},
		"main is the default at first":     {nil, commits{main: "a", other: "b"}, "a"},
		"so is the only branch":            {nil, commits{other: "b"}, "b"},
		"two unusual branches say nothing": {nil, commits{other: "b", third: "c"}, ""},
		"HEAD follows the branch it was":   {commits{head: "a", other: "a"}, commits{main: "b", other: "c"}, "c"},
		"another branch does not move it":  {commits{head: "a", main: "a"}, commits{other: "b"}, ""},
	}
	asRefs := func(all commits) map[string]bundle.Ref {
		converted := map[string]bundle.Ref{}
		for name, commit := range all {
			converted[name] = bundle.Ref{Object: commit, Commit: commit}
		}
		return converted
	}
	for name, tt := range tests {
		incoming := asRefs(tt.incoming)
		inferHead(incoming, asRefs(tt.before))
		check.Equal(t, name, incoming[head].Commit, tt.want)
	}
}

func TestSplitSignatures(t *testing.T) {
	const signature = "-----BEGIN SSH SIGNATURE-----\nabc\n"
	const header = "gpgsig -----BEGIN SSH SIGNATURE-----\n abc\n"
	tests := map[string]struct {
		split                   func([]byte) ([]byte, []byte)
		raw, message, signature string
	}{
		"a signed commit":              {splitCommit, "tree a\n" + header + "\ntext", "tree a\n\ntext", signature},
		"a header quoted in a message": {splitCommit, "tree a\n\n" + header, "tree a\n\n" + header, ""},
		"a tag that quotes another":    {splitTag, "a\n" + signature + signature, "a\n" + signature, signature},
		"an unsigned tag":              {splitTag, "a\n", "a\n", ""},
	}
	for name, tt := range tests {
		message, got := tt.split([]byte(tt.raw))
		check.Equal(t, name, []string{string(message), string(got)}, []string{tt.message, tt.signature})
	}
}
