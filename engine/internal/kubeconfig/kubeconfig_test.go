package kubeconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

// content returns a kubeconfig whose contexts are main and spare. No test connects to their servers.
func content(host string) string {
	return fmt.Sprintf(`{current-context: main,
		clusters: [{name: a, cluster: {server: "https://%s/"}}, {name: b, cluster: {server: "https://spare.invalid"}}],
		contexts: [{name: main, context: {cluster: a}}, {name: spare, context: {cluster: b}}]}`, host)
}

func writeFile(t *testing.T, text string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "config")
	check.OK(t, os.WriteFile(file, []byte(text), 0o600))
	return file
}

// isolate hides the machine's own kubeconfigs, and makes a file the only well-known one.
func isolate(t *testing.T, distribution string) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("KUBECONFIG", "")
	original := wellKnown
	wellKnown = []string{distribution}
	t.Cleanup(func() { wellKnown = original })
}

func TestWhichKubeconfigIsUsed(t *testing.T) {
	isolate(t, writeFile(t, content("k3s.invalid")))
	chosen := writeFile(t, content("chosen.invalid"))
	environment := chosen + ".absent:" + writeFile(t, content("env.invalid"))
	tests := map[string]struct {
		source            Source
		environment, want string
	}{
		"the distribution's by default": {Source{}, "", "https://k3s.invalid"},
		"$KUBECONFIG overrides that":    {Source{}, environment, "https://env.invalid"},
		"a chosen file overrides both":  {Source{File: chosen}, environment, "https://chosen.invalid"},
		"a chosen context":              {Source{File: chosen, Context: "spare"}, "", "https://spare.invalid"},
		"inline content":                {Source{File: chosen, Inline: content("a.invalid")}, "", "https://a.invalid"},
	}
	for name, tt := range tests {
		t.Setenv("KUBECONFIG", tt.environment)
		check.Equal(t, name, tt.source.Server(), tt.want)
	}
}

func TestErrorsHaveARemedyAndQuoteNothing(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	isolate(t, absent)
	tests := map[string]Source{
		"no kubeconfig was found": {},
		"does not exist":          {File: absent},
		"is not a kubeconfig":     {File: writeFile(t, "users: hunter22")},
		"names no cluster":        {File: writeFile(t, "")},
		`did you mean "spare"?`:   {File: writeFile(t, content("a.invalid")), Context: "spar"},
		"its own problem":         {Problem: "its own problem"},
	}
	for want, source := range tests {
		k, err := source.Locate()
		if err == nil {
			_, err = k.Load()
		}
		check.Fails(t, err, want)
		check.Lacks(t, err.Error(), "hunter22")
	}
}

func TestASharedCopyFollowsItsKubeconfig(t *testing.T) {
	dir, file := t.TempDir(), writeFile(t, content("a.invalid"))
	shared := Source{File: sharedCopy(dir, file)}
	share := func() error { return Share([]string{file}, dir, os.Getuid()) }

	check.OK(t, share())
	check.Equal(t, "the copy's server", shared.Server(), "https://a.invalid")

	check.OK(t, os.WriteFile(file, nil, 0o600))
	check.Fails(t, share(), "is not a whole kubeconfig")
	check.Equal(t, "the server while the file is half written", shared.Server(), "https://a.invalid")

	check.OK(t, os.Remove(file))
	check.OK(t, share())
	check.Equal(t, "the copies left", len(check.Must(os.ReadDir(dir))(t)), 0)
}

func TestTwoTargetsMayUseTheDistributionsKubeconfig(t *testing.T) {
	dir, file := t.TempDir(), writeFile(t, content("k3s.invalid"))
	isolate(t, file)
	check.OK(t, Share([]string{"", ""}, dir, os.Getuid()))
	check.Equal(t, "the copy's server", Source{File: sharedCopy(dir, file)}.Server(), "https://k3s.invalid")
}

func TestACopyThatTheUserCannotReadIsNotPutInPlace(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root can give a file to any user")
	}
	dir := t.TempDir()
	check.Fails(t, Share([]string{writeFile(t, content("a.invalid"))}, dir, os.Getuid()+1), "chown")
	check.Equal(t, "the copies", len(check.Must(os.ReadDir(dir))(t)), 0)
}
