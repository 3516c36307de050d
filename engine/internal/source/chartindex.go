package source

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

const (
	// smallIndexSize is the size below which an index is parsed whole. It also bounds one line of a larger one.
	smallIndexSize = 1 << 20
	// maxParsedIndexSize bounds the part of an index that is parsed.
	maxParsedIndexSize = 16 << 20
)

var (
	errNotIndex = explainedf("its index.yaml is not a chart index; " +
		"check repoURL, and that no proxy or login page is in the way")

	// entriesKey matches the line that starts the charts of an index.
	entriesKey = regexp.MustCompile(`^["']?entries["']?:\s*(#.*)?$`)
	// chartKey matches the name at the start of the line that starts a chart's entries.
	chartKey = regexp.MustCompile(`^["']?([^\s"'#-][^\s"']*)["']?:(\s|$)`)
)

type indexEntry struct {
	Version string   `json:"version"`
	Digest  string   `json:"digest"`
	URLs    []string `json:"urls"`
}

// indexCharts holds the entries of an index by the chart's name.
type indexCharts map[string][]indexEntry

// readIndex returns the entries of one chart.
func readIndex(indexFile, chart string) ([]indexEntry, error) {
	file, err := os.Open(indexFile)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}

	charts, err := parseIndex(file, info.Size(), chart)
	if err != nil {
		return nil, err
	}
	if len(charts[chart]) == 0 {
		hint := suggest.Hint(chart, slices.Collect(maps.Keys(charts)))
		return nil, explainedf("the repository has no chart %q; %s", chart, hint)
	}
	return charts[chart], nil
}

// parseIndex saves memory on a large index: it returns the entries of one chart, and only the names of the others.
func parseIndex(file io.ReaderAt, size int64, chart string) (indexCharts, error) {
	fromStart := func() io.Reader { return io.NewSectionReader(file, 0, size) }

	// Like Helm, this tries JSON first, which has escapes that YAML lacks.
	if charts, err := scanJSONIndex(fromStart(), chart); err == nil {
		return charts, nil
	}
	if size >= smallIndexSize {
		// The scan fails on flow style, or on an alias of another chart's entry. The whole may still be read.
		if charts, err := scanYAMLIndex(fromStart(), chart); err == nil {
			return charts, nil
		}
	}
	if size > maxParsedIndexSize {
		const format = "its index.yaml is over %d MiB, and is neither JSON nor block-style YAML without aliases; " +
			"check repoURL, or have the index written by 'helm repo index'"
		return nil, explainedf(format, maxParsedIndexSize>>20)
	}

	text, err := io.ReadAll(fromStart())
	if err != nil {
		return nil, err
	}
	return parseYAMLIndex(text)
}

func parseYAMLIndex(text []byte) (indexCharts, error) {
	var index struct {
		Entries indexCharts `json:"entries"`
	}
	if err := yaml.Unmarshal(text, &index); err != nil || index.Entries == nil {
		return nil, errNotIndex
	}
	return index.Entries, nil
}

// scanYAMLIndex parses only the lines of one chart. It takes the indentation of all charts from the first.
func scanYAMLIndex(index io.Reader, chart string) (indexCharts, error) {
	lines := bufio.NewScanner(index)
	lines.Buffer(nil, smallIndexSize)

	kept := []byte("entries:\n")
	var inEntries, inChart bool
	var chartIndent int
	for lines.Scan() {
		line := lines.Bytes()
		text := bytes.TrimLeft(line, " ")
		indent := len(line) - len(text)
		hasContent := len(text) > 0 && text[0] != '#'

		if hasContent && indent == 0 {
			inEntries = entriesKey.Match(line)
			inChart = false
		}
		if hasContent && inEntries && chartIndent == 0 {
			chartIndent = indent
		}

		var key [][]byte
		if inEntries && indent > 0 && indent == chartIndent {
			key = chartKey.FindSubmatch(text)
		}
		if key != nil {
			inChart = string(key[1]) == chart
			if !inChart {
				line = line[:indent+len(key[0])]
			}
		}
		if key != nil || inChart {
			kept = append(append(kept, line...), '\n')
		}
		if len(kept) > maxParsedIndexSize {
			return nil, errNotIndex
		}
	}
	if err := lines.Err(); err != nil {
		return nil, err
	}
	return parseYAMLIndex(kept)
}

// scanJSONIndex reads what 'helm repo index --json' writes, a chart at a time.
func scanJSONIndex(index io.Reader, chart string) (indexCharts, error) {
	decoder := json.NewDecoder(index)
	skipValue := func() error { return decoder.Decode(&json.RawMessage{}) }

	charts := indexCharts{}
	readChart := func(name string) error {
		charts[name] = nil
		if name != chart {
			return skipValue()
		}
		var entries []indexEntry
		err := decoder.Decode(&entries)
		charts[name] = entries
		return err
	}
	err := forEachJSONKey(decoder, func(key string) error {
		if key != "entries" {
			return skipValue()
		}
		return forEachJSONKey(decoder, readChart)
	})
	if err == nil && len(charts) == 0 {
		return nil, errNotIndex
	}
	return charts, err
}

// forEachJSONKey reads an object. readValue must consume the value of each key.
func forEachJSONKey(decoder *json.Decoder, readValue func(key string) error) error {
	if opening, err := decoder.Token(); err != nil || opening != json.Delim('{') {
		return errors.Join(errNotIndex, err)
	}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return err
		}
		key, _ := token.(string) // The decoder allows no other type here.
		if err := readValue(key); err != nil {
			return err
		}
	}
	_, err := decoder.Token()
	return err
}
