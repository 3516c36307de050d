package secrets

import (
	"regexp"
	"strings"
)

// notInBlock is the indent of the current block while Sniff is outside one.
const notInBlock = -1

var (
	// blockStart matches the key of a block of secret values, and captures its indent and the rest of its line.
	blockStart = regexp.MustCompile(`^(\s*)(?:- |.*?[{,]\s*)?"?(?:data|stringData|literals)"?:(.*)$`)
	// patchOfData matches the path of a JSON patch that sets a Secret's data, whose kind the patch does not name.
	patchOfData = regexp.MustCompile(`\bpath"?:\s*["']?/(data|stringData)\b`)
	// patchValueStart is blockStart for the value of such a patch.
	patchValueStart = regexp.MustCompile(`^(\s*)(?:- |.*?[{,]\s*)?"?value"?:(.*)$`)
	// assignedValue captures a quoted or bare value after a colon or an equals sign.
	assignedValue = regexp.MustCompile(`[:=]\s*("(?:[^"\\]|\\.)*"|'[^']*'|[^\s,\[\]{}]+)`)
)

// Sniff guesses the secret values in a file that may not parse: those under data, stringData or literals in one that
// mentions a secret, those that a JSON patch puts there, and those of an env file. It errs towards too many.
func Sniff(name, text string) []string {
	var values []string
	if patchOfData.MatchString(text) {
		values = valuesInBlocks(text, patchValueStart, false)
	}
	isEnvFile := looksLikeEnvFile(name, text)
	if isEnvFile || strings.Contains(text, "Secret") || strings.Contains(text, "secretGenerator") {
		values = append(values, valuesInBlocks(text, blockStart, isEnvFile)...)
	}
	return values
}

// valuesInBlocks returns the values below each key that start matches, or with everyLine all those of the text.
func valuesInBlocks(text string, start *regexp.Regexp, everyLine bool) []string {
	var values []string
	blockIndent := notInBlock
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\r\n")
		content := strings.TrimLeft(line, " \t")
		if endsBlock(content, len(line)-len(content), blockIndent) {
			blockIndent = notInBlock
		}
		if match := start.FindStringSubmatch(line); match != nil && blockIndent == notInBlock {
			blockIndent = len(match[1])
			content = match[2]
		}

		if blockIndent != notInBlock || everyLine {
			values = append(values, valuesInLine(content)...)
		}
	}
	return values
}

func looksLikeEnvFile(name, text string) bool {
	isManifest := strings.Contains(text, "apiVersion") || strings.Contains(strings.ToLower(name), "kustomization")
	return !isManifest && strings.Contains(text, "=")
}

// endsBlock allows for YAML's list items, which may be at the same indent as their key.
func endsBlock(content string, indent, blockIndent int) bool {
	if content == "" {
		return false
	}
	return indent < blockIndent || indent == blockIndent && content[0] != '-'
}

// valuesInLine returns all that follows the line's first colon or equals sign, or
// the whole line if it has none. It also returns each single value in the line.
func valuesInLine(content string) []string {
	content = strings.TrimPrefix(content, "- ")
	afterKey := content[strings.IndexAny(content, ":=")+1:]

	values := []string{strings.Trim(afterKey, ` "'`)}
	for _, match := range assignedValue.FindAllStringSubmatch(content, -1) {
		values = append(values, strings.Trim(match[1], `"'`))
	}
	return values
}
