// Package web makes the pages of a node and of a fleet, and the HTML report, from one set of templates.
//
// Pages only read. Each shows one moment, which is the present unless its address has the parameter "at".
// A page is one request: its style and its script are in it, and its policy lets it load nothing else.
// Nothing here is parsed or allocated until the first page is made.
package web

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"html/template"
	"regexp"
	"strings"
	"sync"
	"unicode"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/advice"
	"github.com/reckon-cd/reckon/cmd/reckon/internal/view"
	"github.com/reckon-cd/reckon/store/model"
)

var (
	//go:embed templates/*.html
	templateFiles embed.FS
	//go:embed style.css
	style string
	//go:embed script.js
	script string
)

var parsedTemplates = sync.OnceValues(func() (*template.Template, error) {
	return template.New("").Funcs((&pageView{}).templateFuncs()).ParseFS(templateFiles, "templates/*.html")
})

// templateFuncs lists all that a template may call. Times and links depend on the request, so each has its own set.
func (v *pageView) templateFuncs() template.FuncMap {
	return template.FuncMap{
		"style":  func() template.CSS { return template.CSS(style) }, //nolint:gosec // It is reckon's own.
		"script": func() template.JS { return template.JS(script) },  //nolint:gosec // It is reckon's own.
		"policy": contentPolicy,

		"past":        func() bool { return v.At != 0 },
		"live":        v.isLive,
		"tense":       v.tense,
		"when":        v.when,
		"age":         v.age,
		"formTime":    v.formTime,
		"zone":        v.zone,
		"link":        v.link,
		"linkWith":    v.linkWith,
		"appLink":     v.appLink,
		"objectLink":  v.objectLink,
		"param":       v.param,
		"otherParams": v.otherParams,
		"command":     v.command,

		"quote":    advice.Quote,
		"short":    model.ShortSHA,
		"count":    view.Count,
		"span":     view.Span,
		"took":     view.Took,
		"ending":   view.Ending,
		"describe": view.DescribeResource,
		"percent":  percent,
		"tone":     toneOf,
		"legend":   legend,
		"liveDiff": liveDiff,
		"syncDiff": syncDiff,
	}
}

// render returns the output of a template.
func (v *pageView) render(name string, data any) ([]byte, error) {
	if v.templates == nil {
		parsed, err := parsedTemplates()
		if err != nil {
			return nil, err
		}
		if v.templates, err = parsed.Clone(); err != nil {
			return nil, err
		}
		v.templates.Funcs(v.templateFuncs())
	}
	var out bytes.Buffer
	err := v.templates.ExecuteTemplate(&out, name, data)
	return withoutControls(out.Bytes()), err
}

// colourCode matches what programs write to colour their logs.
var colourCode = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[[0-9;]*m`) })

// withoutControls takes out the characters with which a text could reverse or hide its neighbours.
// The templates escape markup, and leave these alone.
func withoutControls(page []byte) []byte {
	return bytes.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\t':
			return r
		case r == '\r':
			return -1
		case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r):
			return unicode.ReplacementChar
		}
		return r
	}, colourCode().ReplaceAll(page, nil))
}

// contentPolicy allows a page its own style and script, and nothing else.
func contentPolicy() string {
	return strings.Join([]string{
		"default-src 'none'", "base-uri 'none'", "img-src data:",
		"style-src 'sha256-" + digest([]byte(style)) + "'",
		"script-src 'sha256-" + digest([]byte(script)) + "'",
	}, "; ")
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return base64.StdEncoding.EncodeToString(sum[:])
}
