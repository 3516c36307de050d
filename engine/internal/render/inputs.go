package render

import (
	"errors"
	"io/fs"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/store/model"
)

// Inputs is all that a render can consult. A source is identified by its position in the Application.
type Inputs interface {
	// Tree returns a git source's files, or a remote base's.
	Tree(Place) (Tree, error)
	// Archive returns the content of a source that is not in git.
	Archive(source int) (Archive, error)
	// Chart returns any other packaged chart, in the highest version that fits.
	Chart(source int, repo, name, version string) ([]byte, error)
	Download(source int, url string) ([]byte, error)
	// Variable returns a build variable, such as ARGOCD_APP_NAME.
	Variable(source int, name string) string
	Capabilities() (model.Capabilities, error)
}

// Archive is a packaged chart, or the files of an OCI artifact.
type Archive struct {
	Data    []byte
	IsChart bool
}

// Place is a source or, if URL is set, a repository that the source refers to.
type Place struct {
	Source   int
	URL, Ref string
}

// Op is a kind of question that a render asks.
type Op uint8

// These numbers are stored in cache keys, so a new one goes at the end.
const (
	opStat Op = iota + 1
	opList
	opRead
	opVariable
	opArchive
	opChart
	opDownload
	opPluginGenerator
	opRunPlugin
	opUnseal
	opKubeVersion
	opHasAPI
	opAllAPIs
	opChoosePlugin
	opLookup
	opValues
	opUnsealEdited
)

// isPath reports whether the question is about a path in a tree.
func (op Op) isPath() bool { return op == opStat || op == opList || op == opRead }

// asksCluster reports whether the question is about the cluster.
func (op Op) asksCluster() bool {
	return op == opKubeVersion || op == opHasAPI || op == opAllAPIs || op == opLookup
}

// question is what a worker sends to its recorder.
type question struct {
	Op    Op
	Place Place
	// Path is the question's argument: a path, or for other operations a name, a URL or an encoded request.
	Path string
	// Optional marks a download that is only tried. It is left out of the cache key, since its failure does not fail
	// the render.
	Optional bool
}

// answer is the recorder's reply. Which fields are set depends on the question's Op.
type answer struct {
	// Path is where the question's path leads, once links are followed.
	Path    string
	Mode    fs.FileMode
	Names   map[string]fs.FileMode
	Data    []byte
	Words   []string
	Choice  Choice
	Found   api.Found
	Values  Values
	Secrets []string
	// IsChart is set if Data is a packaged chart.
	IsChart bool
	// Pointer is set if Data is the stub that Git LFS commits in place of a file.
	Pointer bool
	// Absent is set if Err says that a file does not exist.
	Absent bool
	Err    string
}

// answerOrError returns a, or err in the form of an answer.
func answerOrError(a answer, err error) answer {
	if err != nil {
		return answer{Absent: errors.Is(err, fs.ErrNotExist), Err: err.Error()}
	}
	return a
}
