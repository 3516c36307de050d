package render

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/store/model"
)

// Mentions is a guess at the objects in files that do not render.
type Mentions struct{ files []mentioned }

type mentioned struct{ kinds, names []string }

var mention = regexp.MustCompile(`\b(kind|name)"?:\s*["']?([\w.:-]+)`)

// Mentioned reads the kinds and names in an application's files that have changed
// since a recipe held.
func Mentioned(world World, job Job, last Recipe) *Mentions {
	m := &Mentions{}
	for i, src := range job.Sources {
		if src.Path == "" {
			continue
		}
		if tree, err := world.Tree(Place{Source: i}); err == nil {
			m.addChanged(tree, Place{Source: i}, src.Path, last)
		}
	}
	return m
}

func (m *Mentions) addChanged(tree Tree, place Place, folder string, last Recipe) {
	read, pending := map[string]string{}, []string{folder}
	for _, in := range last.Inputs {
		if in.Op == opRead && in.Place == place {
			read[in.Path], pending = in.Sum, append(pending, in.Path)
		}
	}
	for i := 0; i < len(pending) && i < maxObjects; i++ {
		mode, sum, err := tree.Stat(pending[i])
		switch {
		case err != nil || sum != "" && sum == read[pending[i]]:
		case mode.IsDir():
			names, _ := tree.List(pending[i])
			for name := range names {
				pending = append(pending, path.Join(pending[i], name))
			}
		case slices.Contains([]string{".yaml", ".yml", ".json", ".jsonnet"}, path.Ext(pending[i])):
			data, _ := tree.Read(pending[i])
			m.add(data)
		}
	}
}

func (m *Mentions) add(text []byte) {
	var file mentioned
	for _, match := range mention.FindAllSubmatch(text, maxObjects) {
		if string(match[1]) == "kind" {
			file.kinds = append(file.kinds, string(match[2]))
		} else {
			file.names = append(file.names, "-"+string(match[2])+"-")
		}
	}
	m.files = append(m.files, file)
}

// Name reports whether an object may be among them, with any prefix or suffix. m may be nil.
func (m *Mentions) Name(key model.ResourceKey) bool {
	return m != nil && slices.ContainsFunc(m.files, func(file mentioned) bool {
		return slices.Contains(file.kinds, key.Kind) &&
			slices.ContainsFunc(file.names, func(name string) bool { return strings.Contains("-"+key.Name+"-", name) })
	})
}
