package render

import (
	"errors"
	"fmt"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// maxInputs bounds the daemon's part of a render, since a few git objects can make an endless tree.
const maxInputs = 100_000

// recorder answers a worker's questions in the daemon, and records each for the cache key.
type recorder struct {
	inputs Inputs
	// host is the same value as inputs if that is a Host, and nil otherwise.
	host     Host
	recorded []Input
	seen     map[question]bool
	// deferred is a question for a plugin, which is answered once the worker has been released.
	deferred *question
	// deferredAnswers holds those answers for the next attempt at the job.
	deferredAnswers map[question]answer
	// secrets are the values that have been decrypted.
	secrets []string
	// unquotable are the secret values that a Flux render has been given. Unlike those above, they are only kept out
	// of errors here, because the worker marks their fields itself, from session.secretInputs or by comparing.
	unquotable []string

	// lookedUp are the live objects that lookups have found, and view, if set, is how the worker sees them.
	lookedUp []*manifest.Object
	view     lookupView
	// clusterAway is set once a lookup has had no answer.
	clusterAway bool
}

func newRecorder(inputs Inputs) *recorder {
	host, _ := inputs.(Host)
	return &recorder{inputs: inputs, host: host, seen: map[question]bool{}, deferredAnswers: map[question]answer{}}
}

// answer replies to a worker. A question that has to wait for a plugin fails at first, which ends the attempt.
func (r *recorder) answer(q question) answer {
	if len(r.recorded) > maxInputs {
		return answer{Err: fmt.Sprintf("it reads over %d files and folders; narrow its path", maxInputs)}
	}
	if !r.needsPlugin(q) {
		return r.lookUp(q)
	}

	if a, known := r.deferredAnswers[q]; known {
		return a
	}
	if r.deferred == nil {
		r.deferred = &q
	}
	return answer{Err: "put off"}
}

func (r *recorder) needsPlugin(q question) bool {
	if q.Op == opChoosePlugin {
		return r.host != nil && r.host.HasPlugins()
	}
	return q.Op == opPluginGenerator || q.Op == opRunPlugin
}

func (r *recorder) answerDeferred() {
	q := *r.deferred
	r.deferredAnswers[q] = r.lookUp(q)
	r.deferred = nil
}

func (r *recorder) record(q question) {
	if r.seen[q] || q.Optional {
		return
	}
	r.seen[q] = true

	in := Input{Op: q.Op, Place: q.Place, Path: q.Path}
	in.Sum = in.sumIn(r.inputs)
	r.recorded = append(r.recorded, in)
}

func (r *recorder) lookUp(q question) answer {
	switch q.Op {
	case opStat, opList, opRead:
		return r.askTree(q)
	case opChoosePlugin, opRunPlugin, opUnseal, opValues, opUnsealEdited:
		a, err := r.askHost(q)
		if err != nil {
			// A missing key or program must not be taken for a missing file of the repository.
			return answer{Err: err.Error()}
		}
		return a
	default:
		r.record(q)
		return answerOrError(r.askInputs(q))
	}
}

func (r *recorder) askTree(q question) answer {
	tree, err := r.inputs.Tree(q.Place)
	if err != nil {
		// A repository that does not exist must not be taken for a missing file either.
		r.record(q)
		return answer{Err: err.Error()}
	}

	record := func(op Op, name string) { r.record(question{Op: op, Place: q.Place, Path: name}) }
	return answerOrError(treeReader{tree: tree, onAccess: record}.answer(q))
}

func (r *recorder) askHost(q question) (answer, error) {
	if q.Op == opChoosePlugin {
		return r.choosePlugin(q)
	}
	if q.Op == opValues || q.Op == opUnsealEdited {
		return r.askFluxHost(q)
	}
	if r.host == nil {
		return answer{}, errors.New("this render can neither run plugins nor decrypt files")
	}

	if q.Op == opRunPlugin {
		r.record(q)
		data, err := r.host.RunPlugin(decodePluginCall(r.inputs, q.Place, q.Path))
		return answer{Data: data}, err
	}

	// Decrypting is not recorded, because reading the encrypted file was.
	name, data, _ := strings.Cut(q.Path, unsealSeparator)
	plain, values, err := r.host.Unseal(name, []byte(data))
	r.secrets = append(r.secrets, values...)
	return answer{Data: plain}, err
}

// choosePlugin records the choice itself, because record would run the plugins' discovery a second time.
func (r *recorder) choosePlugin(q question) (a answer, err error) {
	if r.host != nil {
		a.Choice, err = r.host.ChoosePlugin(decodePluginCall(r.inputs, q.Place, q.Path))
	}
	r.recorded = append(r.recorded, Input{Op: q.Op, Place: q.Place, Path: q.Path, Sum: a.Choice.sum(err)})
	return a, err
}

func (r *recorder) askInputs(q question) (a answer, err error) {
	source := q.Place.Source
	switch q.Op {
	case opVariable:
		a.Words = []string{r.inputs.Variable(source, q.Path)}
	case opArchive:
		var archive Archive
		archive, err = r.inputs.Archive(source)
		a.Data, a.IsChart = archive.Data, archive.IsChart
	case opChart:
		a.Data, err = r.inputs.Chart(source, q.Place.URL, q.Path, q.Place.Ref)
	case opDownload:
		a.Data, err = r.inputs.Download(source, q.Path)
	case opPluginGenerator:
		if generators, ok := r.inputs.(SetInputs); ok {
			a.Data, err = generators.Plugin(q.Place.URL, []byte(q.Path))
		}
	case opLookup:
		a.Found, err = r.answerLookup(q.Path)
	case opKubeVersion, opHasAPI, opAllAPIs:
		var c model.Capabilities
		c, err = r.inputs.Capabilities()
		a.Words = capability(c, q.Op, q.Path)
	}
	return a, err
}
