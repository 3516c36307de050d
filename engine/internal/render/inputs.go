package render

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/reckon-cd/reckon/store/model"
)

// Tree is the files of one revision. Paths are clean and relative to its root,
// and no method follows a symbolic link.
type Tree interface {
	// Stat returns a mode, and an id that changes whenever the content does.
	Stat(name string) (fs.FileMode, string, error)
	List(name string) (map[string]fs.FileMode, error)
	Read(name string) ([]byte, error)
}

// World is all that a render can consult. A source is known by its position.
type World interface {
	// Tree returns a git source's files, or a remote base's.
	Tree(Place) (Tree, error)
	// Archive returns a chart source's chart, and Chart any other: the highest version that fits.
	Archive(source int) ([]byte, error)
	Chart(source int, repo, name, version string) ([]byte, error)
	Download(source int, url string) ([]byte, error)
	Variable(source int, name string) string
	Capabilities() (model.Capabilities, error)
}

// Place is a source, or with URL a repository that the source names.
type Place struct {
	Source   int
	URL, Ref string
}

// Op is a kind of question.
type Op uint8

// The first three are about a path: what is it, what is in the folder, what is in the file.
const (
	opStat Op = iota + 1
	opList
	opRead
	opVariable
	opArchive
	opChart
	opDownload
	opPlugin
	opRunPlugin
	opUnseal
	opKubeVersion
	opHasAPI
	opAllAPIs
	opChoosePlugin
)

// Input is one question that a render asked, with a digest of the answer.
type Input struct {
	Op    Op
	Place Place
	Path  string
	Sum   string
}

func (in Input) outside() bool {
	return in.Op >= opKubeVersion || in.Op <= opRead && in.Place.URL != ""
}

func (in Input) sumIn(world World) string {
	switch in.Op {
	case opVariable:
		return world.Variable(in.Place.Source, in.Path)
	case opChoosePlugin:
		host, ok := world.(Host)
		if !ok {
			return ""
		}
		choice, err := host.ChoosePlugin(pluginCall(world, in.Place, in.Path))
		return choice.sum(err)
	case opArchive, opRunPlugin:
		return world.Variable(in.Place.Source, "ARGOCD_APP_SOURCE_REPO_URL") + " " + world.Variable(in.Place.Source, "ARGOCD_APP_REVISION")
	case opChart, opDownload, opPlugin:
		// These are fetched when something else calls for a render.
		return ""
	case opKubeVersion, opHasAPI, opAllAPIs:
		return in.capabilitySum(world)
	}
	tree, err := world.Tree(in.Place)
	if err != nil {
		return err.Error()
	}
	return in.pathSum(tree)
}

// pathSum digests a tree's answer to a question about a path.
func (in Input) pathSum(tree Tree) string {
	mode, content, err := tree.Stat(in.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "absent"
	case err != nil:
		return err.Error()
	case in.Op == opStat:
		return mode.Type().String()
	case in.Op == opList:
		// Names alone, so that a change inside a file that is not read is no change.
		names, err := tree.List(in.Path)
		return digest(fmt.Sprint(names, err))
	default:
		return content
	}
}

// question and answer cross the pipe between a worker and its recorder.
type question struct {
	Op    Op
	Place Place
	Path  string
}

type answer struct {
	// Path is where the question's path leads, once links are followed.
	Path   string
	Mode   fs.FileMode
	Names  map[string]fs.FileMode
	Data   []byte
	Words  []string
	Choice Choice
	Absent bool
	Err    string
}

// recorder answers a worker's questions, and notes each.
type recorder struct {
	world  World
	inputs []Input
	asked  map[question]bool
	// slow holds the answers that are found with no worker waiting, and putOff the question that is next to be.
	slow   map[question]answer
	putOff *question
	// secrets are the values that have been decrypted.
	secrets []string
}

func newRecorder(world World) *recorder {
	return &recorder{world: world, asked: map[question]bool{}, slow: map[question]answer{}}
}

func (r *recorder) note(q question) {
	if !r.asked[q] {
		r.asked[q] = true
		in := Input{Op: q.Op, Place: q.Place, Path: q.Path}
		in.Sum = in.sumIn(r.world)
		r.inputs = append(r.inputs, in)
	}
}

// maxInputs bounds the daemon's part of a render, since a few git objects can make an endless tree.
const maxInputs = 100_000

func (r *recorder) answer(q question) answer {
	if len(r.inputs) > maxInputs {
		return answer{Err: fmt.Sprintf("it reads over %d files and folders; narrow its path", maxInputs)}
	}
	host, _ := r.world.(Host)
	if q.Op != opPlugin && q.Op != opRunPlugin && (q.Op != opChoosePlugin || host == nil || !host.HasPlugins()) {
		return r.find(q)
	}
	if a, known := r.slow[q]; known {
		return a
	}
	r.putOff = cmp.Or(r.putOff, &q)
	return answer{Err: "put off"}
}

