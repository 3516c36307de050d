// Package migrations holds the database schema as numbered, forward-only steps.
// A released step is never edited. Each one ends by setting user_version to its
// own number, which is how a reader knows the schema without running goose.
package migrations

import "embed"

// Files holds every step.
//
//go:embed *.sql
var Files embed.FS

// Latest is the number of the last step.
const Latest = 1
