package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
)

// consistencyChecks find the rows that cannot be read, or that refer to a missing row. Each value is a FROM clause.
var consistencyChecks = map[string]string{
	"states that are no JSON": invalidStates,
	"comparisons without their run": `
		checks c WHERE NOT EXISTS (SELECT 1 FROM runs WHERE id = c.run)`,
	"applications without their run": `
		heads h WHERE NOT EXISTS (SELECT 1 FROM runs WHERE id = h.run)`,
	"runs without their application, outcome or revision": `
		runs r WHERE app NOT IN (SELECT id FROM apps) OR note NOT IN (SELECT id FROM notes)
		OR revision NOT IN (SELECT id FROM revisions) OR last_good NOT IN (SELECT id FROM revisions)`,
	"states without their object": `
		states WHERE resource NOT IN (SELECT id FROM resources)`,
	"syncs without their revision": `
		operations WHERE revision NOT IN (SELECT id FROM revisions)`,
	"steps without their sync or object": `
		steps WHERE operation NOT IN (SELECT id FROM operations) OR resource NOT IN (SELECT id FROM resources)`,
	"edits without their object or revision": `
		edits WHERE resource NOT IN (SELECT id FROM resources) OR revision NOT IN (SELECT id FROM revisions)`,
	"drift records without their object": `
		drifts WHERE resource NOT IN (SELECT id FROM resources)`,
	"copies without their mirror": `
		copies WHERE mirror NOT IN (SELECT id FROM mirrors)`,
	"inventory lines without their application": `
		inventory WHERE app NOT IN (SELECT id FROM apps)`,
}

// laterChecks are like consistencyChecks, for the tables that came with causesSchema.
var laterChecks = map[string]string{
	"manifests without their object or base": `
		manifests m WHERE resource NOT IN (SELECT id FROM resources)
		OR base IS NOT NULL AND NOT EXISTS (SELECT 1 FROM manifests WHERE (resource, since) = (m.resource, m.base))`,
	"causes without their application": `
		cause_records WHERE app NOT IN (SELECT id FROM apps)`,
}

// Check reads the whole database, and lists what is wrong with it.
func (r *Reader) Check(ctx context.Context) ([]string, error) {
	faults, err := read(ctx, r, "the database", (*session).faults)
	if Damaged(err) {
		return []string{err.Error()}, nil
	}
	return faults, err
}

func (s *session) faults() ([]string, error) {
	verdict, err := collect(s, `PRAGMA integrity_check(20)`, nil, single[string])
	if err != nil || !slices.Equal(verdict, []string{"ok"}) {
		return verdict, err
	}

	checks := maps.Clone(consistencyChecks)
	if s.schema >= causesSchema {
		maps.Copy(checks, laterChecks)
	}
	var faults []string
	for _, what := range slices.Sorted(maps.Keys(checks)) {
		var count int
		if err := s.scan(`SELECT count(*) FROM `+checks[what], nil, &count); err != nil {
			return nil, err
		}
		if count > 0 {
			faults = append(faults, fmt.Sprintf("%s: %d", what, count))
		}
	}
	return faults, nil
}

// Checkpoint copies the log into the database, as far as no reader is in the way.
func (s *Store) Checkpoint() error { return s.writer.maintain(`PRAGMA wal_checkpoint(PASSIVE)`) }

// Compact writes the database afresh, which packs pages that are partly empty.
// Other writes wait meanwhile.
func (s *Store) Compact() error {
	// The copy is as large as the database, so it must not be made in memory.
	err := s.writer.maintain(
		`PRAGMA temp_store = FILE`,
		`VACUUM`,
		`PRAGMA temp_store = MEMORY`,
		`PRAGMA wal_checkpoint(TRUNCATE)`,
	)
	if err != nil {
		return fmt.Errorf("compact the database: %w; it needs free space for two more copies", err)
	}
	return nil
}
