package manager

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"

	"github.com/reckon-cd/reckon/engine/internal/config"
)

// goodFilesPath holds each configuration file as it last parsed, so that one
// which was broken before a reboot has still not been removed after it.
func (m *Manager) goodFilesPath() string { return m.dir.Private("config") }

func (m *Manager) saveGoodFiles(objects *config.Objects, announce bool) error {
	if maps.EqualFunc(objects.Good, m.stored.files, bytes.Equal) {
		return nil
	}
	data, err := json.Marshal(objects.Good)
	if err != nil {
		return err
	}
	if err := m.pipeline.Key.WriteFile(m.goodFilesPath(), data); err != nil {
		return err
	}
	m.stored.files = objects.Good
	if announce {
		m.log.Info("configuration reloaded", "applications", len(objects.Apps))
	}
	return nil
}

func (m *Manager) readGoodFiles() (files config.Files) {
	data, err := m.pipeline.Key.ReadFile(m.goodFilesPath())
	if err == nil {
		err = json.Unmarshal(data, &files)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		m.log.Warn("the copy of the last good configuration is unreadable", "error", err)
	}
	return files
}
