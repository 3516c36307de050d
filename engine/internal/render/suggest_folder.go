package render

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

// maxFoldersSearched bounds the search of a repository for a folder that has the wanted name.
const maxFoldersSearched = 200

// suggestFolder offers a correction for a path that does not exist, or returns "".
func suggestFolder(name string, files *files) string {
	nearest, found := correctSpelling(name, files)
	if !found {
		nearest, found = findFolderNamed(path.Base(name), files)
	}
	if !found {
		return ""
	}
	return fmt.Sprintf(" (did you mean %q?)", nearest)
}

// correctSpelling replaces each step of a path with the nearest folder that exists, as far as there is one.
func correctSpelling(name string, files *files) (corrected string, found bool) {
	corrected = "."
	for step := range strings.SplitSeq(path.Clean(name), "/") {
		nearest, isNear := suggest.Nearest(step, subfolders(corrected, files))
		if files.exists(path.Join(corrected, step)) {
			nearest, isNear = step, true
		}
		if !isNear {
			break
		}
		corrected = path.Join(corrected, nearest)
		found = found || nearest != step
	}
	return corrected, found
}

// findFolderNamed looks for a folder at another depth, those nearest to the top first.
func findFolderNamed(base string, files *files) (string, bool) {
	queue := []string{"."}
	for i := 0; i < len(queue) && i < maxFoldersSearched; i++ {
		for _, name := range subfolders(queue[i], files) {
			folder := path.Join(queue[i], name)
			if strings.EqualFold(name, base) {
				return folder, true
			}
			queue = append(queue, folder)
		}
	}
	return "", false
}

func subfolders(folder string, files *files) []string {
	entries, _ := files.list(folder) // Without a list there is no suggestion.
	isFile := func(name string) bool { return !entries[name].IsDir() }
	return slices.DeleteFunc(slices.Sorted(maps.Keys(entries)), isFile)
}
