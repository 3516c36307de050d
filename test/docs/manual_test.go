// Package docs checks the manual against the project.
package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

// filesEndingIn returns the text of the project's files that have a suffix, by their paths.
func filesEndingIn(t *testing.T, project fs.FS, suffix string) map[string]string {
	files := map[string]string{}
	check.OK(t, fs.WalkDir(project, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		if strings.HasSuffix(name, suffix) {
			files[name] = string(check.Must(fs.ReadFile(project, name))(t))
		}
		return err
	}))
	return files
}

var (
	link        = regexp.MustCompile(`\]\(([^)#:\s]*)(?:#([^)]+))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^a-z0-9 _-]`)
	testName    = regexp.MustCompile("`((?:Test|Fuzz)\\w+)`")
)

func anchorsOf(page string) (anchors []string) {
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		words := notInAnchor.ReplaceAllString(strings.ToLower(match[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

func TestEveryLinkOfTheManualLeadsSomewhere(t *testing.T) {
	project := os.DirFS("../..")
	pages := filesEndingIn(t, project, ".md")
	for name, page := range pages {
		for _, match := range link.FindAllStringSubmatch(page, -1) {
			target, anchor := name, match[2]
			if match[1] != "" {
				target = path.Join(path.Dir(name), match[1])
			}
			_, err := fs.Stat(project, target)
			if err != nil || anchor != "" && !slices.Contains(anchorsOf(pages[target]), anchor) {
				t.Errorf("%s: the link %s leads nowhere", name, match[0])
			}
		}
	}
}

func TestEveryTestThatAPageNamesExists(t *testing.T) {
	project := os.DirFS("../..")
	var code strings.Builder
	for _, file := range filesEndingIn(t, project, "_test.go") {
		code.WriteString(file)
	}
	for name, page := range filesEndingIn(t, project, ".md") {
		for _, match := range testName.FindAllStringSubmatch(page, -1) {
			if !strings.Contains(code.String(), "func "+match[1]+"(") {
				t.Errorf("%s: there is no %s", name, match[1])
			}
		}
	}
}
