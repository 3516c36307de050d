package spec

import (
	"errors"
	"fmt"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// Severity says whether a problem stops the object that has it.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Problem is a mistake in the configuration. Message has its cause and remedy.
type Problem struct {
	Severity Severity `json:"severity"`
	File     string   `json:"file"`
	Line     int      `json:"line"`
	Field    string   `json:"field"`
	Message  string   `json:"message"`
}

func (p Problem) String() string {
	place := p.File
	if p.Line > 0 {
		place = fmt.Sprintf("%s:%d", p.File, p.Line)
	}
	parts := []string{place, p.Field, p.Message}
	return strings.Join(nonEmpty(parts), ": ")
}

func nonEmpty(parts []string) (kept []string) {
	for _, part := range parts {
		if part != "" {
			kept = append(kept, part)
		}
	}
	return kept
}

// Problems is a list of problems.
type Problems []Problem

// Of returns the problems of one severity.
func (all Problems) Of(severity Severity) (some Problems) {
	for _, p := range all {
		if p.Severity == severity {
			some = append(some, p)
		}
	}
	return some
}

// Err joins the errors, and is nil when there are only warnings.
func (all Problems) Err() error {
	var errs []error
	for _, p := range all.Of(Error) {
		errs = append(errs, errors.New(p.String()))
	}
	return errors.Join(errs...)
}

// Conditions words the problems as the conditions of the object that has them.
func (all Problems) Conditions() []model.Condition {
	conditions := []model.Condition{}
	for _, p := range all {
		kind := map[Severity]model.ConditionType{Error: model.InvalidSpecError, Warning: model.ConfigWarning}[p.Severity]
		conditions = append(conditions, model.Condition{Type: kind, Message: p.String()})
	}
	return conditions
}

func fileProblem(file string, err error) Problem {
	if at, ok := errors.AsType[*manifest.Error](err); ok {
		return Problem{Severity: Error, File: file, Line: at.Line, Message: at.Message}
	}
	return Problem{Severity: Error, File: file, Message: err.Error()}
}
