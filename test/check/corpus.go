package check

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/reckon-cd/reckon/test/lab"
)

// Corpus returns a folder of public test data, which the project does not carry. The data is in ../shared/corpus,
// unless RECKON_CORPUS names another place. The test is skipped only if ../shared/corpus does not exist. It fails
// if the data is there but lacks the folder.
func Corpus(t T, name string) string {
	t.Helper()
	return corpusBeside(t, lab.Root(), name)
}

func corpusBeside(t T, project, name string) string {
	t.Helper()
	root := os.Getenv("RECKON_CORPUS")
	if root == "" {
		root = filepath.Join(filepath.Dir(project), "shared", "corpus")
		if _, err := os.Stat(root); errors.Is(err, os.ErrNotExist) {
			t.Skip("the public test data is absent; put it in " + root + ", or name its folder in RECKON_CORPUS")
			return ""
		}
	}

	dir := filepath.Join(root, name)
	if _, err := os.Stat(dir); err != nil {
		t.Fatalf("open the public test data: %v", err)
	}
	return dir
}
