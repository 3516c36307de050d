package render

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

// CacheKey is all that one render consulted. As long as none of it changes, neither does the output.
// It is stored as JSON under its field names.
type CacheKey struct {
	// Version is the release of reckon that rendered.
	Version string
	// Job is the fingerprint of the job.
	Job    string
	Inputs []Input
	// Lost holds the last Sum of each opValues input whose object has gone since, by the input's Path.
	Lost map[string]string `json:",omitempty"`
}

// absentSum is the Sum of what does not exist.
const absentSum = "absent"

// Input is one question that a render asked of its Inputs, with a digest of the answer.
// It is stored as JSON under its field names, and SourceDigest depends on their order.
type Input struct {
	Op    Op
	Place Place
	Path  string
	Sum   string
}

// IsFor reports whether the key was made for a job.
func (k CacheKey) IsFor(job Job) bool { return k.Job == job.fingerprint() }

// SameInputs is like Renderer.Holds, but ignores which release of reckon made the key.
func (k CacheKey) SameInputs(inputs Inputs, job Job) bool {
	return k.IsFor(job) && k.SameAnswers(inputs)
}

// SameAnswers reports whether each question that the render asked still gets the same answer.
func (k CacheKey) SameAnswers(inputs Inputs) bool {
	return !slices.ContainsFunc(k.Inputs, func(in Input) bool { return in.Sum != in.sumIn(inputs) })
}

// SameSource is like SameInputs, but ignores the cluster's answers too.
func (k CacheKey) SameSource(inputs Inputs, job Job) bool {
	k.Inputs = slices.DeleteFunc(slices.Clone(k.Inputs), func(in Input) bool { return in.Op.asksCluster() })
	return k.SameInputs(inputs, job)
}

// Outside returns the part of the key that can change while the sources' revisions do not.
func (k CacheKey) Outside() CacheKey {
	all := k.Inputs
	k.Inputs = nil
	for _, in := range all {
		if in.isOutside() {
			k.Inputs = append(k.Inputs, in)
		}
	}
	return k
}

// DependsOnlyOnPluginAbsence reports whether the key holds for as long as no installed plugin is for the sources.
// An empty key does.
func (k CacheKey) DependsOnlyOnPluginAbsence() bool {
	return !slices.ContainsFunc(k.Inputs, func(in Input) bool { return in.Op != opChoosePlugin || in.Sum != "" })
}

// SourceDigest sums up what a render took from the source and the configuration.
// It leaves out the cluster's answers and reckon's version.
func (k CacheKey) SourceDigest() string {
	lines := []string{k.Job}
	for _, in := range k.Inputs {
		if in.Op == opValues {
			in.Sum = cmp.Or(k.Lost[in.Path], in.Sum)
		}
		if !in.Op.asksCluster() {
			lines = append(lines, fmt.Sprint(in))
		}
	}

	// A tool may read the same files in another order.
	slices.Sort(lines)
	return digest(strings.Join(lines, "\n"))
}

// FetchAgain asks for the charts and downloads that the render did, so that the inputs know that they are in use.
// It ignores errors, since what cannot be had need not be kept.
func (k CacheKey) FetchAgain(inputs Inputs) {
	for _, in := range k.Inputs {
		switch in.Op {
		case opChart:
			_, _ = inputs.Chart(in.Place.Source, in.Place.URL, in.Path, in.Place.Ref)
		case opDownload:
			_, _ = inputs.Download(in.Place.Source, in.Path)
		}
	}
}

// Reads is the paths that one source reads: its whole folder, and whatever else its last render consulted.
type Reads []Input

// Reads returns what the source at a position reads. Its folder may be empty.
func (k CacheKey) Reads(source int, folder string) Reads {
	var reads Reads
	if folder != "" {
		// The id of a folder changes with anything below it.
		reads = append(reads, Input{Op: opRead, Path: folder})
	}
	for _, in := range k.Inputs {
		if in.Op.isPath() && in.Place == (Place{Source: source}) {
			reads = append(reads, in)
		}
	}
	return reads
}

// Differ reports whether the source would find anything different in two trees.
func (r Reads) Differ(a, b Tree) bool {
	return slices.ContainsFunc(r, func(in Input) bool { return in.pathSum(a) != in.pathSum(b) })
}

// isOutside reports whether the input is about the cluster, a ConfigMap or a Secret, the installed plugins or a
// remote base.
func (in Input) isOutside() bool {
	inRemoteBase := in.Op.isPath() && in.Place.URL != ""
	return inRemoteBase || in.Op.asksCluster() || in.Op == opChoosePlugin || in.Op == opValues
}

// sumIn asks the input's question again, and digests the answer.
func (in Input) sumIn(inputs Inputs) string {
	source := in.Place.Source
	switch in.Op {
	case opVariable:
		return inputs.Variable(source, in.Path)
	case opChoosePlugin:
		host, ok := inputs.(Host)
		if !ok {
			return ""
		}
		choice, err := host.ChoosePlugin(decodePluginCall(inputs, in.Place, in.Path))
		return choice.sum(err)
	case opArchive, opRunPlugin:
		repo := inputs.Variable(source, "ARGOCD_APP_SOURCE_REPO_URL")
		return repo + " " + inputs.Variable(source, "ARGOCD_APP_REVISION")
	case opChart, opDownload, opPluginGenerator:
		// These never invalidate a key. They are fetched again when something else causes a render.
		return ""
	case opKubeVersion, opHasAPI, opAllAPIs:
		return in.capabilitySum(inputs)
	case opLookup:
		return in.lookupSum(inputs)
	case opValues:
		return in.valuesSum(inputs)
	}

	tree, err := inputs.Tree(in.Place)
	if err != nil {
		return err.Error()
	}
	return in.pathSum(tree)
}

// pathSum digests a tree's answer to a question about a path.
func (in Input) pathSum(tree Tree) string {
	mode, contentID, err := tree.Stat(in.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return absentSum
	case err != nil:
		return err.Error()
	case in.Op == opStat:
		return mode.Type().String()
	case in.Op == opList:
		// Only the names count, so that an edit to a file that is not read changes nothing.
		names, err := tree.List(in.Path)
		return digest(fmt.Sprint(names, err))
	default:
		return contentID
	}
}

// digestBytes is how much of a SHA-256 sum a digest keeps.
const digestBytes = 16

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:digestBytes])
}
