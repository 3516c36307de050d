package api

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/store/model"
)

// Severity says whether a problem stops the object that has it.
type Severity string

// An Error stops the object that has it, and a Warning does not.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Problem is a mistake in the configuration. Message gives its cause and its remedy.
type Problem struct {
	Severity Severity `json:"severity"`
	File     string   `json:"file"`
	Line     int      `json:"line"`
	Field    string   `json:"field"`
	Message  string   `json:"message"`
}

// String gives the place, the field and the message, as far as there are any.
func (p Problem) String() string {
	place := p.File
	if p.Line > 0 {
		place = fmt.Sprintf("%s:%d", p.File, p.Line)
	}
	return strings.Join(nonEmpty(place, p.Field, p.Message), ": ")
}

func nonEmpty(texts ...string) []string {
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" })
}

// Problems is a list of problems.
type Problems []Problem

// Of returns the problems of one severity.
func (all Problems) Of(severity Severity) Problems {
	var found Problems
	for _, p := range all {
		if p.Severity == severity {
			found = append(found, p)
		}
	}
	return found
}

// Err joins the errors. It is nil if there are only warnings.
func (all Problems) Err() error {
	var errs []error
	for _, p := range all.Of(Error) {
		errs = append(errs, errors.New(p.String()))
	}
	return errors.Join(errs...)
}

// Conditions returns the problems as conditions of the object that has them.
func (all Problems) Conditions() []model.Condition {
	conditions := []model.Condition{}
	for _, p := range all {
		kind := model.ConfigWarning
		if p.Severity == Error {
			kind = model.InvalidSpecError
		}
		conditions = append(conditions, model.Condition{Type: kind, Message: p.String()})
	}
	return conditions
}
