// Package decode fills structs from YAML and JSON documents, strictly.
//
// Unlike the YAML library's decoder, it goes on after a mistake, and gives the file, the line, the field and the
// nearest known key of each. A struct's keys are its json tags. Any other key is a mistake, unless the struct embeds
// Open.
package decode

import (
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

// Open, embedded in a struct, lets unknown keys pass.
type Open struct{}

// Unsupported is the type of a field that reckon knows of, and refuses if it is set.
type Unsupported struct{}

// Ignored is the type of a field that reckon knows of, and warns of if it is set.
type Ignored struct{}

// UnsupportedMessage is the problem of a setting that reckon refuses.
const UnsupportedMessage = "is not supported, and ignoring it would change what is deployed; remove it"

// Decoder reads one document, and collects its problems. A field is named by its path, as in spec.sources[0].path.
type Decoder struct {
	File     string
	Problems api.Problems
	// OnUnknownKey, if set, is called with each unknown key, which is then no mistake.
	OnUnknownKey func(field, message string)
	// RefusesUnquoted makes it a mistake to write a number or a boolean where text should be.
	RefusesUnquoted bool
	// lines holds the line of each field that the document has. The empty path is the document itself.
	lines map[string]int
}

// New returns a decoder for a document of a file.
func New(file string) *Decoder { return &Decoder{File: file, lines: map[string]int{}} }

// Decode fills what into points at from a whole document.
func (d *Decoder) Decode(node *yaml.Node, into any) {
	d.lines[""] = node.Line
	d.DecodeField(node, "", into)
}

// DecodeField fills what into points at from one field of the document.
func (d *Decoder) DecodeField(node *yaml.Node, field string, into any) {
	d.value(node, reflect.ValueOf(into).Elem(), field)
}

// Line is where the document starts.
func (d *Decoder) Line() int { return d.lines[""] }

// Has reports whether the document holds a field, even as null.
func (d *Decoder) Has(field string) bool {
	_, has := d.lines[field]
	return has
}

// Failed reports whether a field has a problem already.
func (d *Decoder) Failed(field string) bool {
	return slices.ContainsFunc(d.Problems, func(p api.Problem) bool { return p.Field == field })
}

// Errorf notes a mistake that stops the object.
func (d *Decoder) Errorf(field, format string, values ...any) {
	d.Report(api.Error, field, fmt.Sprintf(format, values...))
}

// Warnf notes a mistake that does not stop the object.
func (d *Decoder) Warnf(field, format string, values ...any) {
	d.Report(api.Warning, field, fmt.Sprintf(format, values...))
}

// Report notes a problem with a field.
func (d *Decoder) Report(severity api.Severity, field, message string) {
	d.Problems = append(d.Problems, d.Problem(severity, field, message))
}

// Problem returns a problem with a field, and does not note it.
func (d *Decoder) Problem(severity api.Severity, field, message string) api.Problem {
	return api.Problem{Severity: severity, File: d.File, Line: d.lineOf(field), Field: field, Message: message}
}

// lineOf returns the line of a field. For a field that is missing, it is that of the nearest field around it.
func (d *Decoder) lineOf(field string) int {
	for field != "" && !d.Has(field) {
		field = field[:max(0, strings.LastIndexAny(field, ".["))]
	}
	return d.lines[field]
}

// ProblemsWithoutLines returns the problems of an object that was rendered, and so is on no line of any file.
func (d *Decoder) ProblemsWithoutLines() api.Problems {
	problems := slices.Clone(d.Problems)
	for i := range problems {
		problems[i].Line = 0
	}
	return problems
}

// BesideFile makes a relative path count from the folder of the file that names it.
func (d *Decoder) BesideFile(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(d.File), path)
}

// CheckSelector notes an error unless text is a label selector as kubectl takes it.
func (d *Decoder) CheckSelector(field, text string) {
	if _, err := labels.Parse(text); err != nil {
		d.Errorf(field, "%q is not a label selector; write it like site=harbour,tier!=test", text)
	}
}

// Join returns the path of a key within a field. The field is empty for the document itself.
func Join(field, key string) string { return strings.TrimPrefix(field+"."+key, ".") }

// Item returns the path of an item of a list.
func Item(field string, i int) string { return fmt.Sprintf("%s[%d]", field, i) }

// CheckChoice notes an error if a field is set to anything but one of the choices.
func (d *Decoder) CheckChoice(field, value string, choices ...string) {
	if value != "" && !slices.Contains(choices, value) {
		d.Errorf(field, "%q is not known; %s", value, suggest.Hint(value, choices))
	}
}
