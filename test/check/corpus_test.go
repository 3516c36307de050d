package check

import (
	"path/filepath"
	"testing"

	"github.com/reckon-cd/reckon/test/lab"
)

// recorder is a T that notes how a test would have ended.
type recorder struct{ result string }

func (r *recorder) Helper()               {}
func (r *recorder) Fatalf(string, ...any) { r.result = "fails" }
func (r *recorder) Skip(...any)           { r.result = "skips" }

func TestCorpus(t *testing.T) {
	tests := map[string]struct {
		// file is the one file beside the project, and variable is the value of RECKON_CORPUS.
		file, variable string
		want           string
	}{
		"the folder is there":          {file: "shared/corpus/health/a.yaml", want: "runs"},
		"the folder is absent":         {file: "shared/README.md", want: "skips"},
		"the folder lacks the data":    {file: "shared/corpus/other/a.yaml", want: "fails"},
		"the variable names the data":  {file: "elsewhere/health/a.yaml", variable: "elsewhere", want: "runs"},
		"the variable names no folder": {file: "shared/corpus/health/a.yaml", variable: "elsewhere", want: "fails"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			parent := t.TempDir()
			t.Chdir(parent)
			t.Setenv("RECKON_CORPUS", tt.variable)
			OK(t, lab.Files{tt.file: ""}.Write(parent))

			r := &recorder{result: "runs"}
			corpusBeside(r, filepath.Join(parent, "reckon"), "health")
			Equal(t, "a test that needs the data", r.result, tt.want)
		})
	}
}