func (r *recorder) catchUp() { r.slow[*r.putOff], r.putOff = r.find(*r.putOff), nil }

func (r *recorder) find(q question) (a answer) {
	var err error
	if q.Op > opRead && q.Op != opUnseal && q.Op != opChoosePlugin {
		r.note(q)
	}
	host, _ := r.world.(Host)
	switch source := q.Place.Source; q.Op {
	case opChoosePlugin:
		if host != nil {
			a.Choice, err = host.ChoosePlugin(pluginCall(r.world, q.Place, q.Path))
		}
		r.inputs = append(r.inputs, Input{q.Op, q.Place, q.Path, a.Choice.sum(err)})
	case opRunPlugin:
		a.Data, err = host.RunPlugin(pluginCall(r.world, q.Place, q.Path))
	case opUnseal:
		name, data, _ := strings.Cut(q.Path, "\x00")
		var values []string
		a.Data, values, err = host.Unseal(name, []byte(data))
		r.secrets = append(r.secrets, values...)
	case opVariable:
		a.Words = []string{r.world.Variable(source, q.Path)}
	case opArchive:
		a.Data, err = r.world.Archive(source)
	case opChart:
		a.Data, err = r.world.Chart(source, q.Place.URL, q.Path, q.Place.Ref)
	case opDownload:
		a.Data, err = r.world.Download(source, q.Path)
	case opPlugin:
		if plugins, ok := r.world.(Plugins); ok {
			a.Data, err = plugins.Plugin(q.Place.URL, []byte(q.Path))
		}
	case opKubeVersion, opHasAPI, opAllAPIs:
		var c model.Capabilities
		c, err = r.world.Capabilities()
		a.Words = capability(c, q.Op, q.Path)
	default:
		var tree Tree
		if tree, err = r.world.Tree(q.Place); err != nil {
			// Not even a repository that is not there counts as an absent file.
			r.note(q)
			return answer{Err: err.Error()}
		}
		a, err = walker{tree, func(op Op, name string) { r.note(question{op, q.Place, name}) }}.answer(q)
	}
	if err != nil && (q.Op == opRunPlugin || q.Op == opUnseal || q.Op == opChoosePlugin) {
		// A missing key or program is no missing file of the repository.
		return answer{Err: err.Error()}
	}
	return orFailure(a, err)
}

func orFailure(a answer, err error) answer {
	if err != nil {
		return answer{Absent: errors.Is(err, fs.ErrNotExist), Err: err.Error()}
	}
	return a
}

// walker answers questions about the paths of one tree.
type walker struct {
	tree Tree
	note func(Op, string)
}

func (r walker) answer(q question) (a answer, err error) {
	a.Path, a.Mode, err = r.follow(q.Path)
	switch {
	case err != nil:
	case q.Op == opList:
		r.note(opList, a.Path)
		a.Names, err = r.tree.List(a.Path)
	case q.Op == opRead:
		r.note(opRead, a.Path)
		a.Data, err = r.tree.Read(a.Path)
		if bytes.HasPrefix(a.Data, []byte("version https://git-lfs.github.com/spec/")) {
			err = fmt.Errorf("%s is stored with Git LFS, which is not supported; commit the file itself", a.Path)
		}
	}
	return a, err
}

// follow resolves a path within the tree, a step at a time.
func (r walker) follow(name string) (string, fs.FileMode, error) {
	const maxLinks = 40
	here, mode, links := ".", fs.ModeDir, 0
	for rest := name; rest != ""; {
		var step string
		step, rest, _ = strings.Cut(rest, "/")
		next := path.Join(here, step)
		if !fs.ValidPath(next) {
			return "", 0, fmt.Errorf("%s leads out of the repository; keep all that an application reads inside it", name)
		}
		r.note(opStat, next)
		var err error
		if mode, _, err = r.tree.Stat(next); err != nil {
			return "", 0, fmt.Errorf("%s: %w", name, err)
		}
		if mode&fs.ModeSymlink == 0 {
			here = next
			continue
		}
		r.note(opRead, next)
		target, err := r.tree.Read(next)
		if links++; err != nil {
			return "", 0, err
		} else if links > maxLinks {
			return "", 0, fmt.Errorf("%s is a loop of symbolic links; remove it", name)
		} else if path.IsAbs(string(target)) {
			return "", 0, fmt.Errorf("%s is a link that leads out of the repository; make it relative, or commit the file itself", next)
		}
		rest = string(target) + "/" + rest
	}
	return here, mode, nil
}
