package render

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/reckon-cd/reckon/engine/internal/secrets"
)

var (
	// quotation matches text in any kind of quotes. Helm may have cut the message off before a closing one.
	quotation = regexp.MustCompile(`(?m)"(?:[^"\\\n]|\\.)*(?:"|$)|` + "`[^`]*`" + `|(?:U\+\w+ )?\B'[^'\n]*'\B`)
	// chartMessage matches an error that a chart raises with 'fail' or 'required', and captures its place and text.
	chartMessage = regexp.MustCompile(`(?s)^(execution error at \(.*?\): )(.*)`)
	// functionError matches the error of a function, and captures all before its cause, its name and the cause.
	functionError = regexp.MustCompile(`(?s)^(.*error calling (\w+):)(.*)`)
	// typeMismatch matches Helm's error for a dependency's values that are no map, which ends with those values.
	typeMismatch = regexp.MustCompile(`(?s)(type mismatch on \S+ ).*`)
	// formatCode matches the escapes and verbs that stick to a word in a template, but not in a message.
	formatCode = regexp.MustCompile(`\\+[nrt]|%[sdvq]`)
)

// origins takes the text and names of the templates and the keys of the values for code. The values, and the files that
// templates can read, are data.
func (r release) origins() *origins {
	o := &origins{}
	fmt.Fprintln(&o.code, r.ReleaseName, r.Namespace, secrets.Hidden)
	o.addValue(r.values)
	o.addChart(r.chart)
	return o
}

func (o *origins) addChart(c *chart.Chart) {
	o.addValue(c.Values)
	for _, file := range c.Templates {
		fmt.Fprintf(&o.code, "%s/%s\n%s\n", c.ChartFullPath(), file.Name, file.Data)
	}
	for _, file := range c.Files {
		fmt.Fprintln(&o.code, file.Name)
		o.data = append(o.data, string(file.Data))
	}
	for _, dependency := range c.Dependencies() {
		o.addChart(dependency)
	}
}

func (o *origins) addValue(value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, entry := range value {
			fmt.Fprintln(&o.code, key)
			o.addValue(entry)
		}
	case []any:
		for _, item := range value {
			o.addValue(item)
		}
	case float64:
		o.data = append(o.data, fmt.Sprint(value), strconv.FormatFloat(value, 'f', -1, 64))
	default:
		o.data = append(o.data, fmt.Sprint(value))
	}
}

// maskData hides each line of the data that text quotes. One that is ordinary, or is in the code too, is left,
// because it may well be a part of the message's own place or cause.
func (o *origins) maskData(text string) string {
	var quoted []string
	for _, value := range o.data {
		for line := range strings.Lines(value) {
			line = strings.TrimSpace(line)
			inText := strings.Contains(text, line) || strings.Contains(text, oneLine(line))
			if inText && !secrets.IsOrdinary(line) && !strings.Contains(o.code.String(), line) {
				quoted = append(quoted, line, oneLine(line))
			}
		}
	}
	return secrets.Redact(text, quoted)
}

// maskValues keeps the release's values out of an error.
func (r release) maskValues(err error) error {
	text := r.origins().maskData(typeMismatch.ReplaceAllString(err.Error(), "${1}"+secrets.Hidden))
	if text != err.Error() {
		return errors.New(text)
	}
	return err
}

// maskTemplateError returns the message of Helm's engine on one line. A template may have cut, joined or encoded
// a value, so the message may quote only words that the code has.
func (r release) maskTemplateError(err error) string {
	origins := r.origins()
	isData := origins.isData

	// The text that tpl was given is quoted whole, and its parser then names a piece of it without quotes.
	pieces := map[string]bool{}
	text := quotation.ReplaceAllStringFunc(maskPhrases(err.Error()), func(quoted string) string {
		words := wordsOfCode(quoted)
		if len(words) > 0 && !slices.ContainsFunc(words, isData) || quoted == `""` {
			return quoted
		}
		for _, word := range words {
			pieces[word] = isData(word)
		}
		return secrets.Hidden
	})
	text = secrets.RedactWords(origins.maskData(text), func(word string) bool { return pieces[word] })

	// After include and tpl comes the place of another error, and the words of Go's templates.
	if match := functionError.FindStringSubmatch(text); match != nil && match[2] != "include" && match[2] != "tpl" {
		text = match[1] + origins.maskCause(match[3])
	}
	if match := chartMessage.FindStringSubmatch(text); match != nil {
		text = match[1] + messageItem.ReplaceAllStringFunc(match[2], func(item string) string {
			if slices.ContainsFunc(secrets.Words(item), isData) {
				return secrets.Hidden
			}
			return item
		})
	}
	return oneLine(text)
}

// maskSecretKey hides the key in an error about a Secret's entry, if a chart may have made that key of a value. A value
// with a line break, printed without quotes, starts a new entry.
func (c *collector) maskSecretKey(err error) error {
	entry, isAboutEntry := errors.AsType[entryError](err)
	if !isAboutEntry {
		return err
	}
	for _, r := range c.releases {
		if slices.ContainsFunc(secrets.Words(entry.key), r.origins().isData) {
			entry.key = secrets.Hidden
		}
	}
	return entry
}

// wordsOfCode returns the words of text in which escapes and format verbs may stick to them.
func wordsOfCode(text string) []string { return secrets.Words(formatCode.ReplaceAllString(text, " ")) }
