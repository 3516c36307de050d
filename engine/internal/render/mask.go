package render

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
)

// A render that fails has made no Secret, so nothing says which values were bound for one. A tool's error
// is masked by where its words came from instead: what the tool was given as data is hidden, and what it was
// given as code, such as a template and its name, is shown.

// dataPhrases match the words after which a library prints data. The first and second groups are kept.
var dataPhrases = []*regexp.Regexp{
	// Go's templates.
	regexp.MustCompile(`(?s)(range can't iterate over |if/with can't use ).*()`),
	regexp.MustCompile(`(?s)(can't use ).*( to iterate over)`),
	regexp.MustCompile(`(?s)(%!\w\(\w+=).*(\))`),
	// The YAML parsers.
	regexp.MustCompile("(?s)((?:cannot unmarshal|cannot decode) !!\\w+ )`.*`( into| as)"),
	regexp.MustCompile(`(unknown anchor )'.*'( referenced)`),
	regexp.MustCompile(`(?s)(invalid map key: |unsupported map key of type: ).*()`),
	// Kustomize.
	regexp.MustCompile(`(\[patch: )"(?:[^"\\]|\\.)*"(\])`),
	regexp.MustCompile(`(?s)(node contents:\s|JsonOp=|, Patch=|must specify a target for patch ).*()`),
	regexp.MustCompile(`(?s)(must specify one of patch and path in\s|can't be set at the same time\s).*()`),
	regexp.MustCompile(`(?s)(literal sources ).*(, expected key=value)`),
	regexp.MustCompile(`(?s)(line )\[[\d ]*\]( has invalid utf8 bytes).*`),
	regexp.MustCompile(`(?s)(in object )\{.*()`),
}

// maskPhrases hides the data in a library's message, whatever has been done to it on its way there.
func maskPhrases(text string) string {
	for _, phrase := range dataPhrases {
		text = phrase.ReplaceAllString(text, "${1}"+secrets.Hidden+"${2}")
	}
	return text
}

var (
	// pluginConfig matches Kustomize's copy of the settings of a transformer or a generator, which hold its data.
	pluginConfig = regexp.MustCompile("(?s) with config: `\n.*?\n`")
	// configIdentity matches the lines of such settings that say which file or object they are about.
	configIdentity = regexp.MustCompile(`(?m)^(path|  kind|  name): [\w./-]+$`)
)

// maskKustomizeError returns Kustomize's message without the patches, literals and objects that it quotes.
func maskKustomizeError(err error) string {
	text := pluginConfig.ReplaceAllStringFunc(err.Error(), func(config string) string {
		// What comes between is a patch, whose own lines may look like these.
		before, _, _ := strings.Cut(config, "\npatch:")
		_, target, _ := strings.Cut(config, "\ntarget:")
		identity := configIdentity.FindAllString(before+"\n"+target, -1)
		if len(identity) == 0 {
			return ""
		}
		return " for {" + oneLine(strings.Join(slices.Compact(identity), ", ")) + "}"
	})
	return maskPhrases(text)
}

// maskJsonnetError returns Jsonnet's message without the source's variables and the files that it imports as text.
func maskJsonnetError(err error, settings api.Jsonnet, imports *importer) string {
	var from origins
	for _, variable := range slices.Concat(settings.ExtVars, settings.TLAs) {
		from.data = append(from.data, imports.files.expand(variable.Value))
	}
	for name, contents := range imports.contents {
		fmt.Fprintln(&from.code, name)
		if strings.HasSuffix(name, "sonnet") {
			fmt.Fprintln(&from.code, contents.String())
		} else {
			from.data = append(from.data, contents.String())
		}
	}
	if len(from.data) == 0 {
		return err.Error()
	}

	place, cause, _ := strings.Cut(err.Error(), " ")
	return strings.TrimSpace(place + " " + from.maskCause(secrets.RedactParts(cause, from.data)))
}

// noteSecretFiles takes each KEY=PATH under a secretGenerator's files for a literal that was put in the wrong list,
// until PATH turns out to be a file.
func (k *kustomizeFS) noteSecretFiles(folder string, generators []types.SecretArgs) {
	for _, generator := range generators {
		for _, source := range generator.FileSources {
			if _, name, hasKey := strings.Cut(source, "="); hasKey {
				// Messages quote such a path whole, cleaned, or by its last part.
				k.files.unreadPaths[path.Join(folder, name)] = []string{name, path.Clean(name), path.Base(name)}
			}
		}
	}
}
