package manager

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/durable"
	"github.com/reckon-cd/reckon/engine/internal/source"
	"github.com/reckon-cd/reckon/store/model"
)

// What becomes of a dropped bundle's Applications is worked out at each reload, and not at the import. So neither
// a power cut in between, nor setting dropFolderApps afterwards, leaves them behind.

// droppedApps is the configuration of the last bundle, if that came through the drop folder.
type droppedApps struct {
	source.Receipt
	objects []byte
}

// lastDropped returns nil if the last bundle with a configuration was imported by hand.
func (m *Manager) lastDropped() (*droppedApps, error) {
	receipts, err := m.pipeline.Sources.Receipts()
	if err != nil {
		return nil, err
	}
	for _, r := range slices.Backward(receipts) {
		switch {
		case r.Manifest.Config == "":
		case !r.Dropped:
			return nil, nil
		default:
			objects, err := m.pipeline.Sources.BundledConfig(r)
			return &droppedApps{Receipt: r, objects: objects}, err
		}
	}
	return nil, nil
}

// adoptDropped writes the objects of the last dropped bundle where the configuration is read from, if the settings
// allow that. It returns that bundle, or nil.
func (m *Manager) adoptDropped(settings api.Settings) (*droppedApps, error) {
	dropped, err := m.lastDropped()
	if err != nil || dropped == nil || !settings.DropFolderApps {
		return dropped, err
	}
	const header = "# From a bundle in the drop folder, in place of conf.d/bundle.yaml. Do not edit it.\n"
	wanted := append([]byte(header), dropped.objects...)
	written, err := os.ReadFile(m.dir.DroppedApps())
	if err != nil && !errors.Is(err, fs.ErrNotExist) || bytes.Equal(written, wanted) {
		return dropped, err
	}
	if err := durable.WriteFile(m.dir.DroppedApps(), wanted, 0o640); err != nil {
		return dropped, err
	}
	m.noteAdoption(dropped)
	return dropped, nil
}

// noteAdoption tells the history what a bundle is about to do to the configuration in force.
func (m *Manager) noteAdoption(dropped *droppedApps) {
	before := m.current.Load().objects
	if before == nil {
		return
	}
	// The reload that follows reports any error.
	differences, _ := before.Differences(m.options.ConfigDir, dropped.objects)
	var changes []string
	for _, d := range differences {
		if !m.isNodesOwn(d) {
			changes = append(changes, d.String())
		}
	}
	if len(changes) > 0 {
		message := model.Clip(dropped.Name + " " + strings.Join(changes, ", "))
		m.log.Info(message)
		m.noteImport(model.BundleImported, message)
	}
}

// isNodesOwn reports whether someone has defined the object on the node, so that no bundle may change it.
func (m *Manager) isNodesOwn(d config.Difference) bool {
	return d.File != "" && d.File != config.BundleFile(m.options.ConfigDir) && d.File != m.dir.DroppedApps()
}

// reportLeftOut sets the condition that says what of a dropped bundle's objects is not in force.
// dropped may be nil, and failure is why its objects could not be read or written.
func (m *Manager) reportLeftOut(dropped *droppedApps, failure error) {
	now := m.current.Load()
	var differences []config.Difference
	if failure == nil && dropped != nil {
		differences, failure = now.objects.Differences(m.options.ConfigDir, dropped.objects)
	}

	switch {
	case failure != nil && now.settings.DropFolder != "":
		m.SetConditions(model.ApplicationsLeftOut, "the last bundle's Applications cannot be used: "+failure.Error())
	case len(differences) > 0:
		m.SetConditions(model.ApplicationsLeftOut, m.describeLeftOut(dropped.Name, differences, now.settings))
	default:
		m.SetConditions(model.ApplicationsLeftOut)
	}
}

func (m *Manager) describeLeftOut(bundleName string, differences []config.Difference, settings api.Settings) string {
	const mostNamed = 5
	var named, ownFiles []string
	for _, d := range differences[:min(len(differences), mostNamed)] {
		named = append(named, d.String())
		if m.isNodesOwn(d) && !slices.Contains(ownFiles, d.File) {
			ownFiles = append(ownFiles, d.File)
		}
	}

	var remedies []string
	if len(ownFiles) > 0 {
		remedies = append(remedies, "take the node's own definition out of "+strings.Join(ownFiles, " and "))
	}
	if !settings.DropFolderApps {
		remedies = append(remedies, "set dropFolderApps in reckon.yaml, or run 'reckon bundle import --apps' on it")
	}
	what := strings.Join(named, ", ") + model.AndMore(len(differences)-len(named))
	const format = "%s %s, and that was left out; %s"
	return fmt.Sprintf(format, bundleName, what, cmp.Or(strings.Join(remedies, ", and "), "see 'reckon validate'"))
}
